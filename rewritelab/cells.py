"""Plans and runs the matrix. Expectations are looked up here, after the judge has spoken."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from rewritelab.attacks import find_attack
from rewritelab.attacks.expectations import expectations
from rewritelab.cell import Cell, CellResult, usual_trials
from rewritelab.cell_judge import defender, make_products
from rewritelab.cell_pool import judge_here
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, find_isa
from rewritelab.rewriters import parse_defense
from rewritelab.selection import default_defenses, select

__all__ = [
    "Cell",
    "CellResult",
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
) -> list[Cell]:
    """The cells of `select`. No ISAs means all."""
    pairs = select(list(attacks), list(defenses))
    return plan_pairs(isas, pairs, engine=engine, seed=seed, trials=trials)


def plan_pairs(
    isas: Iterable[str],
    pairs: Iterable[tuple[str, str]],
    *,
    engine: str = "unicorn",
    seed: int = 1,
    trials: int | None = None,
) -> list[Cell]:
    """Checks every name before any work starts. A repeated one counts once."""
    chosen_isas = dict.fromkeys(map(find_isa, isas)) or ISAS
    spec_of = cache(parse_defense)
    chosen = [(find_attack(name), spec_of(text)) for name, text in dict.fromkeys(pairs)]
    find_engine(engine)
    return [
        Cell(isa, attack, spec, engine, seed, trials or usual_trials(attack, spec))
        for isa in chosen_isas
        for attack, spec in chosen
    ]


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
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        products = make_products(cells, Path(folder))
        if scheduler is None:
            outcomes = judge_here(cells, products, jobs)
        else:
            from rewritelab.cluster import judge_on_cluster

            outcomes = judge_on_cluster(cells, products, jobs, scheduler)
        with closing(outcomes):
            for n, outcome in outcomes:
                cell = cells[n]
                expectation = expectations().get((cell.attack.name, cell.defense.canonical))
                results[n] = CellResult(cell, outcome, expectation)
                finished(results[n])
    return [results[n] for n in range(len(cells))]


def passed(results: Sequence[CellResult]) -> bool:
    """A run that tested nothing has not passed."""
    verdicts = {result.outcome.verdict for result in results}
    tested = bool(verdicts - {"untestable"})
    return tested and "error" not in verdicts and not any(r.unexpected for r in results)
