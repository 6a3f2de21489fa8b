"""Defenses' costs as text: a table for each workload, and one of their means."""

from collections.abc import Iterator, Sequence

from click import style

from rewritelab.bench.defenses import Cost, Figures
from rewritelab.bench.designs import reported
from rewritelab.bench.timing import Spread, geometric_mean
from rewritelab.bench.workloads import BUNDLED, DESCRIPTIONS
from rewritelab.cli.output import printable
from rewritelab.rewriters import Spec
from rewritelab.tables import Column, spec_rows, table_lines, wrap

_FIGURES_WIDTH = 55
_WELL_COVERED = 0.9
"""With a smaller share of functions protected, a low cost needs that said beside it."""


def cost_lines(
    costs: Sequence[Cost], rounds: int, machine: str, width: int, *, bundled: bool
) -> Iterator[str]:
    workloads = list(dict.fromkeys(cost.workload for cost in costs))
    averaged = [name for name in workloads if bundled and name in BUNDLED]
    for name in workloads:
        title = f"{name}: {DESCRIPTIONS[name]}" if bundled else name
        own = [cost for cost in costs if cost.workload == name]
        yield from _table(title, own, width, is_summary=name not in averaged)
        if averaged and name == averaged[-1]:
            own = [cost for cost in costs if cost.workload in averaged]
            yield from _table(
                f"Geometric mean of {', '.join(averaged)}", own, width, is_summary=True
            )
    legend = {"+N%": "what the defense adds to the plain program"}
    if any(cost.native for cost in costs):
        legend["native"] = (
            f"CPU time: the median of {rounds} interleaved round{'s' * (rounds != 1)}, with the "
            f"least and the most. {machine}"
        )
    else:
        legend["native"] = "not measured; that takes a program of this machine's ISA"
    legend["instructions"] = "executed, as the emulator counts them"
    if any(cost.memory or cost.size for cost in costs):
        legend["memory"] = "the most pages in use at one time on the emulator, as a multiple"
        legend["file"] = "the size of the program and its rewritten libraries, as a multiple"
    if papers := {(r.source, r.work): None for cost in costs if (r := reported(cost.defense))}:
        named = "; ".join(f"{work}, from {source}" for source, work in papers)
        legend["paper"] = f"not ours: the time of {named}. In brackets: it measured a similar form"
    for term, meaning in legend.items():
        yield from wrap(meaning, width, term.ljust(max(map(len, legend)) + 2))
    if remarks := list(_remarks(costs, width)):
        yield ""
        yield from remarks


def _table(title: str, costs: Sequence[Cost], width: int, *, is_summary: bool) -> Iterator[str]:
    specs = {str(cost.defense): cost.defense for cost in costs}
    rows = list(spec_rows(list(specs), width - _FIGURES_WIDTH))

    def column(group: str, heading: list[str], cells: dict[str, str]) -> Column:
        return Column(group, heading, [cells.get(spec, "") for _, spec in rows])

    times, counts = [], []
    memories: list[Column] = []
    sizes: list[Column] = []
    for isa in dict.fromkeys(cost.isa for cost in costs):
        own = {s: [c for c in costs if (c.isa, str(c.defense)) == (isa, s)] for s in specs}
        if any(cost.native for cost in costs if cost.isa == isa):
            cells = {spec: _cell(own[spec], is_native=True) for spec in specs}
            times.append(column("native", [isa.name], cells))
        cells = {spec: _cell(own[spec], is_native=False) for spec in specs}
        counts.append(column("instructions", [isa.name], cells))
        for group, found, field in (("memory", memories, "memory"), ("file", sizes, "size")):
            figures = {spec: [getattr(cost, field) for cost in own[spec]] for spec in specs}
            if is_summary and any(map(any, figures.values())):
                cells = {spec: _multiple(each) for spec, each in figures.items()}
                found.append(column(group, [isa.name], cells))
    columns = [*times, *counts]
    if is_summary and any(map(reported, specs.values())):
        columns.append(column("paper", ["theirs"], {s: _theirs(specs[s]) for s in specs}))
    columns += [*memories, *sizes]
    yield from (style(line, bold=True) for line in wrap(title, width))
    yield from table_lines([text for text, _ in rows], columns, width)


def _cell(costs: Sequence[Cost], *, is_native: bool) -> str:
    if any(cost.failure for cost in costs):
        return style("failed", fg="red", bold=True)
    figures = [cost.native if is_native else cost.instructions for cost in costs]
    ratios = [each.ratio for each in figures if each]
    return _percent(geometric_mean(ratios)) if len(ratios) == len(costs) else "-"


def _multiple(figures: Sequence[Figures | None]) -> str:
    ratios = [each.ratio for each in figures if each]
    return f"{geometric_mean(ratios).median:.2f}x" if len(ratios) == len(figures) else "-"


def _percent(ratios: Spread) -> str:
    middle = f"{ratios.median - 1:+.1%}"
    if len(ratios.values) == 1:
        return middle
    least, most = (round(100 * (each(ratios.values) - 1)) for each in (min, max))
    return f"{middle} ({least} to {most})"


def _theirs(defense: Spec) -> str:
    if (theirs := reported(defense)) is None:
        return "-"
    return f"+{theirs.percent}%" if theirs.exact else f"(+{theirs.percent}%)"


def _remarks(costs: Sequence[Cost], width: int) -> Iterator[str]:
    """What holds for every defense is said once."""
    defenses = {str(cost.defense) for cost in costs}
    subjects: dict[tuple[str, str], list[str]] = {}
    for cost in costs:
        remarks = [f"FAILED: {cost.failure}"] if cost.failure else [*cost.notes]
        if cost.protected < _WELL_COVERED * cost.functions:
            remarks.append(f"only {cost.protected} of {cost.functions} functions are protected")
        for remark in remarks:
            where = f"{printable(cost.workload)} on {cost.isa}"
            subjects.setdefault((where, remark), []).append(str(cost.defense))
    for (where, remark), names in subjects.items():
        under = "" if len(names) == len(defenses) > 1 else f" under {', '.join(names)}"
        yield from wrap(f"{where}{under}: {remark}", width, hanging="    ")
