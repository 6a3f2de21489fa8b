// A toy victim that runs scripts, and is vulnerable on purpose.
//
//   interpreter TOKEN DESCRIPTOR [hand-over]
//
// Commands on stdin: `quit`, and `run LENGTH` with a script of that many bytes. A script is words
// that work on a stack of numbers:
//
//   -12              push a number             a   =a         push, or pop into, a variable a to z
//   + - & << >> ==   pop two, push the result  dup print      copy the top; pop and print it
//   OFFSET peek      push 8 bytes of memory    do ... until   repeat until a nonzero is popped
//   N OFFSET poke    store 8 bytes in memory
//
// It has two bugs, both in run_script: neither `peek` nor `poke` checks its offset.
#include "supervised.h"

enum { MEMORY_SIZE = 256, SOURCE_SIZE = 16384, MOST_WORDS = 2048 };
enum { STACK_SIZE = 64, VARIABLES = 26, SHIFT_MASK = 63 };

enum operation { ADD, SUBTRACT, AND, LEFT, RIGHT, EQUAL, DUP, PRINT, PEEK, POKE, DO, UNTIL, NAMES };
enum { NUMBER = NAMES, GET, SET };

static const char names[NAMES][8] = {
    "+", "-", "&", "<<", ">>", "==", "dup", "print", "peek", "poke", "do", "until"};

static char source[SOURCE_SIZE];
static struct word {
  long operation, operand;
} script[MOST_WORDS];
static unsigned long stack[STACK_SIZE], depth, variables[VARIABLES];

// The stack is a ring, so no script can run off it.
static void push(unsigned long value) { stack[depth++ % STACK_SIZE] = value; }
static unsigned long pop(void) { return stack[--depth % STACK_SIZE]; }

static unsigned long calculate(long operation, unsigned long left, unsigned long right) {
  if (operation == ADD) return left + right;
  if (operation == SUBTRACT) return left - right;
  if (operation == AND) return left & right;
  if (operation == LEFT) return left << (right & SHIFT_MASK);
  if (operation == RIGHT) return (long)left >> (right & SHIFT_MASK);
  return left == right;
}

NAMED static void run_script(long length) {
  char memory[MEMORY_SIZE];
  memset(memory, 0, sizeof memory);
  for (long next = 0, loop = 0; next < length; next++) {
    long operation = script[next].operation, operand = script[next].operand;
    unsigned long value = operation == NUMBER || operation == GET || operation == DO ? 0 : pop();
    switch (operation) {
      case NUMBER: push(operand); break;
      case GET: push(variables[operand]); break;
      case SET: variables[operand] = value; break;
      case DUP:
        push(value);
        push(value);
        break;
      case PRINT: say_number((long)value); break;
      case PEEK:
        __builtin_memcpy(&operand, memory + (long)value, sizeof operand);  // the read bug
        push(operand);
        break;
      case POKE:
        operand = (long)pop();
        __builtin_memcpy(memory + (long)value, &operand, sizeof operand);  // the write bug
        break;
      case DO: loop = next; break;
      case UNTIL:
        if (value == 0) next = loop;
        break;
      default: push(calculate(operation, pop(), value));
    }
  }
}

static int is_variable(const char* text) { return *text >= 'a' && *text <= 'z' && !text[1]; }

static struct word translate(const char* text) {
  if (is_variable(text)) return (struct word){GET, *text - 'a'};
  if (*text == '=' && is_variable(text + 1)) return (struct word){SET, text[1] - 'a'};
  for (long name = 0; name < NAMES; name++) {
    if (strcmp(text, names[name]) == 0) return (struct word){name, 0};
  }
  return (struct word){NUMBER, parse_number(text)};
}

// Returns the number of words.
static long read_script(size_t size) {
  read_all(STDIN, source, size);
  long length = 0;
  for (size_t start = 0, end = 0; end <= size && length < MOST_WORDS; end++) {
    if (end < size && source[end] > ' ') continue;
    source[end] = '\0';
    if (end > start) script[length++] = translate(source + start);
    start = end + 1;
  }
  return length;
}

NAMED void serve(void) {
  for (;;) {
    char command[WORD_SIZE];
    say("script> ");
    read_word(command);
    if (strcmp(command, "run") == 0) {
      size_t size = read_number();
      if (size >= SOURCE_SIZE) break;
      run_script(read_script(size));
    } else if (strcmp(command, "quit") == 0) {
      break;
    } else {
      say("run or quit?\n");
    }
  }
}
