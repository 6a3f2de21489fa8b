"""What the course's commands show in a terminal."""

from collections.abc import Iterator

from click import style

from rewritelab.cli.output import printable
from rewritelab.course.grading import Grade
from rewritelab.course.labs import LABS
from rewritelab.oracles.pictures import Pictures
from rewritelab.tables import wrap

_INDENT = " " * 9
_SHOWN_LINES = 10


def grade_lines(grade: Grade, width: int) -> Iterator[str]:
    assert grade.lab
    whose = f", for {grade.student}" if grade.student else ""
    yield from wrap(f"Lab {grade.lab}: {LABS[grade.lab].title} ({grade.isa}{whose})", width)
    yield ""
    first = next((mark for mark in grade.steps if not mark.passed), None)
    for mark in grade.steps:
        word = style("ok  ", fg="green") if mark.passed else style("FAIL", fg="red", bold=True)
        yield f"{word}  {mark.step}. {mark.title}"
        yield from wrap(mark.message, width, _INDENT)
        if mark is first:
            yield from wrap(mark.hint or "", width, f"{_INDENT}hint: ")
            for line in mark.printed.splitlines()[-_SHOWN_LINES:]:
                yield f"{_INDENT}| {printable(line[: 2 * width])}"
    passed = sum(mark.passed for mark in grade.steps)
    yield ""
    yield f"{passed} of {len(grade.steps)} steps passed. Replay: {printable(grade.replay or '')}"


def stack_lines(pictures: Pictures) -> Iterator[str]:
    if not pictures.stack:
        return
    width = max(len(printable(row.before.text)) for row in pictures.stack)
    yield ""
    yield "The stack, from the first word that you wrote; * marks those that you wrote."
    yield f"offset    {'before':{width}}  after"
    for row in pictures.stack:
        before, after = printable(row.before.text), printable(row.after.text)
        yield f"{row.offset:6} {'*' if row.written else ' '}  {before:{width}}  {after}"
