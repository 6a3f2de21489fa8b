// Makes every variant run a handler at the same place: the end of a system call.
//
// One catcher stands in for all of the program's handlers. A signal that reaches the leader is only
// noted. The next answer carries the note, each variant raises that signal in itself, and this time
// the catcher lets it through. A fault is not deferred, since each variant has its own.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <time.h>

typedef void handler(int signal, struct signal_information* information,
                     struct signal_context* context);

enum { FIRST_QUEUED_SIGNAL = 32, SENT_TO_THREAD = -6, SIGNAL_CONTINUE = 18, SIGNAL_RESIZE = 28 };

static int signal_of(const struct note* note) { return (int)note->information[0]; }

static bool is_guarded(int signal) { return signal_bit(signal) & GUARDED_SIGNALS; }

static bool has_handler(int signal) { return self->actions[signal].handler > HANDLER_IGNORE; }

// `signal` may be 0 for any.
static struct note* find_note(struct note* from, unsigned state, int signal) {
  for (struct note* note = from; note < self->notes + self->note_count; ++note) {
    if (note->state == state && note->thread == self->running &&
        (signal == 0 || signal_of(note) == signal)) {
      return note;
    }
  }
  return NULL;
}

// Its body must remove `note`, or change its state.
#define EACH_NOTE(state) \
  for (struct note* note = self->notes; (note = find_note(note, state, 0)) != NULL;)

static struct note* add_note(unsigned state) {
  if (self->note_count == MOST_NOTES) give_up("more than 128 signals wait for a system call");
  struct note* note = &self->notes[self->note_count++];
  *note = (struct note){.state = state, .thread = self->running};
  return note;
}

static void remove_note(struct note* note) {
  memmove(note, note + 1, (self->notes + --self->note_count - note) * sizeof *note);
}

bool has_deferred_signals(void) { return find_note(self->notes, NOTE_DEFERRED, 0) != NULL; }

void translate_signal(uint64_t* information) {
  enum { VALUE = offsetof(struct signal_information, value) / sizeof *information };
  const int code = (int)information[1];
  if (code == SENT_BY_TIMER || code == SENT_BY_QUEUEING)
    information[VALUE] = own_pointer(information[VALUE]);
}

