"""What a lab is made of, and what checking a step gives."""

from dataclasses import dataclass
from typing import TypeAlias

from rewritelab.attacks.model import Attack, Goal
from rewritelab.course.toys import Toy


@dataclass(frozen=True)
class Facts:
    """answers.toml must say the truth about this student's victim."""

    title: str
    keys: tuple[str, ...]
    hint: str


@dataclass(frozen=True)
class Prediction:
    """answers.toml must say how an exploit fares against a stronger defense."""

    key: str
    defense: str
    hint: str

    @property
    def title(self) -> str:
        return f"Predict the outcome under {self.defense}"


@dataclass(frozen=True)
class Exploit:
    """A function of solution.py must reach the goal with every seed."""

    title: str
    function: str
    defense: str
    hint: str
    predictions: tuple[Prediction, ...] = ()
    """The steps that follow it. This one is their control."""


@dataclass(frozen=True)
class Guard:
    """plugin.c must stop these attacks."""

    title: str
    attacks: tuple[Attack, ...]
    hint: str


@dataclass(frozen=True)
class Equivalence:
    """plugin.c must leave a program's behavior as it is."""

    title: str
    of_victim: bool
    """Else of a real program."""
    hint: str


Task: TypeAlias = Facts | Exploit | Guard | Equivalence
"""One step that can be checked alone, with those that depend on it."""
Step: TypeAlias = Task | Prediction


@dataclass(frozen=True)
class Lab:
    number: int
    title: str
    toy: Toy
    tasks: tuple[Task, ...]
    goal: Goal = Goal.HAND_OVER
    given: tuple[str, ...] = ()
    """Facts that answers.toml starts out with."""
    budget: int = 0
    """The probes that one run may spend."""

    @property
    def steps(self) -> list[Step]:
        return [step for task in self.tasks for step in steps_of(task)]

    @property
    def code_file(self) -> str:
        return "plugin.c" if any(isinstance(t, Guard) for t in self.tasks) else "solution.py"

    def number_of(self, step: Step) -> int:
        return self.steps.index(step) + 1


def steps_of(task: Task) -> tuple[Step, ...]:
    return (task, *task.predictions) if isinstance(task, Exploit) else (task,)


@dataclass(frozen=True)
class Mark:
    step: int
    title: str
    passed: bool
    message: str
    hint: str | None = None
    printed: str = ""
