// Changes nothing. Built with --libc, it shows the cost of the switch that such plugins need.
#include <rewritelab_plugin.h>

long rewritelab_on_call(struct rewritelab_call* call) { return rewritelab_perform(call); }
