"""Matrix results as text for people. Color only repeats what the words and marks already say."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from click import style

from rewritelab import cell_grid
from rewritelab.cells import CellResult
from rewritelab.cli.output import printable
from rewritelab.tables import wrap

_GAP = "  "
_MOST_COLUMNS = 4
"""With more defenses than this, the matrix is shown as a grid."""
_COLORS = {"succeeded": "yellow", "blocked": "green", "untestable": "cyan", "error": "red"}
_REFUSAL = re.compile(r"(?:^|; )(?:bastion: (?=[\w-]+: )|syscall-(?=allowlist))([\w-]+: \w+)")
"""The context and the call, in the line with which a defense of system calls stops a program."""
_LEGEND = {
    "succeeded": "the attack reached its goal",
    "blocked": "it did not, and both controls passed",
    "(check)": "the defense's own check fired",
    "(fault)": "the victim crashed",
    "(neutralized)": "the victim ran on unharmed",
    "(budget)": "the attack's probes ran out",
    "untestable": "this engine cannot test it",
    "error": "a control or the lab failed: no verdict",
    "N/M": "successes out of trials",
    "!": "not what was expected",
    "?": "no expectation is on file",
}


def matrix_lines(results: Sequence[CellResult], width: int) -> Iterator[str]:
    """The tables, the legend, the failed steps, whatever needs attention, and a summary."""
    if len({str(result.cell.defense) for result in results}) > _MOST_COLUMNS:
        yield from cell_grid.grid_lines(results, width, _short_label, _colored)
        used = {word for result in results for word in _short_label(result).split()}
        if cell_grid.has_gaps(results):
            used.add(cell_grid.LEFT_OUT)
    else:
        for isa in dict.fromkeys(result.cell.isa for result in results):
            yield from _table([result for result in results if result.cell.isa == isa], width)
        used = {"succeeded", "blocked"}.union(*(_label(result).split() for result in results))
    if any(result.outcome.trials > 1 for result in results):
        used.add("N/M")
    terms = cell_grid.LEGEND | _LEGEND
    legend = {term: meaning for term, meaning in terms.items() if term in used}
    column = max(map(len, legend))
    for term, meaning in legend.items():
        yield from wrap(meaning, width, f"{term:<{column}}{_GAP}")
    yield ""
    yield from _failed_steps(results, width)
    yield from closing_lines(results, width)


def closing_lines(results: Sequence[CellResult], width: int) -> Iterator[str]:
    """Whatever needs attention, and a summary."""
    yield from _notes(results, width)
    yield from wrap(_summary(results), width)


def cell_lines(result: CellResult, width: int, *, explain: bool) -> Iterator[str]:
    outcome = result.outcome
    if explain:
        for n, step in enumerate(outcome.steps, 1):
            yield from wrap(f"{step.name}: {step.detail}", width, f"{n}. ")
            yield from (f"     {printable(line)}" for line in step.listing)
        if outcome.steps:
            yield ""
    yield f"{_title(result)}: {_colored(result, _label(result).removesuffix(' ?'))}"
    yield from _facts(result, width)
    if explain and outcome.controls.benign_dialogue:
        yield from wrap(
            "the attack succeeds on the undefended victim, and the defended one works",
            width,
            "  controls  ",
        )


def _table(results: Sequence[CellResult], width: int) -> Iterator[str]:
    """Columns that do not fit go on in another table below."""
    grid = {(result.cell.attack.name, str(result.cell.defense)): result for result in results}
    attacks = list(dict.fromkeys(attack for attack, _ in grid))
    widths = {
        defense: max(len(defense), *(len(_label(grid[attack, defense])) for attack in attacks))
        for _, defense in grid
    }
    isa = results[0].cell.isa.name
    first = max(map(len, [isa, *attacks]))
    panels: list[list[str]] = []
    for defense in widths:
        if panels and first + sum(len(_GAP) + widths[d] for d in [*panels[-1], defense]) <= width:
            panels[-1].append(defense)
        else:
            panels.append([defense])
    for panel in panels:
        heading = _GAP.join([isa.ljust(first), *(d.ljust(widths[d]) for d in panel)])
        yield style(heading.rstrip(), bold=True)
        yield _GAP.join("-" * size for size in (first, *(widths[d] for d in panel)))
        for attack in attacks:
            line = attack.ljust(first)
            for defense in panel:
                label = _label(result := grid[attack, defense])
                line += _GAP + _colored(result, label) + " " * (widths[defense] - len(label))
            yield line.rstrip()
        yield ""


def _label(result: CellResult) -> str:
    outcome = result.outcome
    cause = [f"({outcome.cause.kind})"] if outcome.verdict == "blocked" else []
    return " ".join([outcome.verdict, *cause, *_marks(result)])


def _short_label(result: CellResult) -> str:
    return " ".join([cell_grid.word(result), *_marks(result)])


def _marks(result: CellResult) -> Iterator[str]:
    outcome = result.outcome
    if outcome.verdict in ("succeeded", "blocked"):
        if outcome.trials > 1:
            yield f"{outcome.successes}/{outcome.trials}"
        if result.unexpected or result.expectation is None:
            yield "!" if result.unexpected else "?"


def _failed_steps(results: Sequence[CellResult], width: int) -> Iterator[str]:
    """For each attack, step and refused call, the defenses that stopped it there."""
    everywhere = len({result.cell.isa for result in results})
    stops: dict[str, dict[str, list[str]]] = {}
    for result in results:
        if step := result.outcome.failed_step:
            stop = f'{result.cell.attack.name} failed at "{step}"'
            if refusals := dict.fromkeys(_REFUSAL.findall(result.outcome.cause.detail)):
                stop += f" ({', '.join(refusals)})"
            defenses = stops.setdefault(stop, {})
            defenses.setdefault(str(result.cell.defense), []).append(result.cell.isa.name)
    for stop, defenses in stops.items():
        names = (
            _breakable(defense, width)
            + ("" if len(isas) == everywhere else f" ({', '.join(isas)})")
            for defense, isas in defenses.items()
        )
        yield from wrap(f"{stop} under {', '.join(names)}", width, hanging="    ")
    if stops:
        yield ""


def _breakable(spec: str, width: int) -> str:
    """One that is wider than the terminal may break between its options."""
    return spec if len(f"    {spec},") <= width else spec.replace(",", ", ")


def _colored(result: CellResult, text: str) -> str:
    alarming = result.unexpected or result.outcome.verdict == "error"
    return style(text, fg="red" if alarming else _COLORS[result.outcome.verdict], bold=alarming)


def _title(result: CellResult) -> str:
    return f"{result.cell.attack.name} against {result.cell.defense} on {result.cell.isa}"


def _facts(result: CellResult, width: int) -> Iterator[str]:
    yield from wrap(result.outcome.cause.detail, width, "  cause     ")
    if step := result.outcome.failed_step:
        yield from wrap(f"step {len(result.outcome.steps)}, {step}", width, "  failed at ")
    if expectation := result.expectation:
        text = f"{expectation.verdict}. {expectation.reason} ({expectation.source})"
        yield from wrap(text, width, "  expected  ")


def _notes(results: Sequence[CellResult], width: int) -> Iterator[str]:
    untestable = (r.outcome.cause.detail for r in results if r.outcome.verdict == "untestable")
    for detail in dict.fromkeys(untestable):
        yield from wrap(detail, width, "untestable: ")
        yield ""
    for result in results:
        if result.unexpected or result.outcome.verdict == "error":
            yield f"{_title(result)}: {_colored(result, _label(result))}"
            yield from _facts(result, width)
            yield f"  replay    {result.cell.replay} --explain"  # unwrapped, for pasting
            yield ""


def _standing(result: CellResult) -> str:
    if result.outcome.verdict == "error":
        return "in error"
    if result.outcome.verdict == "untestable":
        return "untestable"
    if result.expectation is None:
        return "without an expectation"
    return "unexpected" if result.unexpected else "as expected"


def _summary(results: Sequence[CellResult]) -> str:
    counts = Counter(map(_standing, results))
    parts = ", ".join(f"{count} {standing}" for standing, count in counts.most_common())
    cell = results[0].cell
    cells = f"{len(results)} cell{'s' * (len(results) != 1)}"
    nothing = " Nothing was tested." if counts["untestable"] == len(results) else ""
    return f"{cells} on {cell.engine}, seed {cell.seed}: {parts}.{nothing}"
