"""An inspection in two columns."""

from collections.abc import Iterator
from itertools import zip_longest

from click import style

from rewritelab.cli.output import printable
from rewritelab.inspection.comparison import Inspection, Row
from rewritelab.inspection.listing import Line
from rewritelab.tables import wrap

_MARKS = {
    "added": "+",
    "seldom": "+",
    "trampoline": "+",
    "adjusted": "~",
    "stays": "=",
    "replaced": "-",
}
_COLORS = {"+": "green", "~": "yellow", "-": "red"}
_LEADS = {"seldom": "(out of line) ", "trampoline": "at the old addresses: "}
_LEGEND = "+ added   ~ adjusted to its new address   = runs in its old place   - replaced"
_NARROWEST = 24


def inspection_lines(found: Inspection, defense: str, width: int) -> Iterator[str]:
    yield from wrap(f"{found.function} at {found.address:#x} ({found.isa}), under {defense}", width)
    if found.unprotected:
        yield from wrap(f"It is left unprotected: {found.unprotected}.", width)
    for note in found.notes:
        yield from wrap(note, width)
    if all(row.role == "stays" and not row.explanation for row in found.rows):
        yield from ("", *(_text(row.before) for row in found.rows))
        return
    longest = max((len(_text(row.before)) for row in found.rows), default=0)
    left = max(_NARROWEST, min(longest, width // 2 - 2))
    yield ""
    yield style(f"{'before':{left}}    after", bold=True)
    for row in found.rows:
        yield from _row_lines(row, left, width)
    yield ""
    yield from wrap(_LEGEND, width)


def _text(line: Line | None) -> str:
    return printable(f"{line.address:x}  {line.text}") if line else ""


def _row_lines(row: Row, left: int, width: int) -> Iterator[str]:
    mark = _MARKS.get(row.role, " ")
    if row.explanation and row.role != "adjusted":
        comment = _LEADS.get(row.role, "") + row.explanation
        for text in wrap(comment, width, " " * (left + 4) + "; ", " " * (left + 4) + "; "):
            yield style(text, fg="cyan")
    old = wrap(_text(row.before), left, hanging="    ")
    for before, after in zip_longest(old, map(_text, row.after or [None]), fillvalue=None):
        right = "" if after is None else style(f"{mark} {after}".rstrip(), fg=_COLORS.get(mark))
        yield f"{before or '':{left}}  {right}".rstrip()