// A program that waits for its handler without making a call would wait for ever.
static void start_timer(void) {
  enum { TO_THREAD = 4 };
  const struct {
    void* value;
    int signal, method, thread, unused[11];
  } event = {self, POKE, TO_THREAD, running()->id, {0}};
  const struct timespec setting[] = {{0}, {self->run->timeout / TICKS_PER_SECOND, 0}};
  int timer = 0;
  if (self->timer != 0 || OWN(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0) return;
  self->timer = timer + 1;
  OWN(timer_settime, timer, 0, setting);
}

// Returns whether the signal was the plugin's own.
static bool takes_poke(const struct signal_information* information) {
  const struct lane* lanes = self->team->lanes;
  if (information->code == SENT_BY_TIMER && information->value == (int)(uintptr_t)self) {
    if (!has_deferred_signals() || running()->stage != STAGE_NEW) return true;
    give_up("a signal is handled at the next system call, but the program makes none");
  }
  for (int follower = 1; follower <= self->run->followers; ++follower) {
    if (information->code != SENT_TO_THREAD || information->sender != lanes[follower].process)
      continue;
    self->pokes = self->poked_at == self->steps ? self->pokes + 1 : 1;
    self->poked_at = self->steps;
    running()->was_poked = running()->stage == STAGE_ACTED;
    if (self->pokes > LOAD(lanes[follower].allowance)) leader_is_late(follower);
    return true;
  }
  return false;
}

static void take_default_action(int signal) {
  static const struct signal_action by_default;
  if (signal == SIGNAL_CHILD || signal == SIGNAL_CONTINUE || signal == SIGNAL_URGENT ||
      signal == SIGNAL_RESIZE) {
    return;
  }
  set_action(signal, &by_default, NULL);
  OWN(tgkill, OWN(getpid), OWN(gettid), signal);
  set_signal_mask(~signal_bit(signal));
}

// If all variants have the same fault, it is the program's own.
static void die_together(int signal) {
  begin_request(&(struct request){.number = -signal});
  end_request();
  begin_answer();
  end_answer();
  while (!is_leader()) OWN(exit_group, 0);
  await_departures();
  take_default_action(signal);
}

static void defer(int signal, const struct signal_information* information) {
  if (signal < FIRST_QUEUED_SIGNAL && find_note(self->notes, NOTE_DEFERRED, signal)) return;
  struct note* note = add_note(NOTE_DEFERRED);
  memcpy(note->information, information, sizeof note->information);
  if (running()->stage == STAGE_NEW) start_timer();
}

// Gives the handler that is to run now, if any.
__attribute__((noinline)) static handler* decide(int signal, struct signal_information* information,
                                                 struct signal_context* context) {
  struct signal_action* action = &self->actions[signal];
  const bool is_fault = is_guarded(signal) && information->code > 0;
  struct note* note = is_fault ? NULL : find_note(self->notes, NOTE_RAISED, signal);
  if (signal == POKE && is_leader() && takes_poke(information)) return NULL;
  if (note != NULL) {
    memcpy(information, note->information, sizeof note->information);
    if (note->was_blocked) context->mask |= signal_bit(signal);
    remove_note(note);
  }
  if (!has_handler(signal)) {
    if (is_fault) die_together(signal);
    if (is_leader()) take_default_action(signal);
    return NULL;
  }
  if (note == NULL && !is_fault) {
    if (is_leader()) defer(signal, information);
    return NULL;
  }
  handler* chosen = (handler*)action->handler;
  if (action->flags & ACTION_ONCE) {
    action->handler = HANDLER_DEFAULT;
    self->unsettled_actions |= signal_bit(signal);
  }
  return chosen;
}

// It starts with all signals blocked, so that its notes stay whole, and gives the handler the mask
// that the kernel would have. The jump leaves no frame, which an unwinder could not get past.
static void catcher(int signal, struct signal_information* information,
                    struct signal_context* context) {
  const struct signal_action* action = &self->actions[signal];
  const uint64_t mask =
      context->mask | action->mask | (action->flags & ACTION_NESTS ? 0 : signal_bit(signal));
  handler* chosen = decide(signal, information, context);
  if (chosen == NULL) return;
  set_signal_mask(mask & ~HOOKS_SIGNALS);
  __attribute__((musttail)) return chosen(signal, information, context);
}

static long install(struct rewritelab_call* call, int signal, const struct signal_action* given,
                    long old) {
  struct {
    struct signal_action action;
    uint64_t mask_again;  // see set_action
  } padded = {*given, 0};
  if (given->handler > HANDLER_IGNORE ||
      (given->handler == HANDLER_DEFAULT && is_guarded(signal))) {
    if (given->handler == HANDLER_DEFAULT)
      padded.action = action_for((uintptr_t)catcher, ACTION_ON_STACK | ACTION_RESTARTS);
    padded.action.handler = (uintptr_t)catcher;
    padded.action.flags = (padded.action.flags | ACTION_WITH_INFORMATION) & ~ACTION_ONCE;
    padded.action.mask = ~HOOKS_SIGNALS | (given->mask & HOOKS_SIGNALS);
  }
  padded.mask_again = padded.action.mask;
  return perform_instead(call, __NR_rt_sigaction, signal, (long)&padded, old, sizeof(uint64_t));
}

long change_action(struct rewritelab_call* call) {
  const long* arguments = call->arguments;
  const int signal = (int)arguments[0];
  struct signal_action given, *old = (struct signal_action*)arguments[2];
  if (signal < 1 || signal > LAST_SIGNAL || arguments[3] != sizeof(uint64_t))
    return rewritelab_perform(call);
  const bool changes = arguments[1] != 0;
  if (changes && !fetch(&given, arguments[1], sizeof given)) return -EFAULT;
  const long result = changes ? install(call, signal, &given, (long)old) : rewritelab_perform(call);
  if (result == 0 && old != NULL && self->known_actions & signal_bit(signal))
    *old = self->actions[signal];
  if (changes && (result == 0 || result == -EFAULT)) {
    given.mask &= ~UNBLOCKABLE_SIGNALS;
    self->actions[signal] = given;
    self->known_actions |= signal_bit(signal);
  }
  return result;
}

// Actions can be changed only within a call of the program's, so that is put off until one comes.
bool settle_actions(struct rewritelab_call* call) {
  while (self->unsettled_actions != 0) {
    int signal = 1;
    while (!(self->unsettled_actions & signal_bit(signal))) ++signal;
    if (!(self->known_actions & signal_bit(signal))) {
      struct signal_action inherited[2];  // see set_action
      if (perform_instead(call, __NR_rt_sigaction, signal, 0, (long)inherited, sizeof(uint64_t)))
        return false;
      self->actions[signal] = (struct signal_action){.handler = inherited->handler};
      self->known_actions |= signal_bit(signal);
    }
    if (install(call, signal, &self->actions[signal], 0) == REWRITELAB_RESTART) return false;
    self->unsettled_actions &= ~signal_bit(signal);
  }
  return true;
}

static bool has_own_mask(struct call call) {
  const int id = call.signature->id;
  return id == CALL_rt_sigsuspend || id == CALL_ppoll || id == CALL_pselect6 ||
         id == CALL_epoll_pwait || id == CALL_epoll_pwait2;
}

// A signal that was raised behind another's mask must not be taken by the leader's call alone.
void withdraw_signals(struct call call) {
  if (!has_own_mask(call) && call.signature->id != CALL_rt_sigtimedwait) return;
  EACH_NOTE(NOTE_RAISED) {
    const uint64_t wanted = signal_bit(signal_of(note));
    OWN(rt_sigtimedwait, &wanted, NULL, &(struct timespec){0}, sizeof wanted);
    if (is_leader()) {
      note->state = NOTE_DEFERRED;
    } else {
      remove_note(note);
    }
  }
}

static void give_back(struct note* note) {
  uint64_t information[sizeof(struct signal_information) / sizeof(uint64_t)] = {0};
  memcpy(information, note->information, sizeof note->information);
  OWN(rt_tgsigqueueinfo, self->team->leader, running()->id, signal_of(note), information);
  remove_note(note);
}

bool choose_signals(struct call call) {
  struct thread* thread = running();
  if (thread->was_poked && thread->result == -EINTR && !has_deferred_signals())
    thread->result = REWRITELAB_RESTART;
  thread->was_poked = false;
  if (!has_deferred_signals()) return true;
  uint64_t blocked = 0;
  if (perform_instead(call.raw, __NR_rt_sigprocmask, SIGNALS_BLOCK, 0, (long)&blocked,
                      sizeof blocked) != 0) {
    return false;
  }
  if (self->timer != 0) OWN(timer_delete, self->timer - 1);
  self->timer = 0;
  bool may_pass_mask = thread->result == -EINTR && has_own_mask(call);
  EACH_NOTE(NOTE_DEFERRED) {
    const int signal = signal_of(note);
    note->was_blocked = blocked & signal_bit(signal);
    if (note->was_blocked && !may_pass_mask) {
      give_back(note);
    } else if (!has_handler(signal)) {
      give_back(note);
    } else if (signal < FIRST_QUEUED_SIGNAL && find_note(self->notes, NOTE_RAISED, signal)) {
      remove_note(note);
    } else {
      note->state = NOTE_DUE;
      may_pass_mask = false;
    }
  }
  return true;
}

void share_signals(void) {
  for (struct note* note = self->notes;; ++note) {
    if (is_leader()) note = find_note(note, NOTE_DUE, 0);
    bool more = note != NULL;
    share(&more, sizeof more);
    if (!more) return;
    if (!is_leader()) note = add_note(NOTE_DUE);
    share(note, sizeof *note);
    translate_signal(note->information);
  }
}

bool raise_signals(struct rewritelab_call* call) {
  const struct note* first = find_note(self->notes, NOTE_DUE, 0);
  if (first == NULL) return true;
  const uint64_t bit = signal_bit(signal_of(first));
  if (first->was_blocked &&
      perform_instead(call, __NR_rt_sigprocmask, SIGNALS_UNBLOCK, (long)&bit, 0, sizeof bit) != 0) {
    return false;
  }
  const long process = OWN(getpid), thread = OWN(gettid);
  EACH_NOTE(NOTE_DUE) {
    note->state = NOTE_RAISED;
    OWN(tgkill, process, thread, signal_of(note));
  }
  return true;
}
