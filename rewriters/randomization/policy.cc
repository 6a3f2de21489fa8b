#include "rewriters/randomization/policy.h"

#include "isa/errors.h"

namespace rewritelab::rewriters {

Policy::Policy(const std::vector<Layer>& layers) {
  for (const auto& [defense, options] : layers) {
    if (defense == "relocate") {
      relocates = true;
    } else if (defense == "canary") {
      has_canaries = true;
    } else if (defense == "shadow-stack") {
      checks_returns = true;
      shadow = {.is_traditional = options.at("kind") == "traditional",
                .is_fixed = options.at("offset") == "fixed",
                .overwrites = options.at("on-return") == "overwrite",
                .zeroes = options.at("zeroing") == "on"};
    } else if (defense == "xom") {
      flags |= LAYOUT_EXECUTE_ONLY;
    } else if (defense == "fine-aslr") {
      flags |= LAYOUT_SCATTERS | LAYOUT_SHUFFLES;
    } else if (defense == "rerandomize") {
      add_rerandomize(options);
    } else if (defense == "mardu") {
      add_mardu(options);
    } else {
      throw BadInput("no pass is called " + defense);
    }
  }
}

void Policy::add_rerandomize(const Options& options) {
  const std::string& trigger = options.at("trigger");
  flags |= LAYOUT_SCATTERS | LAYOUT_LIVE;
  flags |= options.at("pointers") == "offset" ? LAYOUT_KEEPS_OFFSETS : LAYOUT_SHUFFLES;
  flags |= trigger == "io" ? LAYOUT_ON_INPUT : trigger == "fork" ? LAYOUT_ON_FORK : LAYOUT_ON_TIMER;
  period_ms = std::stoul(options.at("period-ms"));
}

void Policy::add_mardu(const Options& options) {
  const auto is_on = [&](const char* part) { return options.at(part) == "on"; };
  flags |= LAYOUT_SCATTERS | LAYOUT_SHUFFLES | LAYOUT_LIVE | LAYOUT_HIDES_MIRROR;
  if (is_on("xom")) flags |= LAYOUT_EXECUTE_ONLY;
  if (is_on("rerandomize")) flags |= LAYOUT_ON_CRASH;
  if (is_on("shadow-stack")) flags |= LAYOUT_CHECKS_RETURNS;
  checks_returns = is_on("shadow-stack");
  checks_entries = is_on("entry-check");
}

}  // namespace rewritelab::rewriters
