// A toy victim that keeps eight balances, and is vulnerable on purpose.
//
//   ledger TOKEN DESCRIPTOR [hand-over]
//
// Commands on stdin: `add ACCOUNT AMOUNT`, `show ACCOUNT`, `quit`, and `plain` or `verbose`, which
// choose the function that `show` prints with.
//
// It has two bugs, both in serve: neither `show` nor `add` checks the account's number.
#include "supervised.h"

enum { ACCOUNTS = 8 };

struct ledger {
  unsigned long balances[ACCOUNTS];
  void (*print)(long balance);
};

static void print_plain(long balance) { say_number(balance); }

static void print_verbose(long balance) {
  say("the balance is ");
  say_number(balance);
}

struct ledger ledger = {.print = print_plain};

NAMED void serve(void) {
  unsigned long* balances = ledger.balances;
  for (;;) {
    char command[WORD_SIZE];
    say("ledger> ");
    read_word(command);
    if (strcmp(command, "show") == 0) {
      long balance = (long)balances[read_number()];  // the read bug
      ledger.print(balance);
    } else if (strcmp(command, "add") == 0) {
      long account = read_number();
      long amount = read_number();
      balances[account] += amount;  // the write bug
    } else if (strcmp(command, "plain") == 0) {
      ledger.print = print_plain;
    } else if (strcmp(command, "verbose") == 0) {
      ledger.print = print_verbose;
    } else if (strcmp(command, "quit") == 0) {
      break;
    } else {
      say("add, show, plain, verbose or quit?\n");
    }
  }
}
