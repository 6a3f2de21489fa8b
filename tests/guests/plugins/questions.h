// How test programs talk to test plugins: through a system call that no kernel has.
#pragma once

enum { ASK = 3000 };

enum question {
  PARENT_CALLS_SEEN,
  OPTION_VALUE,
  CHILDREN_SEEN,
  SIGNALS_SEEN,
  UNHOOKED_SEEN,
  OWN_COUNT,         // adds 1 to a thread-local count, and gives it
  OWN_ADDRESS,       // of that count
  THREADS_ENDED,     // as a pthread key's destructor counts them
  FORKS_HANDLED,     // by pthread_atfork's handler in the child
  WRITE_LINE,        // to the plugin's stdout, with the second argument
  WRITE_NOWHERE,     // much, through stdio and malloc
  KEEP_A_LOCK_BUSY,  // that of a stream, the heap or random, by the second argument
  USE_THE_HEAP,
  USE_A_THREAD,
  STOP,
};

enum { FAKE_USER = 4242, FAKE_DESCRIPTOR = 777, FAKE_SECONDS = 1234567, FAKE_COUNTER = 987654321 };
