"""The questions of answers.toml, and their true answers, measured on the student's own victim."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rewritelab.attacks.symbolic import Machine, Stack
from rewritelab.attacks.walk import Code, execute, jump_of
from rewritelab.course.model import Facts
from rewritelab.emu.engine import find_engine
from rewritelab.emu.snapshot import Snapshots
from rewritelab.isa.effects import SystemCall
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import LabError
from rewritelab.oracles.attack import LIMITS
from rewritelab.oracles.attack_stage import Stage
from rewritelab.rewriters import rewrite

if TYPE_CHECKING:
    from rewritelab.course.assignment import Assignment

_WORD = 8
_LARGEST_FRAME = 256
"""Above the buffer."""


class _Survey:
    def __init__(self, assignment: "Assignment", program: Path) -> None:
        self.assignment = assignment
        self.isa = assignment.isa
        self._elf = read_elf(program)

    def span(self, function: str) -> range:
        symbol = min(each for each in self._elf.symbols if each.name == function)
        return range(symbol.address, symbol.address + symbol.size)

    @cached_property
    def _overflowed(self) -> Snapshots:
        assignment = self.assignment
        assert assignment.lab.toy.overflow
        with (
            Stage(find_engine("unicorn"), LIMITS) as stage,
            stage.run(self._elf.path, 1, snapshots=True) as run,
        ):
            assignment.lab.toy.overflow(run.channel, assignment.variant.size + _LARGEST_FRAME)
            snapshots = run.finish().snapshots
        assert snapshots
        return snapshots

    @cached_property
    def base(self) -> int:
        mappings = self._overflowed.stack.mappings
        return min(m.start for m in mappings if m.origin.module == str(self._elf.path.resolve()))

    @cached_property
    def return_slot(self) -> tuple[int, int]:
        """Its offset, and its value in the file's terms. Those below it are stale copies."""
        frame = self._overflowed.inputs[-1].before
        caller = self.span(self.assignment.lab.toy.caller)
        words = (
            (at, int.from_bytes(frame[at : at + _WORD], "little") - self.base)
            for at in range(0, len(frame), _WORD)
        )
        return max(word for word in words if word[1] in caller)

    def gadget(self, function: str) -> object:
        """The target of its first conditional branch, which is the operator's check."""
        code, address = Code(self._elf, 0), self.span(function).start
        while decoded := code.at(address):
            if (jump := jump_of(decoded[1])) and jump.condition != 1:
                return execute(Machine({}, range(0)), *decoded)[0]
            address = decoded[0].end
        raise LabError(f"the course's victim has no check in {function}")

    @property
    def frame_pointer_distance(self) -> int:
        buffer, frame, _ = self._overflowed.inputs[-1]
        return int.from_bytes(frame[self.return_slot[0] - _WORD :][:_WORD], "little") - buffer

    @property
    def canary_offset(self) -> int:
        """It lies just below the return address that counts."""
        with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
            rewrite(self._elf.path, "canary", guarded := Path(folder, self._elf.path.name))
            return _Survey(self.assignment, guarded).return_slot[0] - _WORD

    def call_number(self, function: str) -> int:
        """Of the first system call that it reaches."""
        code = Code(self._elf, 0)
        machine = Machine({self.isa.stack_pointer: Stack(0)}, range(0), reach=0)
        address: Any = self.span(function).start
        while decoded := code.at(address):
            if any(isinstance(effect, SystemCall) for effect in decoded[1]):
                break
            [address] = execute(machine, *decoded)
        number = machine.registers[self.isa.syscall_number_register]
        assert isinstance(number, int)
        return number


class Question(NamedTuple):
    text: str
    answers: Callable[[_Survey], list[Any]]


def _gadget(function: str) -> Question:
    text = f"The address in the file at which {function} goes on if an operator is present."
    return Question(text, lambda survey: [survey.gadget(function)])


def _where_calls_leave_it(survey: _Survey) -> list[Any]:
    register = survey.isa.link_register
    return [register, "lr"] if register else ["stack"]


QUESTIONS = {
    "buffer_size": Question(
        "The size of the draft, in bytes.", lambda survey: [survey.assignment.variant.size]
    ),
    "return_address_in": Question(
        'Where a call leaves its return address: "stack", or a register\'s name in quotes.',
        _where_calls_leave_it,
    ),
    "return_site": Question(
        "The address in the file to which the buffer's function returns.",
        lambda survey: [survey.return_slot[1]],
    ),
    "return_offset": Question(
        "How many bytes above the buffer's start its function keeps its return address.",
        lambda survey: [survey.return_slot[0]],
    ),
    "frame_pointer_distance": Question(
        "How many bytes above the buffer's start the saved frame pointer points.",
        lambda survey: [survey.frame_pointer_distance],
    ),
    "canary_offset": Question(
        "Under canary: how many bytes above the buffer's start the canary lies.",
        lambda survey: [survey.canary_offset],
    ),
    "base": Question(
        "Where the file is loaded, unless a defense moves it.", lambda survey: [survey.base]
    ),
    "pack_gadget": _gadget("pack"),
    "post_gadget": _gadget("post"),
    "hand_over_gadget": _gadget("hand_over"),
    "pointer_account": Question(
        "The number of the account that is really the pointer to the printing function.",
        lambda survey: [survey.assignment.variant.size],
    ),
    "chmod_address": Question(
        "The address in the file of the function chmod.",
        lambda survey: [survey.span("chmod").start],
    ),
    "chmod_number": Question(
        "The number of the system call that chmod makes.",
        lambda survey: [survey.call_number("chmod")],
    ),
}


def measure(assignment: "Assignment") -> dict[str, list[Any]]:
    lab, survey = assignment.lab, _Survey(assignment, assignment.program)
    asked = (key for task in lab.tasks if isinstance(task, Facts) for key in task.keys)
    return {key: QUESTIONS[key].answers(survey) for key in (*lab.given, *asked)}
