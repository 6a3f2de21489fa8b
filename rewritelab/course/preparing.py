"""The slow first builds of a lab, which `course start` does so that no check has to."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rewritelab.cell_judge import defender
from rewritelab.course.assignment import FLAGS, Assignment
from rewritelab.course.model import Exploit, Prediction
from rewritelab.rewriters import parse_defense


def chores(assignment: Assignment) -> list[Callable[[], object]]:
    steps = assignment.lab.steps
    defenses = dict.fromkeys(
        each.defense for each in steps if isinstance(each, Exploit | Prediction)
    )
    return [
        lambda: assignment.program,
        lambda: assignment.facts,
        *(partial(_defend, assignment, defense) for defense in defenses or ["syscall-hook"]),
    ]


def _defend(assignment: Assignment, defense: str) -> None:
    write = defender(parse_defense(defense), assignment.victim, assignment.isa, FLAGS)
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        write(assignment.program, Path(folder, assignment.victim.name))
