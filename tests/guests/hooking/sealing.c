// A plugin that answers sealed.c's questions about the hook's services, and seals itself if told
// to.
#include "sealing.h"

#include "rewriters/syscall_hook/support/support.h"

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv, (void)environment;
  if (rewritelab_option("sealed") != NULL) rewritelab_services.seal();
}

long rewritelab_on_call(struct rewritelab_call* call) {
  if (call->number != QUESTION) return rewritelab_perform(call);
  struct answer* answer = (struct answer*)call->arguments[0];
  rewritelab_services.frame_of(call, answer->frame);
  answer->attachment = rewritelab_services.attachment;
  answer->bias = rewritelab_services.bias;
  answer->own_begin = rewritelab_services.own_begin;
  answer->own_end = rewritelab_services.own_end;
  answer->inverted[ITS_HANDLER] = ~(uintptr_t)rewritelab_on_call;
  answer->inverted[A_SERVICE] = ~(uintptr_t)rewritelab_services.frame_of;
  answer->inverted[THE_SITE] = ~call->site;
  return 0;
}
