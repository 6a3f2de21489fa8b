"""Plans and runs the matrix. Expectations are looked up here, after the judge has spoken."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from rewritelab.attacks import find_attack
from rewritelab.attacks.expectations import Expectation
from rewritelab.cell import EXTERNAL_SPEC, Cell, CellResult, usual_trials
from rewritelab.cell_judge import defender
from rewritelab.cell_pool import judge_here
from rewritelab.cell_products import check_tools, make_products
from rewritelab.cell_setup import EXTERNAL, REQUIRED, Setup
from rewritelab.emu.engine import find_engine
from rewritelab.extensions import expectation_for
from rewritelab.isa import ISAS, find_isa
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.pictures import StackRow, sharing_rows
from rewritelab.rewriters import Spec, parse_defense
from rewritelab.selection import all_defenses, default_defenses, select

__all__ = [
    "Cell",
    "CellResult",
    "Setup",
    "choose",
    "default_defenses",
    "defender",
    "passed",
    "plan",
    "plan_pairs",
    "run_cells",
]


def plan(
    isas: Iterable[str] = (),
    attacks: Iterable[str] = (),
    defenses: Iterable[str] = (),
    *,
    engine: str = "unicorn",
    seed: int = 1,
    trials: int | None = None,
    setup: Setup | None = None,
) -> list[Cell]:
    """The cells of `choose`. No ISAs means all."""
    pairs = choose(list(attacks), list(defenses), setup or Setup())
    return plan_pairs(isas, pairs, engine=engine, seed=seed, trials=trials, setup=setup)


def choose(
    attacks: Sequence[str], defenses: Sequence[str], setup: Setup, *, everything: bool = False
) -> list[tuple[str, str]]:
    """As `select`, with the column of the user's tools and the attacks that must be blocked."""
    if setup.require_blocked and not (setup.has_tool or defenses):
        raise BadInput("--require-blocked needs a column; add --rewriter, --cc or --defense")
    attacks = [*attacks, *setup.require_blocked] if attacks else ()
    if not setup.has_tool:
        return select(attacks, defenses, everything=everything)
    columns = [*(defenses or (all_defenses() if everything else ())), EXTERNAL]
    return select(attacks, columns)


def plan_pairs(
    isas: Iterable[str],
    pairs: Iterable[tuple[str, str]],
    *,
    engine: str = "unicorn",
    seed: int = 1,
    trials: int | None = None,
    setup: Setup | None = None,
) -> list[Cell]:
    """Checks every name before any work starts. A repeated one counts once."""
    chosen_isas = dict.fromkeys(map(find_isa, isas)) or ISAS
    setup = setup or Setup()
    for name in setup.require_blocked:
        find_attack(name)
    spec_of = cache(partial(_column, setup))
    chosen = [(find_attack(name), spec_of(text)) for name, text in dict.fromkeys(pairs)]
    find_engine(engine)
    for isa in chosen_isas if setup.has_tool else ():
        check_tools(setup, isa)
    setups = [setup.for_cell(attack.name, str(spec)) for attack, spec in chosen]
    return [
        Cell(isa, attack, spec, engine, seed, trials or usual_trials(attack, spec), own)
        for isa in chosen_isas
        for (attack, spec), own in zip(chosen, setups, strict=True)
    ]


def _column(setup: Setup, text: str) -> Spec:
    if text != EXTERNAL:
        return parse_defense(text)
    if not setup.has_tool:
        raise BadInput(f"{EXTERNAL} is the column of an outside tool; add --rewriter or --cc")
    return EXTERNAL_SPEC


def run_cells(
    cells: Sequence[Cell],
    *,
    jobs: int | None = None,
    finished: Callable[[CellResult], object] = lambda result: None,
    scheduler: str | None = None,
) -> list[CellResult]:
    """The results in the order of `cells`, whatever the order in which `finished` saw them.

    With the address of a Dask `scheduler`, its workers run the cells.
    """
    results = {}
    rows: dict[StackRow, StackRow] = {}
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        products = make_products(cells, Path(folder), jobs)
        if scheduler is None:
            outcomes = judge_here(cells, products, jobs)
        else:
            from rewritelab.cluster import judge_on_cluster

            outcomes = judge_on_cluster(cells, products, jobs, scheduler)
        with closing(outcomes):
            for n, outcome in outcomes:
                kept = replace(outcome, pictures=sharing_rows(outcome.pictures, rows))
                results[n] = CellResult(cells[n], kept, _expectation(cells[n]))
                finished(results[n])
    return [results[n] for n in range(len(cells))]


def _expectation(cell: Cell) -> Expectation | None:
    if cell.is_required:
        return Expectation("blocked", "This run requires it.", REQUIRED)
    return expectation_for(cell.attack.name, cell.defense)


def passed(results: Sequence[CellResult]) -> bool:
    """A run that tested nothing has not passed."""
    verdicts = {result.outcome.verdict for result in results}
    tested = bool(verdicts - {"untestable"})
    return tested and "error" not in verdicts and not any(r.unexpected for r in results)
