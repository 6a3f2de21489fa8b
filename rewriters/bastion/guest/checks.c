// Each context walks the stack by itself, as far as it needs, so that any can be chosen alone.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/guest/walk.h"

// A longer chain of direct calls is recursion, and what lies beyond it goes unchecked.
enum { DEEPEST_WALK = 1024 };

void say(struct verdict* verdict, const char* text) {
  while (*text != 0 && verdict->length < VERDICT_SIZE - 1)
    verdict->line[verdict->length++] = *text++;
  verdict->line[verdict->length] = 0;
}

void say_number(struct verdict* verdict, uint64_t number) {
  char text[sizeof "0x" + 16] = {0};
  char* first = text + sizeof text - 1;
  const int is_digit = number < 10;
  do {
    *--first = "0123456789abcdef"[number % 16];
  } while ((number /= 16) != 0);
  say(verdict, is_digit ? "" : "0x");
  say(verdict, first);
}

int accuse(const struct suspect* suspect, struct verdict* verdict, const char* context) {
  verdict->length = 0;
  say(verdict, "bastion: ");
  say(verdict, context);
  say(verdict, ": ");
  say(verdict, name_of_call(suspect->policy, suspect->number));
  say(verdict, ": ");
  return 0;
}

static int reject(const struct suspect* suspect, struct verdict* verdict, const char* context,
                  const char* reason) {
  accuse(suspect, verdict, context);
  say(verdict, reason);
  return 0;
}

static const struct value_row* row_at(const struct policy* policy, const struct place* place) {
  return &ROWS(policy, struct value_row, policy->rows)[place->row];
}

static struct value value_in(const struct policy* policy, const struct value_row* row, long index) {
  if (row == NULL) return (struct value){0};
  return ROWS(policy, struct value, policy->values)[row->values[index]];
}

// Takes a value one step up, from the function that the walk has left to the call that it is at.
// An address comes back as a constant.
static struct value passed_on(const struct policy* policy, const struct value_row* row,
                              uintptr_t bias, struct value value) {
  if (value.kind != VALUE_PARAMETER) return value;
  struct value given = value_in(policy, row, value.number);
  given.is_narrow |= value.is_narrow;
  if (given.kind != VALUE_ADDRESS) return given;
  return (struct value){(int64_t)(given.number + bias), VALUE_CONSTANT, given.is_narrow};
}

static struct value at_site(const struct policy* policy, const struct walk* walk, int index) {
  return passed_on(policy, row_at(policy, walk->place), walk->bias,
                   (struct value){index, VALUE_PARAMETER, 0});
}

static struct value at_caller(const struct policy* policy, const struct walk* walk,
                              struct value value) {
  value = passed_on(policy, walk->passed, walk->callee_bias, value);
  return passed_on(policy, row_at(policy, walk->place), walk->bias, value);
}

static int accepts(const struct suspect* suspect, const struct walk* walk, enum entrance entrance,
                   const char* context, struct verdict* verdict) {
  if (entrance == INDIRECTLY ? may_be_pointed_to(suspect, walk->callee) : entrance != WRONGLY) {
    return 1;
  }
  reject(suspect, verdict, context, text_at(suspect->policy, walk->callee->name));
  say(verdict, entrance == INDIRECTLY
                   ? " was entered through a pointer, and the program has none to it"
                   : " was not called from where it returns to");
  return 0;
}

static int check_call_type(const struct suspect* suspect, struct walk walk,
                           struct verdict* verdict) {
  const struct policy* policy = suspect->policy;
  const struct call_set* made = &ROWS(policy, struct call_set, policy->sets)[walk.place->numbers];
  if (!is_callable(policy, suspect->space, suspect->number, walk.cursor.pc)) {
    return reject(suspect, verdict, "call-type", "the program never makes this call");
  }
  if (!holds_call(made, suspect->number) && !is_widened(policy, suspect->space, suspect->number)) {
    return reject(suspect, verdict, "call-type", "the program never makes this call from there");
  }
  // The wrapper is the function in which the number is no longer a parameter.
  struct value number = at_site(policy, &walk, NUMBER_VALUE);
  for (int depth = 0; depth < DEEPEST_WALK; ++depth) {
    const enum entrance entrance = climb(suspect, &walk);
    if (!accepts(suspect, &walk, entrance, "call-type", verdict)) return 0;
    if (entrance != DIRECTLY) break;
    if (passed_on(policy, walk.passed, 0, number).kind != VALUE_PARAMETER) break;
    number = at_caller(policy, &walk, number);
  }
  return 1;
}

