// Work that leaves no trace in any output, so only its system calls tell when it goes wrong.
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))
#define DATA __attribute__((section(".data")))

// kill(0, 0). The idle instruction is room for a second call.
SEPARATE static void probe_group(void) {
#if defined(__x86_64__)
  __asm__ volatile("mov %0, %%eax; syscall; movabs $0x1122334455, %%r11"
                   :
                   : "i"(SYS_kill), "D"(0L), "S"(0L)
                   : "rax", "rcx", "r11", "memory");
#elif defined(__aarch64__)
  __asm__ volatile("mov x0, 0; mov x1, 0; mov x8, %0; svc 0; mov x9, x9"
                   :
                   : "i"(SYS_kill)
                   : "x0", "x1", "x8", "memory");
#else
  __asm__ volatile("li a0, 0; li a1, 0; li a7, %0; ecall; or t3, t3, t3"
                   :
                   : "i"(SYS_kill)
                   : "a0", "a1", "a7", "memory");
#endif
}

DATA char journal[5000] = "the journal";
DATA char tail[] = "the second piece";
DATA struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = 0x0909, .sin_addr = {0x100007f}};
DATA volatile int handler_flags = SA_RESTART;

SEPARATE static void keep_journal(void) {
  const int file = open("journal", O_WRONLY | O_CREAT, 0600);
  write(file, journal, sizeof journal);
  fdatasync(file);
  close(file);
  unlink("journal");
}

SEPARATE static void send_pieces(void) {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  struct iovec pieces[] = {{journal, 3}, {tail, sizeof tail}};
  sendmsg(ends[0], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, 0);
}

// A datagram socket only remembers the address: nothing is sent.
SEPARATE static void choose_peer(void) {
  if (connect(socket(AF_INET, SOCK_DGRAM, 0), (struct sockaddr*)&peer, sizeof peer) != 0) _exit(2);
}

static void ignore(int signal) { (void)signal; }

SEPARATE static void catch_signal(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = handler_flags}, NULL);
}

DATA sigset_t held = {{1 << (SIGUSR2 - 1)}};

SEPARATE static void hold_signal(void) {
  sigprocmask(SIG_BLOCK, &held, NULL);
  if (access("optional-lock", F_OK) == 0) _exit(2);
}

int main(void) {
  probe_group();
  keep_journal();
  send_pieces();
  choose_peer();
  catch_signal();
  hold_signal();
  if (access("optional-settings", R_OK) == 0) return 2;
  puts("done");
  return 0;
}
