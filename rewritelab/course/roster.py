"""Reads a class's roster as spreadsheets save it, and writes the grades for them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from charset_normalizer import from_bytes

from rewritelab.course.assignment import check_id, normal_id
from rewritelab.course.folder import RECORD, read_assignment, read_small
from rewritelab.course.grading import Grade
from rewritelab.isa.errors import BadInput

MOST_STUDENTS = 5000

_ID_HEADINGS = ("studentid", "id", "studentnumber", "idnumber", "username", "login", "student")
"""The likeliest first."""
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_TITLE_ROWS = 20
_RESULTS = ("lab", "isa", "verdict", "steps passed", "steps", "message", "seed", "version")


@dataclass(frozen=True)
class Roster:
    headings: list[str]
    rows: list[list[str]]
    column: int
    """Of the IDs."""

    @property
    def students(self) -> list[str]:
        return [row[self.column] for row in self.rows]


def read_roster(path: Path, id_column: str | None) -> Roster:
    decoded = from_bytes(read_small(path), cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None:
        raise BadInput(f"{path}: is not text; save the sheet as CSV")
    headings, column, lines = _table(str(decoded), path, id_column)
    rows: list[list[str]] = []
    seen: dict[str, int] = {}
    for line, row in lines:
        if any(row[len(headings) :]):
            raise BadInput(f"{path}:{line}: has more cells than there are headings")
        row = [*row, *[""] * len(headings)][: len(headings)]
        if not any(row) or row == headings:
            continue
        try:
            student = normal_id(check_id(row[column]))
        except BadInput as error:
            raise BadInput(f"{path}:{line}: {error}") from None
        if not student:
            raise BadInput(f"{path}:{line}: has no {headings[column]}; fill it in, or drop the row")
        if re.fullmatch(r"\d[.,]\d+e\+\d+", student):
            raise BadInput(f"{path}:{line}: {row[column]} was rounded; format the IDs as text")
        if (first := seen.setdefault(student, line)) != line:
            raise BadInput(f"{path}:{line}: repeats the ID {row[column]} of line {first}")
        rows.append(row)
    if not 0 < len(rows) <= MOST_STUDENTS:
        raise BadInput(f"{path}: has {len(rows):,} students; it needs 1 to {MOST_STUDENTS:,}")
    return Roster(headings, rows, column)


def _table(
    text: str, path: Path, id_column: str | None
) -> tuple[list[str], int, list[tuple[int, list[str]]]]:
    """The headings are the first row that has the IDs' own, under the separator that splits it."""
    found = []
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            lines = list(_rows(text, separator))
            for n, (_, row) in enumerate(lines[:_MOST_TITLE_ROWS]):
                if (column := _id_column(row, id_column)) is not None:
                    while not row[-1]:
                        row.pop()
                    found.append((row, column, lines[n + 1 :]))
                    break
    if not found:
        wanted = repr(id_column) if id_column else "such as 'id' or 'student id'"
        raise BadInput(f"{path}: is no CSV with a heading {wanted}; name one with --id-column")
    return max(found, key=lambda table: len(table[0]))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def _id_column(row: Sequence[str], named: str | None) -> int | None:
    def plain(heading: str) -> str:
        return re.sub(r"[\W_]", "", normal_id(heading))

    headings = [plain(cell) for cell in row]
    wanted = [plain(named)] if named else _ID_HEADINGS
    return next((headings.index(each) for each in wanted if each and each in headings), None)


def match_folders(students: Sequence[str], home: Path) -> tuple[list[Path | None], list[Path]]:
    """Each student's folder, by its name or else by its record; and those that are nobody's."""
    try:
        folders = sorted(path for path in home.iterdir() if path.is_dir())
    except OSError as error:
        raise BadInput(f"{home}: cannot be listed: {error.strerror}") from None
    named: dict[str, list[Path]] = {normal_id(student): [] for student in students}
    recorded: dict[str, list[Path]] = {}
    for folder in folders:
        if normal_id(folder.name) in named:
            named[normal_id(folder.name)].append(folder)
        else:
            with suppress(BadInput):
                owner = read_assignment(_lab_in(folder)).student
                recorded.setdefault(normal_id(owner), []).append(folder)
    chosen: list[Path | None] = []
    for student, found in named.items():
        own = found or recorded.get(student, [])
        if len(own) > 1:
            raise BadInput(f"{own[0]} and {own[1]} are both of {student}; move one away")
        chosen.append(next(iter(own), None))
    unclaimed = [folder for folder in folders if folder not in chosen]
    return [folder and _lab_in(folder) for folder in chosen], unclaimed


def _lab_in(folder: Path) -> Path:
    """An unpacked archive has the lab one level down."""
    with suppress(OSError):
        if not (folder / RECORD).exists() and len(inner := list(folder.glob(f"*/{RECORD}"))) == 1:
            return inner[0].parent
    return folder


def grades_csv(roster: Roster, grades: Sequence[Grade], seed: int) -> str:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_inert, [*roster.headings, *_RESULTS]))
    for row, grade in zip(roster.rows, grades, strict=True):
        counts = (sum(mark.passed for mark in grade.steps), len(grade.steps))
        results = (grade.lab, grade.isa, grade.verdict, *counts, grade.message, seed)
        writer.writerow(map(_inert, [*row, *results, version("rewritelab")]))
    return out.getvalue()


def _inert(value: object) -> str:
    """A spreadsheet would take a cell that starts like a formula for one."""
    text = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], "" if value is None else str(value))
    return f"'{text}" if normal_id(text).startswith(("=", "+", "-", "@")) else text
