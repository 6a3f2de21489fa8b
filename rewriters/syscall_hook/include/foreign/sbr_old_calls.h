// Plugins for SaBRe name calls that newer ISAs lack, such as open. There they get numbers that no
// kernel has, so no program makes them. real_syscall turns those on paths into their `at` forms.
// SPDX-License-Identifier: MIT
#pragma once

#include <sys/syscall.h>

#ifndef SYS_open
#define SBR_OLD_CALLS
#define SYS_open 1024
#define SYS_access 1025
#define SYS_readlink 1026
#define SYS_mkdir 1027
#define SYS_unlink 1028
#define SYS_stat 1029
#define SYS_lstat 1030
#define SYS_pipe 1031
#define SYS_dup2 1032
#define SYS_poll 1033
#define SYS_select 1034
#define SYS_fork 1035
#define SYS_vfork 1036
#define SYS_time 1037
#define SYS_arch_prctl 1038
#endif