static int check_control_flow(const struct suspect* suspect, struct walk walk,
                              struct verdict* verdict) {
  enum entrance entrance = DIRECTLY;
  for (int depth = 0; depth < DEEPEST_WALK && entrance == DIRECTLY; ++depth) {
    entrance = climb(suspect, &walk);
  }
  return accepts(suspect, &walk, entrance, "control-flow", verdict);
}

static int matches(const struct suspect* suspect, int index, struct value value,
                   struct verdict* verdict) {
  const uint64_t mask = value.is_narrow ? UINT32_MAX : UINT64_MAX;
  const uint64_t actual = index == NUMBER_VALUE ? suspect->number : suspect->arguments[index];
  if (value.kind != VALUE_CONSTANT || ((actual ^ value.number) & mask) == 0) return 1;
  reject(suspect, verdict, "arguments", index == NUMBER_VALUE ? "its number" : "argument ");
  if (index != NUMBER_VALUE) say_number(verdict, index + 1);
  say(verdict, " is ");
  say_number(verdict, actual & mask);
  say(verdict, ", and its call site gives the constant ");
  say_number(verdict, value.number & mask);
  return 0;
}

static int check_constants(const struct suspect* suspect, struct walk walk,
                           struct verdict* verdict) {
  const struct policy* policy = suspect->policy;
  const int count =
      (int)ROWS(policy, struct call_name, policy->call_names)[suspect->number].arguments;
  struct value values[NUMBER_VALUE + 1] = {0};
  for (int depth = 0; depth < DEEPEST_WALK; ++depth) {
    int has_parameters = 0;
    for (int i = 0; i <= NUMBER_VALUE; ++i) {
      if (i >= count && i != NUMBER_VALUE) continue;
      values[i] = depth == 0 ? at_site(policy, &walk, i) : at_caller(policy, &walk, values[i]);
      if (!matches(suspect, i, values[i], verdict)) return 0;
      has_parameters |= values[i].kind == VALUE_PARAMETER;
    }
    if (!has_parameters || climb(suspect, &walk) != DIRECTLY) break;
  }
  return 1;
}

int check_call(const struct suspect* suspect, struct verdict* verdict) {
  const struct policy* policy = suspect->policy;
  const uint32_t contexts = policy->contexts;
  struct walk walk = {.cursor = suspect->start};
  walk.place = place_at(suspect, walk.cursor.pc, &walk.bias);
  if (walk.place == NULL || walk.place->callee != CALLS_KERNEL) {
    if (is_foreign(suspect->space, walk.cursor.pc - 1)) return 1;
    const char* first = (contexts & CONTEXT_CALL_TYPE) != 0      ? "call-type"
                        : (contexts & CONTEXT_CONTROL_FLOW) != 0 ? "control-flow"
                                                                 : "arguments";
    return reject(suspect, verdict, first, "the instruction that made it is for other calls");
  }
  if ((contexts & CONTEXT_CALL_TYPE) != 0 && !check_call_type(suspect, walk, verdict)) return 0;
  if ((contexts & CONTEXT_CONTROL_FLOW) != 0 && !check_control_flow(suspect, walk, verdict))
    return 0;
  if ((contexts & CONTEXT_ARGUMENTS) == 0) return 1;
  return check_constants(suspect, walk, verdict) &&
         (policy->bindings.count == 0 || check_bindings(suspect, verdict));
}
