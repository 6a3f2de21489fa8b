"""The names of system calls, from the compiler's copy of Linux's headers."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from rewritelab.isa import ISAS, Isa
from rewritelab.isa.errors import unknown_name

NO_CALLS = "none"
KERNELS_CALLS = ("rt_sigreturn", "restart_syscall")
"""The kernel has a program make these, from no code of its own."""

_DEFINITION = re.compile(r"^#define __NR_(\w+) (\d+)$", re.MULTILINE)
_NESTED = re.compile(r"(?<!CALL)\([^()]*\)")
_ROW = re.compile(r"^CALL\(([^)]*)\)", re.MULTILINE)


@cache
def call_numbers(isa: Isa) -> Mapping[str, int]:
    from rewritelab.isa.compiler import library_headers  # most commands never need it

    paths = (folder / "asm/unistd_64.h" for folder in library_headers(isa))
    header = next(path for path in paths if path.exists()).read_text()
    return {name: int(number) for name, number in _DEFINITION.findall(header)}


@cache
def argument_counts() -> Mapping[str, int]:
    """From the table of the hook's plugins."""
    table = (Path(__file__).parents[1] / "syscall_hook/plugins/calls/list.inc").read_text()
    rows = (row.partition(",") for row in _ROW.findall(_NESTED.sub("", table)))
    return {name: rest.count(",") for name, _, rest in rows}


def all_calls() -> frozenset[str]:
    return frozenset(name for isa in ISAS for name in call_numbers(isa))


def parse_calls(key: str, value: str) -> str:
    """Names joined by `/`. One that only some ISAs have is ignored on the others."""
    names = set(value.split("/")) - {NO_CALLS}
    known = all_calls() if names else frozenset()
    for name in sorted(names - known):
        raise unknown_name(f"system call in {key}", name, known)
    return "/".join(sorted(names)) or NO_CALLS
