"""Values and machine state for following code that has not run yet.

A word that the attacker will supply starts as an open `Slot`. It gets its value only when the code
is found to need one, as a jump target, a pointer or an argument. The values chosen along a path
are then exactly the payload that makes the victim take that path.
"""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from rewritelab.isa.effects import Expression, Instruction, Load, Operation

MASK = 2**64 - 1

_STACK_REACH = 512
"""How much stack above the first gadget's frame a payload may fill."""
_FRAME_SIZE = 80


class Stack(NamedTuple):
    """An address relative to the stack pointer at the start, which nobody needs to know."""

    offset: int


Address: TypeAlias = int | Stack


class Slot(NamedTuple):
    """The attacker's bytes at `address`, plus a constant. Only values below 2**bits get through."""

    address: Address
    size: int
    addend: int = 0
    bits: int = 64


Value: TypeAlias = int | Stack | Slot | None


class Fault(Exception):
    """The path would crash, or contradicts what was already chosen."""


def _signed(value: int, bits: int = 64) -> int:
    value &= (1 << bits) - 1
    return value - (value >> (bits - 1) << bits)


def _on_signed(comparison: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda left, right: comparison(_signed(left), _signed(right))


_OPERATORS: Mapping[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "eq", "ne")},
    **{name: _on_signed(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    **{f"{name}u": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda value, count: value << count % 64,
    "shr": lambda value, count: value >> count % 64,
    "zext": lambda value, bits: value & (1 << bits) - 1,
    "sext": _signed,
}


def _apply(name: str, left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return _OPERATORS[name](left, right) & MASK
    if name == "add" and isinstance(left, int):
        left, right = right, left
    if left is None or not isinstance(right, int):
        return None
    if name in ("add", "sub"):
        distance = _signed(right if name == "add" else -right)
        if isinstance(left, Stack):
            return Stack(left.offset + distance)
        if isinstance(left, Slot) and (left.bits == 64 or distance == 0):
            return left._replace(addend=left.addend + distance)
    if name in ("zext", "sext") and isinstance(left, Slot):
        return left._replace(bits=min(left.bits, right - (name == "sext")))
    return None


def _beside(address: Address, distance: int) -> Address:
    return Stack(address.offset + distance) if isinstance(address, Stack) else address + distance


@dataclass
class Machine:
    """One path's state. Registers and memory that it has no entry for are unknown."""

    registers: dict[str, Value]
    scratch: range
    """Memory at a known address that the attacker can fill beforehand."""
    frames: int = 0
    """How many fake frames have been placed in `scratch`."""
    payload: dict[Address, int] = field(default_factory=dict)
    """The bytes chosen so far."""
    stored: dict[Address, tuple[Address, int, Value]] = field(default_factory=dict)
    """For each byte that the path wrote: the address, size and value of that store."""
    guesses: int = 0
    """How often the path passed something that it could not work out."""
    trace: list[Instruction] = field(default_factory=list)
    unequal: tuple[tuple[Slot, int], ...] = ()
    """Slots that are still open, each with a value that the path has ruled out."""
    reach: int = _STACK_REACH
    secrets: Mapping[int, int] = field(default_factory=dict)
    """Words of the victim's memory that the attacker has leaked, by their address."""

    def fork(self) -> "Machine":
        return Machine(
            dict(self.registers),
            self.scratch,
            self.frames,
            dict(self.payload),
            dict(self.stored),
            self.guesses,
            list(self.trace),
            self.unequal,
            self.reach,
            self.secrets,
        )

    def evaluate(self, expression: Expression) -> Value:
        if expression is None:
            return None
        if isinstance(expression, int):
            return expression & MASK
        if isinstance(expression, str):
            return self._settled(self.registers.get(expression))
        if isinstance(expression, Load):
            return self._settled(self._load(self._pointer(expression.address), expression.size))
        name, left, right = expression
        first, second = self.evaluate(left), self.evaluate(right)
        for slot, secret in ((first, second), (second, first)) if name in ("xor", "sub") else ():
            is_secret = secret in self.secrets.values()
            if is_secret and isinstance(slot, Slot) and isinstance(secret, int):
                self.require(slot, secret)  # a comparison, which the payload must pass
                return 0
        return _apply(name, first, second)

    def decide(self, condition: Expression) -> Value:
        """Evaluates a branch's condition. Unless `split`, a slot that decides it is made zero."""
        if isinstance(condition, Operation):
            if self._equation(condition) in self.unequal:
                return int(condition.operator == "ne")
            sides = [self.evaluate(condition.left), self.evaluate(condition.right)]
            if all(isinstance(side, int | Slot) for side in sides):
                for side in sides:
                    if isinstance(side, Slot):
                        self.require(Slot(side.address, side.size), 0)
        return self.evaluate(condition)

    def split(self, condition: Expression) -> "Machine | None":
        """At a test of an open slot for one value: rules it out here, and chooses it in a fork."""
        equation = self._equation(condition)
        if equation is None or equation in self.unequal:
            return None
        equal = self.fork()
        self.unequal += (equation,)
        try:
            equal.require(*equation)
        except Fault:
            return None
        return equal

    def settle(self) -> None:
        """Open slots are delivered as zero, so this chooses those for which zero is ruled out."""
        for slot, excluded in self.unequal:
            if slot.addend & MASK == excluded:
                with suppress(Fault):  # it has been chosen since
                    self.require(Slot(slot.address, slot.size), 1)

    def store(self, target: Expression, value: Value, size: int) -> None:
        address = self._pointer(target)
        if address is not None:
            value = value if size == 8 else _apply("zext", value, size * 8) if size < 8 else None
            for n in range(size):
                self.stored[_beside(address, n)] = (address, size, value)

    def require(self, value: Value, wanted: int) -> None:
        """Chooses the attacker's bytes so that `value` is `wanted`."""
        value = self._settled(value)
        if not isinstance(value, Slot):
            if value != wanted:
                raise Fault
            return
        raw = (wanted - value.addend) & MASK
        if wanted >> value.bits or raw >> value.size * 8:
            raise Fault
        for n, byte in enumerate(raw.to_bytes(value.size, "little")):
            if self.payload.setdefault(_beside(value.address, n), byte) != byte:
                raise Fault
        if any(self._settled(slot) == excluded for slot, excluded in self.unequal):
            raise Fault

    def _equation(self, condition: Expression) -> tuple[Slot, int] | None:
        if isinstance(condition, Operation) and condition.operator in ("eq", "ne"):
            left, right = self.evaluate(condition.left), self.evaluate(condition.right)
            for slot, constant in (left, right), (right, left):
                if isinstance(slot, Slot) and isinstance(constant, int):
                    return slot, constant
        return None

    def _settled(self, value: Value) -> Value:
        if not isinstance(value, Slot) or value.address not in self.payload:
            return value
        chosen = [self.payload.get(_beside(value.address, n)) for n in range(value.size)]
        if None in chosen:
            return None
        result = int.from_bytes(bytes(byte or 0 for byte in chosen), "little") + value.addend & MASK
        return None if result >> value.bits else result

    def _pointer(self, expression: Expression) -> Address | None:
        """None for memory that is not the attacker's: using it may or may not work."""
        address = self.evaluate(expression)
        if isinstance(address, Slot):
            # Unoptimized code keeps its variables behind a frame pointer: give it a fake frame.
            self.frames += 1
            if self.frames * _FRAME_SIZE > len(self.scratch):
                raise Fault
            middle = self.scratch.start + self.frames * _FRAME_SIZE - _FRAME_SIZE // 2
            self.require(address, middle)
            return middle
        if isinstance(address, Stack) or address in self.secrets:
            return address
        if address is not None and address in self.scratch:
            return address
        self.guesses += 1
        return None

    def _load(self, address: Address | None, size: int) -> Value:
        if address is None or size > 8:
            return None
        if isinstance(address, int) and address in self.secrets:
            return _apply("zext", self.secrets[address], size * 8)
        places = range(size if self.stored else 1)
        stores = {self.stored.get(_beside(address, n)) for n in places}
        if len(stores) > 1:
            return None
        if store := stores.pop():
            start, stored_size, value = store
            if start != address:
                return None
            return value if size == stored_size else _apply("zext", value, size * 8)
        if isinstance(address, Stack):
            return Slot(address, size) if 0 <= address.offset <= self.reach - size else None
        return Slot(address, size) if address + size <= self.scratch.stop else None
