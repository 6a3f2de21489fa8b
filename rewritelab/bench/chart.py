"""All of a benchmark's times as one SVG: a bar for each ratio, on a logarithmic scale."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from rewritelab.bench.defenses import Cost
from rewritelab.bench.designs import reported
from rewritelab.bench.peers import Race
from rewritelab.bench.peers_text import TITLES
from rewritelab.bench.timing import Spread, geometric_mean
from rewritelab.cli.output import printable

_WIDTH, _LEFT, _RIGHT, _ROW = 900, 400, 790, 18
_LONGEST_LABEL = 60
_LEGEND = (
    "Bars are medians, and lines run from the least to the most. "
    "◇ is a paper's own figure, on its own programs."
)
_INK, _GRID, _BAR, _THEIRS = "#1b2230", "#dce0e7", "#6b9be8", "#b45309"


class _Bar(NamedTuple):
    label: str
    ratio: Spread
    theirs: float | None = None
    """A paper's figure."""


def chart_of(costs: Sequence[Cost], races: Sequence[Race], caption: str) -> bytes:
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    svg.attrib |= {"font-family": "sans-serif", "font-size": "12", "fill": _INK}
    SubElement(svg, "title").text = "CPU times as ratios"
    _add(svg, "rect", width="100%", height="100%", fill="white")
    top = 0
    for title, bars in _panels(costs, races):
        if bars:
            top = _draw_panel(svg, title, bars, top)
    for line in (_LEGEND, caption):
        _add(svg, "text", printable(line), x=10, y=(top := top + _ROW))
    svg.set("viewBox", f"0 0 {_WIDTH} {top + _ROW}")
    return bytes(tostring(svg, encoding="utf-8")) + b"\n"


def _panels(costs: Sequence[Cost], races: Sequence[Race]) -> Iterator[tuple[str, list[_Bar]]]:
    """A bar is the geometric mean over the workloads."""
    groups: dict[str, list[_Bar]] = {}
    for name, spec in {str(cost.defense): cost.defense for cost in costs}.items():
        own = [cost for cost in costs if str(cost.defense) == name]
        times = [cost.native.ratio for cost in own if cost.native]
        if times and not any(cost.failure for cost in own):
            theirs = reported(spec)
            workloads = ", ".join(cost.workload for cost in own if cost.native)
            groups.setdefault(workloads, []).append(
                _Bar(name, geometric_mean(times), theirs.ratio if theirs else None)
            )
    for workloads, bars in groups.items():
        yield f"Defenses beside the plain program, natively: {printable(workloads)}", bars
    for subject, title in TITLES.items():
        ratios: dict[str, list[Spread]] = {}
        for race in races:
            if race.subject == subject and race.ratio:
                ratios.setdefault(f"{race.ours} / {race.peer}, {race.isa}", []).append(race.ratio)
        yield title, [_Bar(label, geometric_mean(each)) for label, each in sorted(ratios.items())]


def _draw_panel(svg: Element, title: str, bars: list[_Bar], top: int) -> int:
    values = [1, *(value for bar in bars for value in (*bar.ratio.values, bar.theirs or 1))]
    low, high = math.log2(min(values)), math.log2(max(*values, 1.1))

    def place(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log2(value) - low) / (high - low), 1)

    _add(svg, "text", title, x=10, y=top + 22, font_weight="bold", font_size=14)
    first, last = top + 46, top + 46 + _ROW * len(bars)
    for power in range(math.ceil(low), math.floor(high) + 1, 1 + int(high - low) // 8):
        x = place(2**power)
        _add(svg, "line", x1=x, x2=x, y1=first, y2=last, stroke=_GRID)
        label = f"{2**power}×" if power >= 0 else f"1/{2**-power}"
        _add(svg, "text", label, x=x, y=first - 4, text_anchor="middle")
    for n, (label, ratio, theirs) in enumerate(bars):
        y = first + _ROW * n + _ROW // 2
        ends = sorted((place(1), place(ratio.median)))
        least, most = place(min(ratio.values)), place(max(ratio.values))
        _add(
            svg, "text", printable(label)[:_LONGEST_LABEL], x=_LEFT - 12, y=y + 4, text_anchor="end"
        )
        _add(
            svg, "rect", x=ends[0], y=y - 6, width=round(ends[1] - ends[0], 1), height=12, fill=_BAR
        )
        _add(svg, "line", x1=least, x2=most, y1=y, y2=y, stroke=_INK)
        _add(svg, "text", f"{ratio.median:.3g}×", x=_RIGHT + 16, y=y + 4)
        if theirs:
            _add(
                svg,
                "path",
                d=f"M{place(theirs)} {y - 5}l5 5-5 5-5-5z",
                fill="white",
                stroke=_THEIRS,
            )
    return last + 8


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, named)
    element.text, element.tail = text, "\n"
