"""Finds gadgets by their effect, and joins them into a chain of system calls.

Compilers leave few gadgets that load an argument register, and on the RISC ISAs none. So each call
takes up to two: a *loader*, such as an epilogue that restores saved registers, and a *caller*,
which moves those into place and reaches a system call. The walk then goes on through the rest of
the caller's function, to the return that starts the next call. A caller that starts just after a
read or write in a loop needs a third gadget, which leaves a count for it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from rewritelab.attacks.flow import Starts, explore
from rewritelab.attacks.model import AttackBroken
from rewritelab.attacks.symbolic import Fault, Machine, Slot, Stack
from rewritelab.attacks.walk import Code, Stop, finish_system_call, walk
from rewritelab.isa.effects import Instruction

_GUESS_ALLOWANCES = (0, 4, 16)
"""A certain chain is preferred; a doubtful one is better than none."""
_STEPS = 200
_STEPS_PER_GUESS = 10
_LARGEST_COUNT = 256
_MOST_COUNTERS = 3
_ELSEWHERE = -1 << 20
_FIRST = Slot(Stack(_ELSEWHERE), 8)
"""Stands for the return address that starts the chain, wherever that really is."""


class NoLoaders(AttackBroken):
    """The code has epilogues, but none that loads registers returns to an address on the stack."""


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
    frame: bytes = b""
    """Goes just below `stack`, for the hijacked function to restore registers from."""


class _Link(NamedTuple):
    stop: Stop
    gadgets: tuple[Gadget, ...]


@lru_cache(maxsize=4)  # each trial of a cell asks the same question
def find_chain(
    code: Code,
    calls: tuple[Call, ...],
    scratch: range,
    starts: Starts | None = None,
    restored: tuple[tuple[str, int], ...] = (),
    secrets: tuple[tuple[int, int], ...] = (),
    filler: int = 0,
) -> Chain:
    """`scratch` is memory that the attacker can fill, for gadgets that need a frame.

    Gadgets begin at `starts`, or anywhere. `restored` names the registers that the hijacked
    function loads as it returns, each with its place relative to the final stack pointer.
    `secrets` are addresses with the words that they hold, for the checks that gadgets pass.
    `filler` goes in each word that is left open, for a check whose value comes from out of sight.
    """
    if starts is None:
        starts = explore(code, code.addresses()).starts(lambda _: True)
    first = Machine({code.isa.stack_pointer: Stack(0)}, scratch, secrets=dict(secrets))
    first.registers |= {name: Slot(Stack(offset), 8) for name, offset in restored}
    for guesses in _GUESS_ALLOWANCES:
        search = _Search(code, starts, first, guesses)
        if link := search.chain(calls):
            return _assemble(link, scratch, filler)
    failure = NoLoaders if starts.loaders and not search.has_loaders else AttackBroken
    raise failure(f"found no gadgets for {', '.join(call.name for call in calls)}")


class _Search:
    def __init__(self, code: Code, starts: Starts, first: Machine, guesses: int) -> None:
        self._code, self._starts, self._first, self._guesses = code, starts, first, guesses
        self._result = code.isa.syscall_result_register
        self._loaders = self._find_loaders()
        self.has_loaders = bool(self._loaders)
        self._loaded = first.fork()  # with all that any gadget can give
        for n, name in enumerate(sorted(frozenset().union(*self._loaders))):
            self._loaded.registers[name] = Slot(Stack(_ELSEWHERE - 8 * (n + 1)), 8)
        self._counted = self._loaded.fork()
        self._counted.registers[self._result] = 1
        self._system_calls: dict[tuple[int, bool], list[Machine]] = {}

    def chain(self, calls: Sequence[Call]) -> _Link | None:
        if not self._loaders and any(call.arguments for call in calls):
            return None
        link = _Link(Stop(self._first, _FIRST), ())
        for call in calls:
            extended = next(self._extensions(link, call), None)
            if extended is None:
                return None
            link = extended
        return link

    def _walk(self, machine: Machine, start: int) -> Iterator[Stop]:
        steps = _STEPS + _STEPS_PER_GUESS * self._guesses
        return walk(self._code, machine, start, guesses=self._guesses, steps=steps)

    def _returns(self, machine: Machine) -> list[tuple[int, Stop]]:
        """Gadgets that go on to another, the most certain and then the shortest first."""
        found = [
            (at, s) for at in self._starts.loaders for s in self._walk(machine, at) if s.target
        ]
        return sorted(found, key=lambda f: (f[1].machine.guesses, len(f[1].machine.trace)))

    def _find_loaders(self) -> dict[frozenset[str], int]:
        """The best gadget for each set of registers that one can load from the stack."""
        loaders: dict[frozenset[str], int] = {}
        blank = Machine({self._code.isa.stack_pointer: Stack(0)}, self._first.scratch)
        blank.secrets = self._first.secrets
        for address, stop in self._returns(blank):
            loaded = frozenset(stop.loaded())
            if loaded and not any(loaded <= known for known in loaders):
                loaders[loaded] = address
        return loaders

    @cached_property
    def _counters(self) -> list[int]:
        """Gadgets after which it seems that a read or write has just done a few bytes."""
        found = (at for at, stop in self._returns(self._loaded) if self._count(stop.machine))
        return list(dict.fromkeys(found))[:_MOST_COUNTERS]

    def _count(self, machine: Machine) -> int | None:
        with suppress(Fault):
            machine.require(machine.evaluate(self._result), 1)
        count = machine.evaluate(self._result)
        return count if isinstance(count, int) and 0 < count < _LARGEST_COUNT else None

    def _callers(self, call: Call, *, counted: bool) -> Iterator[int]:
        """Gadgets that could make `call`, if they were given all that there is to give."""
        for address in self._starts.callers:
            key = (address, counted)
            if key not in self._system_calls:
                stops = self._walk(self._counted if counted else self._loaded, address)
                self._system_calls[key] = [stop.machine for stop in stops if stop.target is None]
            if any(self._set_up(machine, call) for machine in self._system_calls[key]):
                yield address

    def _extensions(self, link: _Link, call: Call) -> Iterator[_Link]:
        starts = [link, *self._load(link)]
        yield from self._call(starts, self._callers(call, counted=False), call)
        counted = [longer for start in starts for longer in self._leave_count(start)]
        reloaded = [longer for start in counted[:1] for longer in self._load(start)]
        if counted:
            yield from self._call(counted + reloaded, self._callers(call, counted=True), call)

    def _call(self, starts: Sequence[_Link], callers: Iterator[int], call: Call) -> Iterator[_Link]:
        for caller in callers:
            for start in starts:
                for stop in self._enter(start, caller):
                    for end in self._complete(stop, call):
                        yield _joined(start, end, f"call {call.name}")

    def _load(self, link: _Link) -> Iterator[_Link]:
        for registers, address in self._loaders.items():
            for stop in self._enter(link, address):
                if stop.target:
                    yield _joined(link, stop, f"load {', '.join(sorted(registers))}")

    def _leave_count(self, link: _Link) -> Iterator[_Link]:
        for address in self._counters:
            for stop in self._enter(link, address):
                if stop.target and (count := self._count(stop.machine)):
                    yield _joined(link, stop, f"leave a count of {count} in {self._result}")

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


def _assemble(link: _Link, scratch: range, filler: int) -> Chain:
    link.stop.machine.settle()
    payload = link.stop.machine.payload
    offsets = [a.offset for a in payload if isinstance(a, Stack) and a.offset > _ELSEWHERE + 8]

    fill = filler.to_bytes(8, "little")

    def on_stack(span: range) -> bytes:
        return bytes(payload.get(Stack(offset), fill[offset % 8]) for offset in span)

    return Chain(
        link.gadgets[0].instructions[0].address,
        on_stack(range(max(offsets, default=-1) + 1)),
        bytes(payload.get(address, fill[address % 8]) for address in scratch),
        link.gadgets,
        on_stack(range(min(offsets, default=0), 0)),
    )
