"""Runs cells on this machine's cores, in processes that may die without harm."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeAlias

from rewritelab.cell import Cell
from rewritelab.cell_judge import Judge
from rewritelab.cell_products import Products
from rewritelab.oracles.attack import Outcome, error, limits_for
from rewritelab.workers import Lost, all_cores, run_isolated

Outcomes: TypeAlias = Generator[tuple[int, Outcome], None, None]
"""Each with its cell's index, as it finishes. Closing it ends the cells that still run."""

_CELL_SECONDS = 120
_TRIAL_SECONDS = 60


def judge_here(cells: Sequence[Cell], products: Products, jobs: int | None) -> Outcomes:
    # One more fills the time in which a remote attacker's latency is waited out.
    processes = jobs or all_cores() + 1
    run = partial(run_isolated, processes=processes, seconds=_time_allowed, kind=lambda c: c.column)
    judge = Judge(cells, products, processes)
    # An attack with a budget takes longest, and started last would leave the other cores idle.
    order = sorted(range(len(cells)), key=lambda n: -cells[n].attack.budget)
    queue = [cells[n] for n in order]

    # A row shares its first control. If that is lost, each of its cells runs one of its own.
    sizes = Counter(cell.row for cell in cells)
    rows = list({cell.row: cell for cell in queue if sizes[cell.row] > 1}.values())
    with closing(run(judge.control, rows)) as runs:
        controls = {rows[n].row: answer for n, answer in runs if isinstance(answer, Outcome)}

    def work(cell: Cell) -> Outcome:
        return judge.judge(cell, controls.get(cell.row))

    with closing(run(work, queue)) as runs:
        for n, answer in runs:
            yield order[n], lost(answer.reason) if isinstance(answer, Lost) else answer


def lost(reason: str) -> Outcome:
    return error(f"the cell failed: {reason}")


def _time_allowed(cell: Cell) -> float:
    """The control is one more run of the attack, and as long as its budget allows."""
    one_run = limits_for(cell.attack).seconds or 0
    return _CELL_SECONDS + cell.trials * max(_TRIAL_SECONDS, 2 * one_run)
