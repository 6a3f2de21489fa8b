"""ELF files, and the description of each ISA."""

import os

from rewritelab.isa import aarch64, riscv64, x86_64
from rewritelab.isa.description import Isa
from rewritelab.isa.errors import unknown_name

__all__ = ["ISAS", "Isa", "find_isa", "host_isa"]

ISAS = (x86_64.ISA, aarch64.ISA, riscv64.ISA)
_BY_NAME = {name: isa for isa in ISAS for name in (isa.name, *isa.aliases)}


def find_isa(name: str) -> Isa:
    try:
        return _BY_NAME[name.lower()]
    except KeyError:
        raise unknown_name("ISA", name, _BY_NAME) from None


def host_isa() -> Isa | None:
    return _BY_NAME.get(os.uname().machine)
