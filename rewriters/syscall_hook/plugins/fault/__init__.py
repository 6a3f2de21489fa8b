"""The plugin that makes system calls fail at random."""

import re
from decimal import Decimal

from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.syscall_hook.plugins.description import Plugin, file_name, one_of

FAMILIES = ("device", "fd", "network", "process", "memory")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


def _probability(key: str, value: str) -> str:
    """The guest has no floating point, and reads a plain decimal of up to 18 places."""
    if not _NUMBER.fullmatch(value) or not 0 <= Decimal(value) <= 1:
        raise BadInput(
            f"fault's {key}={value[:40]} is not a probability; give a number from 0 to 1"
        )
    return f"{abs(Decimal(value)):.18f}".rstrip("0").rstrip(".")


def _seed(key: str, value: str) -> str:
    if not re.fullmatch(r"[0-9]{1,20}", value) or int(value) >> 64:
        raise BadInput(f"fault's {key}={value[:40]} is not a whole number from 0 to 2^64 - 1")
    return str(int(value))


FAULT = Plugin(
    "fault",
    {
        **dict.fromkeys(FAMILIES, _probability),
        "seed": _seed,
        "log": file_name,
        "startup": one_of("spare", "fail"),
    },
    shared=("calls", "format", "journal"),
)
