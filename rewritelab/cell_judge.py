"""Builds and defends the victims of some cells, and hands each cell to the attack oracle."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rewritelab.attacks.model import Victim
from rewritelab.cell import Cell
from rewritelab.emu.engine import find_engine
from rewritelab.isa import Isa
from rewritelab.isa.compiler import CompileError, cached_program
from rewritelab.isa.effects import semantics
from rewritelab.isa.errors import LabError
from rewritelab.oracles.attack import Outcome, Rewriter, judge_attack, run_control
from rewritelab.rewriters import Spec
from rewritelab.rewriters.bastion.options import BASTION
from rewritelab.rewriters.bastion.source import build_protected
from rewritelab.rewriters.cache import cached_rewrite, rewriter_digest
from rewritelab.rewriters.driver import warm_up


@dataclass(frozen=True)
class Products:
    """What the user's own tools made for one run. It is never cached.

    All its files lie in `folder`, which a cluster's workers get under the same path.
    """

    folder: Path


def make_products(cells: Sequence[Cell], folder: Path) -> Products:
    return Products(folder)


def defender(defense: Spec, victim: Victim, isa: Isa, flags: Sequence[str] = ()) -> Rewriter:
    """What writes the defended victim. The source path has no use for the undefended program."""
    if _is_from_source(defense):
        return lambda _, out: build_protected(victim.sources, isa, str(defense), out, flags=flags)
    return lambda program, out: cached_rewrite(program, str(defense), out)


class Judge:
    """Does once, before the cells' processes are forked, what each would otherwise repeat."""

    def __init__(self, cells: Sequence[Cell], products: Products, jobs: int) -> None:
        self._products = products
        wanted = list(dict.fromkeys((cell.attack.victim, cell.isa) for cell in cells))
        with ThreadPoolExecutor(jobs) as pool:  # nearly all of the work is the compiler's
            try:
                built = [pool.submit(cached_program, victim.sources, isa) for victim, isa in wanted]
                chores = [pool.submit(_attempt, chore) for chore in _chores(cells)]
                for isa in {isa for _, isa in wanted}:
                    isa.disassembler()
                    semantics(isa)
                rewriter_digest()
                self._victims = {
                    key: path.result() for key, path in zip(wanted, built, strict=True)
                }
                for chore in chores:
                    chore.result()
            except CompileError as failure:
                raise LabError(f"a victim does not build: {failure}") from None
            finally:
                pool.shutdown(cancel_futures=True)

    def control(self, cell: Cell) -> Outcome:
        victim = self._victims[cell.attack.victim, cell.isa]
        return run_control(cell.attack, victim, find_engine(cell.engine), seed=cell.seed)

    def judge(self, cell: Cell, control: Outcome | None) -> Outcome:
        return judge_attack(
            cell.attack,
            self._victims[cell.attack.victim, cell.isa],
            defender(cell.defense, cell.attack.victim, cell.isa),
            find_engine(cell.engine),
            seed=cell.seed,
            trials=cell.trials,
            needs=cell.defense.needs_on(cell.isa),
            control=control,
            copier=defender(cell.defense.without_followers, cell.attack.victim, cell.isa),
        )


def _is_from_source(defense: Spec) -> bool:
    bastions = (layer for layer in defense.layers if layer.defense.name == BASTION)
    return any(layer.options["from"] == "source" for layer in bastions)


def _chores(cells: Sequence[Cell]) -> list[Callable[[], None]]:
    """They fill the caches of plugins and instrumented victims, which cells would race to do."""
    columns = {(cell.isa, str(cell.defense)): cell for cell in cells}
    sources = {(c.attack.victim, c.isa): c for c in cells if _is_from_source(c.defense)}
    return [
        *(partial(warm_up, cell.defense, cell.isa) for cell in columns.values()),
        *(partial(_instrument, cell) for cell in sources.values()),
    ]


def _instrument(cell: Cell) -> None:
    victim = cell.attack.victim
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        build_protected(victim.sources, cell.isa, str(cell.defense), Path(folder, victim.name))


def _attempt(chore: Callable[[], None]) -> None:
    """One that is at fault is left for its own cells to report."""
    with suppress(LabError):
        chore()
