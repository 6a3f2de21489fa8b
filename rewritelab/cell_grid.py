"""A large matrix as one grid: a defense to a row, an attack to a column, and one word to a cell.

The word is the cause, since that implies the verdict. ISAs on which every cell reads the same share
a grid.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from click import style

from rewritelab.cells import CellResult

LEFT_OUT = "slow"
LEGEND = {
    "GOAL": "succeeded: the attack reached its goal",
    "check": "blocked: the defense's own check fired",
    "fault": "blocked: the victim crashed",
    "unharmed": "blocked: the victim ran on (neutralized)",
    "budget": "blocked: the attack's probes ran out",
    LEFT_OUT: "not run, since it takes minutes; name its attack with --attack",
    "-": "untestable: this engine cannot test it",
}
_WORDS = {"goal": "GOAL", "neutralized": "unharmed", "capability": "-", "control": "error"}


def word(result: CellResult) -> str:
    kind = result.outcome.cause.kind
    return _WORDS.get(kind, kind)


def has_gaps(results: Sequence[CellResult]) -> bool:
    pairs = {(result.cell.attack.name, str(result.cell.defense)) for result in results}
    return len(pairs) < len({attack for attack, _ in pairs}) * len({d for _, d in pairs})


def grid_lines(
    results: Sequence[CellResult],
    width: int,
    label: Callable[[CellResult], str],
    colored: Callable[[CellResult, str], str],
) -> Iterator[str]:
    alike: dict[tuple[str, ...], list[list[CellResult]]] = {}
    for isa in dict.fromkeys(result.cell.isa for result in results):
        own = [result for result in results if result.cell.isa == isa]
        alike.setdefault(tuple(map(label, own)), []).append(own)
    for group in alike.values():
        found = {(str(r.cell.defense), r.cell.attack.name): (r, label(r)) for r in group[0]}
        defenses, attacks = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
        cells: dict[tuple[str, str], tuple[CellResult | None, str]] = defaultdict(
            lambda: (None, LEFT_OUT), found
        )
        rows = list(_rows(defenses))
        first = max(len(text) for text, _ in rows) + 2
        # A heading needs one space after it, and a cell two.
        widths = {
            attack: max(
                *(len(line) + 1 for line in _heading(attack)),
                *(len(cells[defense, attack][1]) + 2 for defense in defenses),
            )
            for attack in attacks
        }
        yield style(", ".join(own[0].cell.isa.name for own in group), bold=True)
        for panel in _panels(widths, width - first + 1):
            headings = [reversed(_heading(attack)) for attack in panel]
            for parts in reversed(list(zip_longest(*headings, fillvalue=""))):
                line = "".join(part.ljust(widths[a]) for part, a in zip(parts, panel, strict=True))
                yield style(" " * first + line.rstrip(), bold=True)
            yield " ".join("-" * (size - 1) for size in (first, *(widths[a] for a in panel)))
            for text, defense in rows:
                line = text.ljust(first)
                for attack in panel if defense else ():
                    result, shown = cells[defense, attack]
                    line += colored(result, shown) if result else shown
                    line += " " * (widths[attack] - len(shown))
                yield line.rstrip()
            yield ""


def _heading(attack: str) -> list[str]:
    """Broken at hyphens, where that makes it narrower than a cell."""
    lines: list[str] = []
    for part in attack.split("-"):
        if lines and len(lines[-1]) + len(part) < len("jit-rop"):
            lines[-1] += f"-{part}"
        else:
            lines.append(part)
    return lines


def _rows(defenses: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each row's text and SPEC. Options go, one to a row, under a row that names their defense."""
    heading = None
    for defense in defenses:
        name, _, options = defense.partition(":")
        if options and name != heading:
            yield f"{name}:", ""
        heading = name if options else None
        *earlier, last = options.split(",")
        yield from ((f" {option},", "") for option in earlier)
        yield f" {last}" if options else name, defense


def _panels(widths: dict[str, int], room: int) -> list[list[str]]:
    panels: list[list[str]] = []
    for attack, size in widths.items():
        if panels and sum(widths[a] for a in panels[-1]) + size <= room:
            panels[-1].append(attack)
        else:
            panels.append([attack])
    return panels
