"""Draws the README's picture from the results of a run. ISAs that read the same share a grid.

./lab matrix --json results.json
.venv/bin/python docs/draw_matrix.py results.json > docs/matrix.svg
"""

import sys
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from rewritelab.cell_grid import heading_lines
from rewritelab.results.grids import SIGNS, Grid, families, grids_of, word_of
from rewritelab.results.reading import read_document
from rewritelab.results.review import review_of

MARGIN, LABELS, COLUMN, ROW, LINE = 14, 196, 53, 23, 12
_STYLE = """
text { font: 10px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1b2230 }
text { text-anchor: middle }
.paper { fill: #fff; stroke: #dce0e7 }
.row, .title { text-anchor: start; font-size: 11px }
.title { font-size: 13px; font-weight: 700 }
.family { font-weight: 700; fill: #586274 }
.gap { fill: #586274 }
path { stroke: #586274 }
g rect { fill: #fde5e6 }
.blocked rect { fill: #a9e0c5 }
.blocked text { fill: #0a4a31; font-weight: 700 }
.succeeded rect { fill: #fdf1dc }
.succeeded text { fill: #7a4a06; font-size: 9px }
"""
_LONGEST_LABEL = 32
_LONGEST_WORD = 5
_SQUEEZED = f' textLength="{COLUMN - 6}" lengthAdjust="spacingAndGlyphs"'


def picture(grids: Sequence[Grid]) -> str:
    alike: dict[tuple[object, ...], list[Grid]] = {}
    for grid in grids:
        words = tuple((slot, word_of(cases[0].result)) for slot, cases in grid.slots.items())
        alike.setdefault(words, []).append(grid)
    parts, top = [], MARGIN
    for group in alike.values():
        parts += _grid(group[0], ", ".join(grid.isa for grid in group), top)
        top += 5 * LINE + ROW * len(group[0].rows) + MARGIN
    width = 2 * MARGIN + LABELS + COLUMN * max(len(grid.columns) for grid in grids)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" width="{width}">',
            f"<style>{_STYLE}</style>",
            f'<rect class="paper" x=".5" y=".5" width="{width - 1}" height="{top - 1}" rx="8"/>',
            *parts,
            "</svg>",
        ]
    )


def _grid(grid: Grid, title: str, top: int) -> Iterator[str]:
    lefts = {column: MARGIN + LABELS + COLUMN * n for n, column in enumerate(grid.columns)}
    yield _text(MARGIN, top + LINE, title, "title")
    for family, members in families(grid.columns):
        left, span = lefts[members[0]], COLUMN * len(members)
        yield _text(left + span // 2, top + LINE - 3, family, "family")
        yield f'<path d="M{left + 3} {top + LINE + 2}h{span - 6}"/>'
    top += 5 * LINE
    for column, left in lefts.items():
        for n, line in enumerate(reversed(heading_lines(column.label))):
            yield _text(left + COLUMN // 2, top - 6 - LINE * n, line)
    for n, row in enumerate(grid.rows):
        y = top + ROW * n
        if len(row.label) <= _LONGEST_LABEL or "," not in row.label:
            yield _text(MARGIN, y + 15, row.label, "row")
        else:
            first, comma, rest = row.label.partition(",")
            yield _text(MARGIN, y + 10, first + comma, "row")
            yield _text(MARGIN + LINE, y + 21, rest, "row")
        for column, left in lefts.items():
            if not (cases := grid.slots.get((row.key, column.key))):
                yield _text(left + COLUMN // 2, y + 15, "slow", "gap")
                continue
            verdict, word = cases[0].result["verdict"], word_of(cases[0].result)
            label = f"{SIGNS[verdict]} {word}" if len(word) <= _LONGEST_WORD else word
            fit = "" if label != word else _SQUEEZED
            yield (
                f'<g class="{verdict}"><title>{escape(cases[0].title)}</title>'
                f'<rect x="{left + 1}" y="{y + 1}" width="{COLUMN - 2}" height="{ROW - 2}" rx="3"/>'
                f'<text x="{left + COLUMN // 2}" y="{y + 15}"{fit}>{label}</text></g>'
            )


def _text(x: int, y: int, content: str, kind: str = "heading") -> str:
    return f'<text x="{x}" y="{y}" class="{kind}">{escape(content)}</text>'


if __name__ == "__main__":
    print(picture(grids_of(review_of(read_document(Path(sys.argv[1]))))))
