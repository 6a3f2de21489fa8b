"""Follows code from an address until it makes a system call or jumps where the attacker says.

Direct jumps and calls are followed, so a function that a rewriter has cut into pieces reads like
any other. What cannot be worked out, such as a defense's check, is passed on both sides and
counted as a guess: whether the check holds is for the run to show.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock

from rewritelab.attacks.anatomy import has_hook, runtime_of
from rewritelab.attacks.symbolic import Fault, Machine, Slot
from rewritelab.isa.description import Isa
from rewritelab.isa.effects import (
    Assign,
    Effect,
    Instruction,
    Jump,
    Store,
    SystemCall,
    Trap,
    Unmodeled,
    is_register,
    semantics,
)
from rewritelab.isa.elf import ElfFile

LONGEST_INSTRUCTION = 16
_MOST_IN_DETOUR = 4
_MOST_REMEMBERED = 1 << 14


@cache
def _decoder(isa: Isa) -> Callable[[bytes, int], tuple[Instruction, list[Effect]] | None]:
    """Cell after cell reads much the same code. Nobody may change the effects that it gets."""
    disassembler, effects, lock = isa.disassembler(), semantics(isa), Lock()

    @lru_cache(maxsize=_MOST_REMEMBERED)
    def decode(window: bytes, address: int) -> tuple[Instruction, list[Effect]] | None:
        with lock:  # Capstone's handle is for one thread at a time
            found = [Instruction(*each) for each in disassembler.disasm_lite(window, address, 1)]
        return (found[0], effects(found[0])) if found else None

    return decode


class Code:
    """A file's executable segments, as loaded at `base`."""

    def __init__(self, elf: ElfFile, base: int) -> None:
        self.isa = elf.isa
        runtime = runtime_of(elf)
        self.runtime = range(base + runtime.start, base + runtime.stop)
        self._pieces = [(base + s.address, elf.contents(s)) for s in elf.segments if s.executable]
        ends = [start + len(data) for start, data in self._pieces]
        self.text = range(min(self._pieces, default=(0,))[0], max(ends, default=0) + 1)
        """Return addresses lie in here, even where the calls have moved."""
        self._is_hooked = has_hook(elf)
        self._identity = (self.isa.name, *self._pieces)
        self._decoder = _decoder(elf.isa)
        self._decoded: dict[int, tuple[Instruction, list[Effect]] | None] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def addresses(self) -> Iterator[int]:
        """Everywhere that an instruction could start, meant or not."""
        for start, data in self._pieces:
            yield from range(start, start + len(data), self.isa.instruction_alignment)

    def at(self, address: int) -> tuple[Instruction, list[Effect]] | None:
        if address not in self._decoded:
            self._decoded[address] = self._decode(address)
        return self._decoded[address]

    def bytes_at(self, address: int, size: int) -> bytes:
        """Fewer where the code ends."""
        for start, data in self._pieces:
            if 0 <= address - start < len(data):
                return data[address - start : address - start + size]
        return b""

    def detour_from(self, address: int) -> list[Instruction]:
        """What a hook may replace from here on, up to a system call; nothing if none is near."""
        run: list[Instruction] = []
        while self._is_hooked and len(run) < _MOST_IN_DETOUR and (decoded := self.at(address)):
            run.append(decoded[0])
            if any(isinstance(effect, SystemCall) for effect in decoded[1]):
                return run
            if jump_of(decoded[1]):
                break
            address = decoded[0].end
        return []

    def decode(self, window: bytes, address: int) -> tuple[Instruction, list[Effect]] | None:
        return self._decoder(window[:LONGEST_INSTRUCTION], address) if window else None

    def _decode(self, address: int) -> tuple[Instruction, list[Effect]] | None:
        return self.decode(self.bytes_at(address, LONGEST_INSTRUCTION), address)


@dataclass(frozen=True)
class Stop:
    machine: Machine
    target: Slot | None
    """The open slot that is jumped through; None at a system call, which is yet to be made."""

    def loaded(self) -> dict[str, Slot]:
        """The registers that hold the attacker's bytes, other than the address jumped to."""
        return {
            name: value
            for name, value in self.machine.registers.items()
            if isinstance(value, Slot) and is_register(name)
            if self.target is None or value.address != self.target.address
        }


