"""The plugin that prints each system call, as strace does."""

from rewritelab.rewriters.syscall_hook.plugins.description import Plugin, file_name, one_of

TRACE = Plugin(
    "trace",
    {"output": file_name, "waits": one_of("after", "before")},
    shared=("calls", "format", "journal"),
)
