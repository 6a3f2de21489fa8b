"""`rewritelab course check`: one student's folder, or a class's."""

import secrets
import sys
import time
from collections import Counter
from pathlib import Path

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, complain, write_json
from rewritelab.cli.terminal import Progress, leave_on_signals, show, text_width
from rewritelab.course.assignment import check_id
from rewritelab.course.folder import STUDENTS_FILES
from rewritelab.course.grading import RUN_SECONDS, Grade, Settings, grade, grade_class
from rewritelab.course.labs import LABS
from rewritelab.course.text import grade_lines
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file
from rewritelab.workers import all_cores

_SUBMISSION_SECONDS = 900


@click.command("check")
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    metavar="N",
    help="Replay an earlier check (default: a new seed).",
)
@click.option("--student", metavar="ID", help="Check it as this student's, whatever it says.")
@click.option("--step", type=click.IntRange(1), metavar="N", help="Check this step's part alone.")
@click.option("--lab", type=click.IntRange(1, len(LABS)), metavar="N", help="Accept no other lab.")
@click.option(
    "--timeout",
    type=options.SECONDS,
    default=RUN_SECONDS,
    metavar="S",
    help=f"For each run of the student's code (default {RUN_SECONDS:g}).",
)
@click.option("--roster", type=Path, metavar="CSV", help="DIR has a folder for each of these.")
@click.option("--id-column", metavar="HEADING", help="The roster's column of IDs.")
@click.option("--csv", "csv_path", type=Path, metavar="FILE", help="For the class's grades.")
@click.option(
    "--submission-timeout",
    type=options.SECONDS,
    default=_SUBMISSION_SECONDS,
    metavar="S",
    help=f"For each folder of a class (default {_SUBMISSION_SECONDS}).",
)
@options.jobs
@options.json
def command(
    folder: Path,
    seed: int | None,
    student: str | None,
    step: int | None,
    lab: int | None,
    timeout: float,
    roster: Path | None,
    id_column: str | None,
    csv_path: Path | None,
    submission_timeout: float,
    jobs: int | None,
    json_path: str | None,
) -> int:
    """Run a student's code against new seeds, and say which step fails.

    The code runs as ordinary Python, with your rights. Exits with 1 unless all has passed.
    """
    started = time.monotonic()
    leave_on_signals()
    settings = Settings(secrets.randbelow(10**9) if seed is None else seed, timeout, step, lab)
    inputs = [*filter(None, [roster]), *(folder / name for name in STUDENTS_FILES)]
    options.check_json_path(json_path, inputs)
    if roster is None:
        if csv_path or id_column:
            raise BadInput("--csv and --id-column are for a class; add --roster")
        who = None if student is None else check_id(student)
        grades = [grade(folder, who, settings, jobs or all_cores())]
        if json_path != STDOUT:
            show(grade_lines(grades[0], text_width()))
    else:
        if student is not None:
            raise BadInput("--roster names the students; leave out --student")
        if csv_path:
            check_output(csv_path, inputs)
            options.check_distinct({"--csv": csv_path, "--json": options.json_file(json_path)})
        from rewritelab.course.roster import grades_csv, read_roster

        listed = read_roster(roster, id_column)
        grades = _check_class(listed.students, folder, settings, jobs, submission_timeout)
        table = grades_csv(listed, grades, settings.seed)
        if csv_path:
            write_file(csv_path, table.encode("utf-8-sig"))  # by which Excel knows UTF-8
        elif json_path != STDOUT:
            sys.stdout.buffer.write(table.encode())
    if json_path is not None:
        results = [each.as_json() for each in grades]
        write_json(json_path, "course check", settings.seed, results, time.monotonic() - started)
    return 0 if all(each.verdict == "passed" for each in grades) else 1


def _check_class(
    students: list[str], home: Path, settings: Settings, jobs: int | None, seconds: float
) -> list[Grade]:
    from rewritelab.course.roster import match_folders

    folders, unclaimed = match_folders(students, home)
    for folder in unclaimed:
        complain(f"{folder}: belongs to nobody on the roster, and is not checked")
    submissions = list(zip(students, folders, strict=True))
    with Progress(len(students), "students") as progress:
        grades = grade_class(submissions, settings, jobs or all_cores(), seconds, progress.advance)
    counts = Counter(each.verdict for each in grades).most_common()
    print(", ".join(f"{count} {verdict}" for verdict, count in counts), file=sys.stderr)
    return grades
