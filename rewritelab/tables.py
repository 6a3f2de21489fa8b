"""Lays out a table whose columns come in groups, in as many panels as the width needs."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from click import style, unstyle

from rewritelab.cli.output import printable

_GAP = 2
_TIGHT_GAP = 1


@dataclass(frozen=True)
class Column:
    group: str
    heading: Sequence[str]
    """Its lines."""
    cells: Sequence[str]
    """One for each row. They may be styled."""


@dataclass(frozen=True)
class _Block:
    """Columns of one group that stay together. A size includes the gap that follows."""

    columns: Sequence[Column]
    sizes: Sequence[int]


def table_lines(
    rows: Sequence[str], columns: Sequence[Column], width: int, *, keep_order: bool = True
) -> Iterator[str]:
    """A row with no cells is a heading, and may run on over the columns.

    Without `keep_order`, a group goes into the first panel that has room for it.
    """
    filled = (row for n, row in enumerate(rows) if any(column.cells[n] for column in columns))
    first = max(map(len, filled), default=0) + _GAP
    room = width - first + 1
    panels: list[list[_Block]] = []
    for _, group in groupby(columns, lambda column: column.group):
        blocks = _blocks(list(group), room)
        for block in blocks:
            usable = panels[-1:] if keep_order or len(blocks) > 1 else panels
            home = next((p for p in usable if sum(sum(b.sizes) for b in [*p, block]) <= room), None)
            if home is None:
                panels.append([block])
            else:
                home.append(block)
    for panel in panels:
        yield from _panel(rows, first, panel, width)
        yield ""


def wrap(text: str, width: int, lead: str = "", hanging: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        max(width, len(lead) + 16),
        initial_indent=lead,
        subsequent_indent=hanging or " " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )


def spec_rows(defenses: Sequence[str], width: int = 0) -> Iterator[tuple[str, str]]:
    """Each row's text and SPEC. Options go under a row that names their defense.

    Those that exceed `width` take several rows, of which only the last has the SPEC.
    """
    heading = None
    for defense in defenses:
        name, _, options = printable(defense).partition(":")
        if options and name != heading:
            yield f"{name}:", ""
        heading = name if options else None
        line = " "
        for option in options.split(","):
            if line.strip() and len(line + option) > width:
                yield line, ""
                line = "  "
            line += f"{option},"
        yield line[:-1] if options else name, defense


def _size(column: Column, gap: int) -> int:
    cells = (len(unstyle(cell)) + gap for cell in column.cells)
    return max(*cells, *(len(line) + 1 for line in column.heading))


def _blocks(group: Sequence[Column], room: int) -> list[_Block]:
    """A group is squeezed before it is split."""
    for gap in (_GAP, _TIGHT_GAP):
        if sum(sizes := [_size(column, gap) for column in group]) <= room:
            return [_block(group, sizes)]
    parts: list[list[Column]] = [[]]
    for column in group:
        if parts[-1] and sum(_size(each, _GAP) for each in [*parts[-1], column]) > room:
            parts.append([])
        parts[-1].append(column)
    return [_block(part, [_size(column, _GAP) for column in part]) for part in parts]


def _block(columns: Sequence[Column], sizes: list[int]) -> _Block:
    """At least as wide as the longest word of its title."""
    longest = max(map(len, columns[0].group.split()), default=0)
    return _Block(columns, [*sizes[:-1], max(sizes[-1], longest + 1 - sum(sizes[:-1]))])


def _panel(rows: Sequence[str], first: int, blocks: Sequence[_Block], width: int) -> Iterator[str]:
    columns = [column for block in blocks for column in block.columns]
    sizes = [size for block in blocks for size in block.sizes]
    spans = [sum(block.sizes) for block in blocks]
    if any(column.group for column in columns):
        titles = [textwrap.wrap(b.columns[0].group, sum(b.sizes) - 1) for b in blocks]
        yield from _headings(titles, first, spans)
        rules = ("=" * (span - 1) * bool(title) for title, span in zip(titles, spans, strict=True))
        yield _line(["", *rules], [first, *spans])
    yield from _headings([column.heading for column in columns], first, sizes)
    yield " ".join("-" * (size - 1) for size in (first, *sizes))
    for n, row in enumerate(rows):
        if any(cells := [column.cells[n] for column in columns]):
            yield _line([row, *cells], [first, *sizes])
        else:
            yield from [row] if len(row) <= width else wrap(row, width)


def _headings(headings: Sequence[Sequence[str]], first: int, sizes: list[int]) -> Iterator[str]:
    """Side by side, and aligned at the bottom."""
    for parts in reversed(list(zip_longest(*map(reversed, headings), fillvalue=""))):
        yield style(_line(["", *parts], [first, *sizes]), bold=True)


def _line(cells: Sequence[str], sizes: Sequence[int]) -> str:
    pairs = zip(cells, sizes, strict=True)
    return "".join(cell + " " * (size - len(unstyle(cell))) for cell, size in pairs).rstrip()
