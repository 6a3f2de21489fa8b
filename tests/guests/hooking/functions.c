// Under the plugin answering.c with its functions hooked: each gives 1000 more than it would.
#include "check.h"
#include "shapes.h"

long starts_plainly(long), starts_with_branch(long), starts_with_address(long);
long starts_with_loop(long), starts_with_jump(long), is_picked(long);

CASE(any_first_instruction) {
  CHECK_EQ(starts_plainly(4), 1005);
  CHECK_EQ(starts_with_branch(4), 1005);
  CHECK_EQ(starts_with_branch(0), 1001);
  CHECK_EQ(starts_with_address(4), 1005);
  CHECK_EQ(starts_with_loop(4), 1005);
  CHECK_EQ(starts_with_jump(4), 1005);
}

CASE(in_the_c_library) {
  long (*volatile convert)(const char*) = atol;
  CHECK_EQ(convert("5"), 1005);
}

#ifdef SHAPES_ARE_ELSEWHERE
CASE(one_that_a_resolver_picks) { CHECK_EQ(is_picked(4), 1005); }
#endif

int main(int argc, char** argv) { return run_cases(argc, argv); }
