// Gives each thread of the program a musl thread, and finds it again without a system call.
//
// A thread is known by its ID. The program's thread pointer is a shortcut to it, but only while no
// other thread has the same: a loader starts with none, a vfork child has its parent's, and Go may
// set none at all. Records are reused and never unmapped, so the shortcut needs no lock.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/libc/libc_support.h"
//
#include <stdatomic.h>
#include <string.h>

#include "stdio_impl.h"

enum { SHORTCUT_BITS = 10, CHAINS = 64 };

_Thread_local struct thread* rewritelab_thread;
volatile int rewritelab_threads_lock[1];

static struct thread* _Atomic shortcuts[1 << SHORTCUT_BITS];
static struct thread *chains[CHAINS], *unused;
static pthread_t anchor;  // musl's first thread, which never runs, and so keeps its list alive

static struct thread* _Atomic* shortcut(uintptr_t pointer) {
  return &shortcuts[pointer * 0x9e3779b97f4a7c15 >> (64 - SHORTCUT_BITS)];
}

// Counts anew the threads that have this pointer.
static void settle(uintptr_t pointer) {
  if (pointer == 0) return;
  struct thread* first = NULL;
  bool shared = false;
  for (int i = 0; i < CHAINS; ++i) {
    for (struct thread* thread = chains[i]; thread != NULL; thread = thread->next) {
      if (thread->program_pointer != pointer) continue;
      if (first == NULL) {
        first = thread;
      } else {
        shared = true;
        thread->key = 0;
      }
    }
  }
  if (first != NULL) first->key = shared ? 0 : pointer;
}

static void claim(struct thread* thread, uintptr_t pointer) {
  const uintptr_t old = thread->program_pointer;
  if (pointer != old) {
    thread->key = 0;
    thread->program_pointer = pointer;
    settle(old);
    settle(pointer);
  }
  if (thread->key != 0) *shortcut(pointer) = thread;
}

static void chain(struct thread* thread) {
  thread->next = chains[thread->id % CHAINS];
  chains[thread->id % CHAINS] = thread;
}

static void list_in_musl(pthread_t thread) {
  thread->prev = anchor;
  thread->next = anchor->next;
  thread->next->prev = thread->prev->next = thread;
}

// The caller has the lock of musl's list as well as ours.
static void free_those(bool (*gone)(const struct thread*, const void*), const void* context) {
  for (int i = 0; i < CHAINS; ++i) {
    for (struct thread** link = &chains[i]; *link != NULL;) {
      struct thread* thread = *link;
      if (!gone(thread, context)) {
        link = &thread->next;
        continue;
      }
      claim(thread, 0);
      *link = thread->next;
      thread->musl->prev->next = thread->musl->next;
      thread->musl->next->prev = thread->musl->prev;
      thread->next = unused;
      unused = thread;
    }
  }
}

// A thread's last call may come back to it, to be restarted, so its record outlives the call.
static bool has_left(const struct thread* thread, const void* newcomer) {
  if (!thread->leaving) return false;
  return thread->id == ((const struct thread*)newcomer)->id ||
         __syscall(SYS_tgkill, thread->process, thread->id, 0) == -ESRCH;
}

static bool borrows_from(const struct thread* thread, const void* lender) {
  return thread->lender == lender;
}

static bool differs(const struct thread* thread, const void* other) { return thread != other; }

static struct thread* allocate(void) {
  const size_t local_size = libc.tls_size + __pthread_tsd_size;
  struct thread* thread = unused;
  if (thread != NULL) {
    unused = thread->next;
    memset(thread + 1, 0, local_size);
    return thread;
  }
  const long address = __syscall(SYS_mmap, 0, sizeof *thread + local_size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address < 0) rewritelab_services.fail("there is no memory for a thread of the plugin");
  return (struct thread*)address;
}

// Runs on the new thread pointer.
__attribute__((noinline)) static void introduce(struct thread* thread) {
  rewritelab_thread = thread;
  libc.need_locks = 1;  // a fork of the plugin's own turns them off
  __tl_lock();
  free_those(has_left, thread);
  list_in_musl(thread->musl);
  __tl_unlock();
}

