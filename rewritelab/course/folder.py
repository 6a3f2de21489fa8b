"""A student's folder: writing a new one, and reading it back."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from rewritelab.course.assignment import Assignment, check_id, normal_id
from rewritelab.course.facts import QUESTIONS
from rewritelab.course.labs import find_lab
from rewritelab.course.model import Facts, Prediction
from rewritelab.isa import find_isa
from rewritelab.isa.errors import BadInput, naming
from rewritelab.isa.files import read_file, write_file
from rewritelab.suites.toml_lines import parse_toml

FORMAT = 1
RECORD, ANSWERS = "lab.json", "answers.toml"
STUDENTS_FILES = (RECORD, ANSWERS, "solution.py", "plugin.c")
MOST_BYTES = 1 << 20
"""Of each file that the checker reads."""

_HERE = Path(__file__).parent


def check_room(assignment: Assignment, folder: Path) -> None:
    """Refuses a folder in which the lab would mix with other work."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise BadInput(f"{folder}: is not a folder; choose another name")
    if (folder / RECORD).exists():
        there = read_assignment(folder)
        if _identity(there) != _identity(assignment):
            whose = f" of {there.student}" if there.student else ""
            raise BadInput(
                f"{folder}: holds lab {there.lab.number} on {there.isa}{whose}; "
                "choose another folder"
            )
        return
    own = (ANSWERS, "README.md", "victim", assignment.lab.code_file, *assignment.variant.files)
    for name in own:
        if os.path.lexists(folder / name):
            raise BadInput(f"{folder / name}: is in the way; choose a new folder")


def write_folder(assignment: Assignment, folder: Path) -> list[str]:
    """Writes the files that are missing, and gives their names."""
    files = dict(_files(assignment))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{folder}: cannot be made: {error.strerror}") from None
    missing = [name for name in files if not os.path.lexists(folder / name)]
    for name in missing:
        write_file(folder / name, files[name], executable=name == "victim")
    return missing


def _identity(assignment: Assignment) -> tuple[int, str, str]:
    return assignment.lab.number, assignment.isa.name, normal_id(assignment.student)


def _files(assignment: Assignment) -> Iterator[tuple[str, bytes]]:
    """The record comes first, so that a start that was cut short can be repeated."""
    lab = assignment.lab
    record = {
        "format": FORMAT,
        "lab": lab.number,
        "isa": assignment.isa.name,
        "student": assignment.student,
        "version": version("rewritelab"),
    }
    yield RECORD, json.dumps(record, indent=2).encode() + b"\n"
    yield "README.md", (_HERE / f"handouts/lab{lab.number}.md").read_bytes()
    starter = _HERE / "starters" / f"lab{lab.number}{Path(lab.code_file).suffix}"
    yield lab.code_file, starter.read_bytes()
    yield ANSWERS, "\n".join(_blank_answers(assignment)).encode()
    yield "victim", assignment.program.read_bytes()
    yield from ((name, text.encode()) for name, text in assignment.variant.files.items())
    yield from ((name, b"") for name in assignment.victim.files)


def _blank_answers(assignment: Assignment) -> Iterator[str]:
    lab = assignment.lab
    yield '# Replace each "" by your answer. Write numbers as 1234 or 0x4d2.\n'
    for key in lab.given:
        yield f"# Given. {QUESTIONS[key].text}\n{key} = {assignment.facts[key][0]:#x}\n"
    for step in lab.steps:
        lead = f"# Step {lab.number_of(step)}."
        if isinstance(step, Facts):
            yield from (f'{lead} {QUESTIONS[key].text}\n{key} = ""\n' for key in step.keys)
        elif isinstance(step, Prediction):
            yield f'{lead} Under {step.defense}: "succeeded" or "blocked".\n{step.key} = ""\n'


def read_assignment(folder: Path) -> Assignment:
    path = folder / RECORD
    if not os.path.lexists(path):
        raise BadInput(f"{folder}: has no {RECORD}; name a folder that `course start` wrote")
    try:
        record = json.loads(read_small(path))
        number, isa, student = record["lab"], record["isa"], record["student"]
        if record["format"] > FORMAT:
            raise BadInput(f"{path}: was written by a newer rewritelab; upgrade this one")
        if (type(number), type(isa), type(student)) != (int, str, str):
            raise TypeError
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BadInput(f"{path}: is damaged; copy it from a new `course start`") from None
    with naming(path):
        return Assignment(find_lab(number), find_isa(isa), check_id(student))


def read_answers(folder: Path) -> dict[str, object]:
    """Those that are given. Text is in lower case, and a number in quotes is a number."""
    path = folder / ANSWERS
    answers: dict[str, object] = {}
    for key, value in parse_toml(read_small(path), path)[0].items():
        if isinstance(value, str):
            value = value.strip().lower()
            with suppress(ValueError):
                value = int(value, 0)
        if value != "":
            answers[key] = value
    return answers


def read_small(path: Path) -> bytes:
    if os.path.isfile(path) and path.stat().st_size > MOST_BYTES:
        raise BadInput(f"{path}: is larger than the limit of {MOST_BYTES >> 20} MiB")
    return read_file(path)
