// What the files under /proc/PID say. `thread` stands for its process where they speak of that.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

std::string maps_text(Thread& thread);
std::string stat_text(Thread& thread);
std::string statm_text(Thread& thread);
std::string status_text(Thread& thread);
std::string limits_text(Thread& thread);
std::string command_line_text(Thread& thread);
std::string environment_text(Thread& thread);
std::string auxiliary_vector_text(Thread& thread);

// As printf.
__attribute__((format(printf, 1, 2))) std::string formatted(const char* pattern, ...);

}  // namespace rewritelab::emu
