"""Checks one student's folder, or a whole class's."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from rewritelab.course.assignment import Assignment, normal_id
from rewritelab.course.attempts import Bench
from rewritelab.course.folder import read_answers, read_assignment, read_small
from rewritelab.course.marking import Marker
from rewritelab.course.model import Mark, Task, steps_of
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.oracles.attack_stage import derive_seed
from rewritelab.rewriters.cache import rewriter_digest
from rewritelab.workers import Lost, run_isolated

SEEDS = 3
RUN_SECONDS = 10.0

_TASK_SECONDS = 600


@dataclass(frozen=True)
class Settings:
    seed: int
    seconds: float = RUN_SECONDS
    """For each run of a student's code."""
    step: int | None = None
    lab: int | None = None
    """The one that a folder must hold."""


@dataclass(frozen=True)
class Grade:
    verdict: Literal["passed", "failed", "missing", "invalid", "error"]
    """`error` is the lab's own failure, and says nothing about the student."""
    folder: Path | None = None
    student: str | None = None
    lab: int | None = None
    isa: str | None = None
    seeds: tuple[int, ...] = ()
    steps: tuple[Mark, ...] = ()
    message: str | None = None
    replay: str | None = None

    def as_json(self) -> dict[str, object]:
        folder = self.folder and str(self.folder)
        return {**asdict(self), "folder": folder, "version": version("rewritelab")}


def open_folder(folder: Path, student: str | None, seconds: float | None) -> Bench:
    """`student` outranks the folder's own record, which is copied along with any answer."""
    assignment = read_assignment(folder)
    if student is not None:
        assignment = replace(assignment, student=student)
    read_small(folder / assignment.lab.code_file)
    return Bench(assignment, folder, read_answers(folder), seconds)


def grade(folder: Path, student: str | None, settings: Settings, jobs: int) -> Grade:
    bench = open_folder(folder, student, settings.seconds)
    assignment = bench.assignment
    lab = assignment.lab
    if settings.lab not in (None, lab.number):
        raise BadInput(f"{folder}: holds lab {lab.number}, and not lab {settings.lab}")
    tasks = _tasks(assignment, settings.step)
    who = normal_id(assignment.student)
    seeds = tuple(derive_seed(settings.seed, who, lab.number, n) >> 8 for n in range(SEEDS))
    # Once, and not in each task's process.
    assert assignment.facts and assignment.program and rewriter_digest()
    assignment.isa.disassembler()

    marks = sorted(_mark_all(Marker(bench, seeds), tasks, jobs), key=lambda mark: mark.step)
    failed = next((mark for mark in marks if not mark.passed), None)
    message = f"step {failed.step}: {failed.message}" if failed else None
    if message and (recorded := read_assignment(folder).student) and normal_id(recorded) != who:
        message = f"the folder was started for {recorded}; {message}"
    words = ["rewritelab", "course", "check", str(folder), "--seed", str(settings.seed)]
    words += ["--student", student] if student is not None else []
    words += ["--step", str(settings.step)] if settings.step else []
    words += ["--timeout", f"{settings.seconds:g}"] if settings.seconds != RUN_SECONDS else []
    about = (folder, assignment.student or None, lab.number, assignment.isa.name, seeds)
    return Grade("failed" if failed else "passed", *about, (*marks,), message, shlex.join(words))


def _tasks(assignment: Assignment, step: int | None) -> list[Task]:
    lab = assignment.lab
    if step is None:
        return list(lab.tasks)
    if step > len(lab.steps):
        raise BadInput(f"lab {lab.number} has no step {step}; choose from 1 to {len(lab.steps)}")
    return [task for task in lab.tasks if lab.steps[step - 1] in steps_of(task)]


def _mark_all(marker: Marker, tasks: Sequence[Task], jobs: int) -> list[Mark]:
    seconds = _TASK_SECONDS + 20 * (marker.bench.seconds or 0)
    marks = []
    work = partial(_guarded, marker.marks)
    with closing(run_isolated(work, tasks[::-1], processes=jobs, seconds=seconds)) as runs:
        for _, answer in runs:
            if isinstance(answer, Lost):
                raise LabError(f"the checker failed: {answer.reason}")
            marks += answer
    return marks


def _guarded(work: Callable[[Task], list[Mark]], task: Task) -> list[Mark] | Lost:
    try:
        return work(task)
    except LabError as error:
        return Lost(str(error))


def grade_class(
    submissions: Sequence[tuple[str, Path | None]],
    settings: Settings,
    jobs: int,
    seconds: float,
    finished: Callable[[], object],
) -> list[Grade]:
    """Each student's ID and folder gets a process, and `seconds` in all."""

    def work(submission: tuple[str, Path | None]) -> Grade:
        student, folder = submission
        if folder is None:
            return Grade("missing", student=student, message="no folder has this ID")
        try:
            return grade(folder, student, settings, 1)
        except BadInput as error:
            return Grade("invalid", folder, student, message=str(error))
        except LabError as error:
            return Grade("error", folder, student, message=str(error))

    grades = {}
    with closing(run_isolated(work, submissions, processes=jobs, seconds=seconds)) as runs:
        for n, answer in runs:
            student, folder = submissions[n]
            if isinstance(answer, Lost):
                answer = Grade("error", folder, student, message=f"no grade: {answer.reason}")
            grades[n] = answer
            finished()
    return [grades[n] for n in range(len(submissions))]