static struct thread* create(int id, struct thread* lender) {
  struct thread* thread = allocate();
  unsigned char* local = (unsigned char*)(thread + 1);
  pthread_t musl = __copy_tls(local);
  musl->self = musl;
  musl->tid = id;
  musl->tsd = (void**)(local + libc.tls_size);
  musl->locale = &libc.global_locale;
  musl->detach_state = DT_JOINABLE;
  musl->robust_list.head = (volatile void*)&musl->robust_list.head;
  musl->canary = anchor->canary;
  thread->musl = musl;
  thread->plugin_pointer = (uintptr_t)TP_ADJ(musl);
  thread->id = id;
  thread->process = (int)__syscall(SYS_getpid);
  thread->lender = lender;
  thread->leaving = false;
  set_thread_pointer(thread->plugin_pointer);
  introduce(thread);
  chain(thread);
  return thread;
}

__attribute__((noinline)) static struct thread* find(uintptr_t pointer, bool anew,
                                                     struct thread* lender) {
  const int id = (int)__syscall(SYS_gettid);
  LOCK(rewritelab_threads_lock);
  struct thread* thread = anew ? NULL : chains[id % CHAINS];
  while (thread != NULL && thread->id != id) thread = thread->next;
  if (thread == NULL) thread = create(id, lender);
  claim(thread, pointer);
  UNLOCK(rewritelab_threads_lock);
  return thread;
}

struct thread* rewritelab_enter(struct visit* visit) {
  const uintptr_t pointer = visit->program_pointer = thread_pointer();
  struct thread* thread = *shortcut(pointer);
  if (pointer == 0 || thread == NULL || thread->key != pointer) thread = find(pointer, false, NULL);
  thread->visit = visit;
  set_thread_pointer(thread->plugin_pointer);
  return thread;
}

struct thread* rewritelab_enter_anew(struct visit* visit, struct thread* lender) {
  visit->program_pointer = thread_pointer();
  struct thread* thread = find(visit->program_pointer, true, lender);
  thread->visit = visit;
  return thread;
}

void rewritelab_resume(struct thread* thread, struct visit* visit) {
  visit->program_pointer = thread_pointer();
  thread->visit = visit;
  set_thread_pointer(thread->plugin_pointer);
}

void rewritelab_set_leaving(struct thread* thread, bool leaving) {
  LOCK(rewritelab_threads_lock);
  thread->leaving = leaving;
  claim(thread, 0);
  UNLOCK(rewritelab_threads_lock);
}

void rewritelab_forget_borrowers(const struct thread* lender) {
  LOCK(rewritelab_threads_lock);
  __tl_lock();
  free_those(borrows_from, lender);
  __tl_unlock();
  UNLOCK(rewritelab_threads_lock);
}

void rewritelab_forget_others(struct thread* thread) {
  free_those(differs, thread);
  chains[thread->id % CHAINS] = NULL;
  thread->lender = NULL;
  thread->process = thread->id = thread->musl->tid = (int)__syscall(SYS_gettid);
  chain(thread);
  __thread_list_lock = 0;
  anchor->next = anchor->prev = anchor;  // the plugin's own threads are gone too
  list_in_musl(thread->musl);
  libc.threads_minus_1 = 1;
}

void rewritelab_start_threads(void) {
  anchor = __pthread_self();
  anchor->tsd = __pthread_tsd_main;
  libc.threaded = libc.need_locks = 1;
  libc.threads_minus_1 = 1;
  stdin->lock = stdout->lock = stderr->lock = 0;
}

// The program's handlers cannot run on a thread that only the plugin knows.
int pthread_create(pthread_t* restrict thread, const pthread_attr_t* restrict attributes,
                   void* (*start)(void*), void* restrict argument) {
  extern hidden __typeof__(pthread_create) __pthread_create;
  uint64_t mask = 0;
  __syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, &mask, sizeof mask);
  const int error = __pthread_create(thread, attributes, start, argument);
  __syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
  return error;
}
