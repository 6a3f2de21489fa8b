// Starts the sysroot's shell in the two ways that the C library offers.
#include "check.h"

// NOLINTBEGIN(bugprone-command-processor)
CASE(system) { CHECK_EQ(WEXITSTATUS(system("exit $((3 + 4))")), 7); }

CASE(popen) {
  char line[20];
  FILE* output = popen("echo a | { read x; echo $x$x; }", "r");
  CHECK_TEXT(fgets(line, sizeof line, output), "aa\n");
  CHECK_EQ(pclose(output), 0);
}
// NOLINTEND(bugprone-command-processor)

int main(int argc, char** argv) { return run_cases(argc, argv); }
