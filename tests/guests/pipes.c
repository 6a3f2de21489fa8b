// Pipes and FIFOs.
#include "file_helpers.h"
//
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>

static int ends[2];
static char block[1 << 20];

CASE(two_ends) {
  CHECK_OK(pipe2(ends, O_NONBLOCK));
  CHECK(S_ISFIFO(status_of_open(ends[0]).st_mode));
  CHECK_FAILS(read(ends[0], block, 1), EAGAIN);
  CHECK_EQ(read(ends[0], block, 0), 0);
  CHECK_FAILS(write(ends[0], block, 1), EBADF);
  CHECK_FAILS(lseek(ends[0], 0, SEEK_CUR), ESPIPE);
  CHECK(events_now(ends[0]) == 0 && events_now(ends[1]) == POLLOUT);
  put(ends[1], "one");
  put(ends[1], "two");
  int waiting = 0;
  CHECK_OK(ioctl(ends[0], FIONREAD, &waiting));
  CHECK_EQ(waiting, 6);
  close(ends[1]);
  CHECK_EQ(events_now(ends[0]), POLLIN | POLLHUP);
  CHECK_TEXT(take(ends[0]), "onetwo");
  CHECK_EQ(events_now(ends[0]), POLLHUP);
  CHECK_TEXT(take(ends[0]), "");
  close(ends[0]);
}

CASE(capacity) {
  CHECK_OK(pipe2(ends, O_NONBLOCK));
  CHECK_EQ(fcntl(ends[1], F_SETPIPE_SZ, 40000), 65536);
  CHECK_EQ(write(ends[1], block, sizeof block), 65536);
  CHECK_EQ(events_now(ends[1]), 0);
  CHECK_EQ(read(ends[0], block, 100), 100);
  CHECK_FAILS(write(ends[1], block, 101), EAGAIN);
  CHECK_FAILS(fcntl(ends[1], F_SETPIPE_SZ, 4096), EBUSY);
  close_both(ends);
}

CASE(a_long_write_waits_for_its_reader) {
  CHECK_OK(pipe(ends));
  for (size_t i = 0; i < sizeof block; i += 101) block[i] = (char)(i % 127);
  const pid_t writer = IN_CHILD(CHECK_EQ(write(ends[1], block, sizeof block), sizeof block));
  close(ends[1]);
  char piece[5000];
  size_t total = 0;
  for (long count; (count = CHECK_OK(read(ends[0], piece, sizeof piece))); total += count) {
    CHECK(memcmp(piece, block + total, count) == 0);
  }
  CHECK_EQ(total, sizeof block);
  CHECK_EQ(ending_of(writer), 0);
  close(ends[0]);
}

CASE(short_writes_never_mix) {
  enum { RECORD = 3000, EACH = 60 };
  CHECK_OK(pipe(ends));
  pid_t writers[2];
  for (int i = 0; i < 2; i++) {
    memset(block, 'a' + i, RECORD);
    writers[i] =
        IN_CHILD(for (int n = 0; n < EACH; n++) CHECK_EQ(write(ends[1], block, RECORD), RECORD));
  }
  for (int n = 0; n < 2 * EACH; n++) {
    CHECK_EQ(read(ends[0], block, RECORD), RECORD);
    CHECK(memcmp(block, block + 1, RECORD - 1) == 0);
  }
  CHECK(ending_of(writers[0]) == 0 && ending_of(writers[1]) == 0);
  close_both(ends);
}

CASE(nobody_reads) {
  CHECK_OK(pipe(ends));
  close(ends[0]);
  CHECK_EQ(events_now(ends[1]), POLLOUT | POLLERR);
  CHECK_EQ(ending_of(IN_CHILD(put(ends[1], "x"))), -SIGPIPE);
  signal(SIGPIPE, SIG_IGN);
  CHECK_FAILS(write(ends[1], "x", 1), EPIPE);
  signal(SIGPIPE, SIG_DFL);
  close(ends[1]);
}

static void do_nothing(int signal) { (void)signal; }

CASE(signals_interrupt) {
  CHECK_OK(pipe(ends));
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
  CHECK_FAILS(read(ends[0], block, 1), EINTR);
  const long written = write(ends[1], block, sizeof block);
  CHECK(written > 0 && written <= 65536);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  signal(SIGALRM, SIG_IGN);
  close_both(ends);
}

CASE(fifos) {
  CHECK_OK(mkfifo("fifo", 0600));
  CHECK_EQ(status_of("fifo").st_mode, S_IFIFO | 0600);
  CHECK_FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
  int reader = CHECK_OK(open("fifo", O_RDONLY | O_NONBLOCK));
  CHECK_EQ(events_now(reader), 0);
  CHECK_TEXT(take(reader), "");
  close(reader);
  for (int round = 0; round < 2; round++) {
    const pid_t writer = IN_CHILD({
      usleep(round * 10000);
      put(CHECK_OK(open("fifo", O_WRONLY | O_TRUNC)), "through");
    });
    usleep(!round * 10000);
    reader = CHECK_OK(open("fifo", O_RDONLY));
    CHECK_TEXT(take(reader), "through");
    CHECK_TEXT(take(reader), "");
    CHECK_EQ(ending_of(writer), 0);
    close(reader);
  }
  const int both = CHECK_OK(open("fifo", O_RDWR));
  put(both, "self");
  CHECK_TEXT(take(both), "self");
  close(both);
}

CASE(splicing) {
  int copy[2];
  CHECK_OK(pipe(ends));
  CHECK_OK(pipe(copy));
  const int file = file_with("spliced", "0123456789");
  loff_t offset = 2;
  CHECK_EQ(splice(file, &offset, ends[1], NULL, 4, 0), 4);
  CHECK_EQ(tee(ends[0], copy[1], 100, 0), 4);
  lseek(file, 0, SEEK_END);
  CHECK_EQ(splice(ends[0], NULL, file, NULL, 100, 0), 4);
  CHECK_FAILS(splice(ends[0], NULL, file, NULL, 100, SPLICE_F_NONBLOCK), EAGAIN);
  CHECK_TEXT(take(copy[0]), "2345");
  CHECK_TEXT(text_of("spliced"), "01234567892345");
  close(file);
  close_both(ends);
  close_both(copy);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
