"""Finds gadgets by their effect, and joins them into a chain of system calls.

Compilers leave few gadgets that load an argument register, and on the RISC ISAs none. So each call
takes up to two: a *loader*, such as an epilogue that restores saved registers, and a *caller*,
which moves those into place and reaches a system call. The walk then goes on through the rest of
the caller's function, to the return that starts the next call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rewritelab.attacks.model import AttackBroken
from rewritelab.attacks.symbolic import Fault, Machine, Slot, Stack
from rewritelab.attacks.walk import Code, Stop, finish_system_call, walk
from rewritelab.isa.effects import Instruction

_GUESS_ALLOWANCES = (0, 4, 16)
"""A certain chain is preferred; a doubtful one is better than none."""
_STEPS = 150
_FIRST = Slot(Stack(-8), 8)
"""Stands for the return address that starts the chain, wherever that really is."""


class Call(NamedTuple):
    name: str
    arguments: tuple[int, ...]
    result: int | None
    """What the call will return; None if it will not."""


class Gadget(NamedTuple):
    purpose: str
    instructions: tuple[Instruction, ...]


@dataclass(frozen=True)
class Chain:
    entry: int
    """Goes in place of a return address."""
    stack: bytes
    """Goes where the stack pointer is after that return."""
    scratch: bytes
    gadgets: tuple[Gadget, ...]


class _Link(NamedTuple):
    stop: Stop
    gadgets: tuple[Gadget, ...]


@lru_cache(maxsize=4)  # each trial of a cell asks the same question
def find_chain(code: Code, calls: tuple[Call, ...], scratch: range) -> Chain:
    """`scratch` is memory that the attacker can fill, for gadgets that need a frame."""
    for guesses in _GUESS_ALLOWANCES:
        search = _Search(code, scratch, guesses)
        if link := search.chain(calls):
            return _assemble(link, scratch)
    raise AttackBroken(f"found no gadgets for {', '.join(call.name for call in calls)}")


class _Search:
    def __init__(self, code: Code, scratch: range, guesses: int) -> None:
        self._code, self._guesses = code, guesses
        self._blank = Machine({code.isa.stack_pointer: Stack(0)}, scratch)
        self._loaders = self._find_loaders()
        self._callers = self._find_callers()

    def chain(self, calls: Sequence[Call]) -> _Link | None:
        link = _Link(Stop(self._blank, _FIRST), ())
        for call in calls:
            extended = next(self._extensions(link, call), None)
            if extended is None:
                return None
            link = extended
        return link

    def _walk(self, machine: Machine, start: int) -> Iterator[Stop]:
        return walk(self._code, machine, start, guesses=self._guesses, steps=_STEPS)

    def _survey(self, machine: Machine) -> list[tuple[int, Stop]]:
        """Where each address leads, the most certain and then the shortest first."""
        found = [(at, stop) for at in self._code.addresses() for stop in self._walk(machine, at)]
        return sorted(found, key=lambda f: (f[1].machine.guesses, len(f[1].machine.trace)))

    def _find_loaders(self) -> dict[frozenset[str], int]:
        """The best gadget for each set of registers that one can load from the stack."""
        loaders: dict[frozenset[str], int] = {}
        for address, stop in self._survey(self._blank):
            loaded = frozenset(
                name
                for name, value in stop.machine.registers.items()
                if isinstance(value, Slot) and value.address != (stop.target or _FIRST).address
            )
            if stop.target and loaded and not any(loaded <= known for known in loaders):
                loaders[loaded] = address
        return loaders

    def _find_callers(self) -> list[tuple[int, Stop]]:
        """Gadgets that reach a system call, given all that any loader can load."""
        machine = self._blank.fork()
        for n, name in enumerate(sorted(frozenset().union(*self._loaders))):
            machine.registers[name] = Slot(Stack(-8 * (n + 2)), 8)
        return [(address, stop) for address, stop in self._survey(machine) if stop.target is None]

    def _extensions(self, link: _Link, call: Call) -> Iterator[_Link]:
        callers = [address for address, stop in self._callers if self._set_up(stop.machine, call)]
        starts = [link]
        for registers, address in self._loaders.items():
            purpose = f"load {', '.join(sorted(registers))}"
            starts += [
                _joined(link, stop, purpose) for stop in self._enter(link, address) if stop.target
            ]
        for caller in dict.fromkeys(callers):
            for start in starts:
                for stop in self._enter(start, caller):
                    for end in self._complete(stop, call):
                        yield _joined(start, end, f"call {call.name}")

    def _enter(self, link: _Link, address: int) -> Iterator[Stop]:
        machine = link.stop.machine.fork()
        try:
            machine.require(link.stop.target, address)
        except Fault:
            return
        yield from self._walk(machine, address)

    def _set_up(self, machine: Machine, call: Call) -> Machine | None:
        """A copy of `machine` in which the system call at hand is `call`, if there can be one."""
        isa, machine = self._code.isa, machine.fork()
        registers = (isa.syscall_number_register, *isa.syscall_argument_registers)
        wanted = (isa.syscall_numbers[call.name], *call.arguments)
        try:
            for register, value in zip(registers, wanted, strict=False):
                machine.require(machine.evaluate(register), value)
        except Fault:
            return None
        return machine

    def _complete(self, stop: Stop, call: Call) -> Iterator[Stop]:
        machine = None if stop.target else self._set_up(stop.machine, call)
        if machine is None:
            return
        if call.result is None:
            yield Stop(machine, None)
        else:
            onward = finish_system_call(self._code, machine, call.result)
            yield from (end for end in self._walk(machine, onward) if end.target)


def _joined(link: _Link, stop: Stop, purpose: str) -> _Link:
    instructions = stop.machine.trace[len(link.stop.machine.trace) :]
    return _Link(stop, (*link.gadgets, Gadget(purpose, tuple(instructions))))


def _assemble(link: _Link, scratch: range) -> Chain:
    payload = link.stop.machine.payload
    depth = max(address.offset + 1 for address in payload if isinstance(address, Stack))
    return Chain(
        link.gadgets[0].instructions[0].address,
        bytes(payload.get(Stack(offset), 0) for offset in range(depth)),
        bytes(payload.get(address, 0) for address in scratch),
        link.gadgets,
    )
