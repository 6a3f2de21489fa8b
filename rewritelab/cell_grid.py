"""A large matrix as one grid: a defense to a row, an attack to a column, and one word to a cell.

The word is the cause, since that implies the verdict. Attacks are grouped by family. ISAs on which
every cell reads the same share a grid.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from click import style

from rewritelab.attacks import Attack
from rewritelab.cells import CellResult
from rewritelab.tables import Column, spec_rows, table_lines

LEFT_OUT = "slow"
LEGEND = {
    "GOAL": "succeeded: the attack reached its goal",
    "check": "blocked: the defense's own check fired",
    "fault": "blocked: the victim crashed",
    "unharmed": "blocked: the victim ran on (neutralized)",
    "budget": "blocked: the attack's probes ran out",
    LEFT_OUT: "not run, since it takes minutes; add --all, or name its attack with --attack",
    "-": "untestable: this engine cannot test it",
}
WORDS = {"goal": "GOAL", "neutralized": "unharmed", "capability": "-", "control": "error"}


def word(result: CellResult) -> str:
    kind = result.outcome.cause.kind
    return WORDS.get(kind, kind)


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
        found = {(str(r.cell.defense), r.cell.attack.name): colored(r, label(r)) for r in group[0]}
        rows = list(spec_rows(list(dict.fromkeys(defense for defense, _ in found))))
        columns = [
            Column(
                attack.family,
                heading_lines(attack.name),
                [found.get((spec, attack.name), LEFT_OUT) if spec else "" for _, spec in rows],
            )
            for attack in _by_family(result.cell.attack for result in group[0])
        ]
        yield style(", ".join(own[0].cell.isa.name for own in group), bold=True)
        yield from table_lines([text for text, _ in rows], columns, width, keep_order=False)


def _by_family(attacks: Iterable[Attack]) -> list[Attack]:
    distinct = list(dict.fromkeys(attacks))
    families = [attack.family for attack in distinct]
    return sorted(distinct, key=lambda attack: families.index(attack.family))


def heading_lines(attack: str) -> list[str]:
    """Broken at hyphens, where that makes it narrower than a cell."""
    lines: list[str] = []
    for part in attack.split("-"):
        if lines and len(lines[-1]) + len(part) < len("jit-rop"):
            lines[-1] += f"-{part}"
        else:
            lines.append(part)
    return lines