def walk(
    code: Code,
    machine: Machine,
    start: int,
    *,
    guesses: int,
    steps: int,
    until: Callable[[Machine, int], bool] | None = None,
) -> Iterator[Stop]:
    """Yields where each path stops. All paths share the `steps`; each may add `guesses`.

    A path also stops, with no target, before an address for which `until` holds.
    """
    most_guesses = machine.guesses + guesses
    paths = [(start, machine.fork())]
    while paths and steps:
        steps -= 1
        # The least doubtful first, so that a loop with an unknown end cannot use up the steps.
        paths.sort(key=lambda path: -path[1].guesses)
        address, machine = paths.pop()
        if until and until(machine, address):
            yield Stop(machine, None)
            continue
        decoded = code.at(address)
        if decoded is None:
            continue
        try:
            jump = jump_of(decoded[1])
            if jump and (equal := machine.split(jump.condition)):
                paths.append((address, equal))
            if jump and calls_runtime(code, machine, *decoded):
                if not _has_just_branched(code, machine):
                    paths.append((step_over(machine, *decoded), machine))
                continue
            onward = execute(machine, *decoded)
        except Fault:
            continue
        if machine.guesses > most_guesses:
            continue
        for n, target in enumerate(onward):
            branch = machine if n == len(onward) - 1 else machine.fork()
            if isinstance(target, int):
                paths.append((target, branch))
            else:
                yield Stop(branch, target)


def jump_of(effects: list[Effect]) -> Jump | None:
    for effect in effects:
        if isinstance(effect, Jump):
            return effect
    return None


def calls_runtime(
    code: Code, machine: Machine, instruction: Instruction, effects: list[Effect]
) -> bool:
    """Such a call keeps every register and the stack, so it can be stepped over."""
    jump = jump_of(effects)
    links = any(isinstance(e, Assign | Store) and e.value == instruction.end for e in effects)
    if jump is None or not links or not code.runtime:
        return False
    target = machine.fork().evaluate(jump.target)
    return isinstance(target, int) and target in code.runtime


def step_over(machine: Machine, call: Instruction, effects: list[Effect]) -> int:
    machine.trace.append(call)
    for effect in effects:
        if isinstance(effect, Assign) and effect.value == call.end:
            machine.registers[effect.register] = None
    return call.end


def _has_just_branched(code: Code, machine: Machine) -> bool:
    """A call into the runtime right after a test reports a failed check, and does not return."""
    recent = filter(None, (code.at(instruction.address) for instruction in machine.trace[-2:]))
    return any((jump := jump_of(effects)) and jump.condition != 1 for _, effects in recent)


def finish_system_call(code: Code, machine: Machine, result: int) -> int:
    """Completes the system call at which `machine` stopped, and says where it goes on."""
    instruction = machine.trace[-1]
    decoded = code.at(instruction.address)
    assert decoded
    for effect in decoded[1]:
        if isinstance(effect, Assign):
            machine.registers[effect.register] = machine.evaluate(effect.value)
    machine.registers[code.isa.syscall_result_register] = result
    return instruction.end


def execute(
    machine: Machine, instruction: Instruction, effects: list[Effect]
) -> list[int | Slot | None]:
    """Where control may go next, with None for a system call."""
    machine.trace.append(instruction)
    onward: list[int | Slot | None] = [instruction.end]
    for effect in effects:
        if isinstance(effect, Assign):
            machine.registers[effect.register] = machine.evaluate(effect.value)
        elif isinstance(effect, Store):
            machine.store(effect.address, machine.evaluate(effect.value), effect.size)
        elif isinstance(effect, Jump):
            target, taken = machine.evaluate(effect.target), machine.decide(effect.condition)
            there: list[int | Slot | None] = [target] if isinstance(target, int | Slot) else []
            if not isinstance(taken, int):
                machine.guesses += 1
                onward = there + onward
            elif taken:
                onward = there
        elif isinstance(effect, Unmodeled):
            machine.guesses += 1
        elif isinstance(effect, SystemCall):
            return [None]
        elif isinstance(effect, Trap):
            raise Fault
    return onward
