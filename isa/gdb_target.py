"""An ISA's registers as gdb wants them described. Each ISA's gdb_registers.py has one `TARGET`."""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rewritelab.isa.description import Isa

_LANES = {
    "v4_float": ("ieee_single", 4),
    "v2_double": ("ieee_double", 2),
    "v16_int8": ("int8", 16),
    "v8_int16": ("int16", 8),
    "v4_int32": ("int32", 4),
    "v2_int64": ("int64", 2),
}
_VECTOR = (
    "".join(
        f'<vector id="{n}" type="{kind}" count="{count}"/>' for n, (kind, count) in _LANES.items()
    )
    + '<union id="vector">'
    + "".join(f'<field name="{name}" type="{name}"/>' for name in _LANES)
    + '<field name="uint128" type="uint128"/></union>'
)


class Register(NamedTuple):
    name: str
    bits: int = 64
    type: str = "int"
    """One of gdb's own, `vector`, or the name of one of the target's `flags`."""
    unicorn: str | None = ""
    """Unicorn's name, if it is another; None for one that only gdb needs."""


@dataclass(frozen=True)
class Target:
    architecture: str
    unicorn_module: str
    unicorn_prefix: str
    features: Mapping[str, tuple[Register, ...]]
    flags: Mapping[str, Mapping[str, int]]
    """For each 32-bit register that has named bits, their places."""

    @property
    def registers(self) -> list[Register]:
        return [register for feature in self.features.values() for register in feature]

    @property
    def xml(self) -> str:
        features = (
            f'<feature name="org.gnu.gdb.{name}">{"".join(self._parts(registers))}</feature>'
            for name, registers in self.features.items()
        )
        return (
            '<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target version="1.0">'
            f"<architecture>{self.architecture}</architecture><osabi>GNU/Linux</osabi>"
            f"{''.join(features)}</target>"
        )

    def unicorn_number(self, register: Register) -> int:
        if register.unicorn is None:
            return 0
        constants = importlib.import_module(f"unicorn.{self.unicorn_module}")
        name = self.unicorn_prefix + (register.unicorn or register.name).upper()
        return int(getattr(constants, name))

    def _parts(self, registers: tuple[Register, ...]) -> Iterable[str]:
        types = {register.type for register in registers}
        if "vector" in types:
            yield _VECTOR
        for name in sorted(types & self.flags.keys()):
            bits = self.flags[name].items()
            fields = (f'<field name="{flag}" start="{bit}" end="{bit}"/>' for flag, bit in bits)
            yield f'<flags id="{name}" size="4">{"".join(fields)}</flags>'
        for each in registers:
            yield f'<reg name="{each.name}" bitsize="{each.bits}" type="{each.type}"/>'


def named(names: str, bits: int = 64, type: str = "int") -> tuple[Register, ...]:
    return tuple(Register(name, bits, type) for name in names.split())


def numbered(prefix: str, count: int, bits: int = 64, type: str = "int") -> tuple[Register, ...]:
    return tuple(Register(f"{prefix}{n}", bits, type) for n in range(count))


def target_of(isa: Isa) -> Target:
    target: Target = importlib.import_module(f"rewritelab.isa.{isa.name}.gdb_registers").TARGET
    return target
