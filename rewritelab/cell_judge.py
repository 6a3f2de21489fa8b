"""Builds and defends the victims of some cells, and hands each cell to the attack oracle."""

import tempfile
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from rewritelab.attacks import VICTIMS
from rewritelab.attacks.model import Victim
from rewritelab.attacks.victims.linking import (
    DYNAMIC,
    FREESTANDING,
    HOSTED_FLAGS,
    cached_victim,
    sources_of,
)
from rewritelab.cell import Cell
from rewritelab.cell_products import Missing, Products, Role, obstacle_of
from rewritelab.emu.engine import find_engine
from rewritelab.isa import Isa
from rewritelab.isa.compiler import CompileError
from rewritelab.isa.effects import semantics
from rewritelab.isa.errors import LabError
from rewritelab.oracles.attack import (
    Cause,
    Controls,
    Outcome,
    Rewriter,
    error,
    judge_attack,
    run_control,
)
from rewritelab.oracles.attack_stage import Placed
from rewritelab.rewriters import Spec
from rewritelab.rewriters.bastion.options import BASTION
from rewritelab.rewriters.bastion.source import build_protected
from rewritelab.rewriters.cache import cached_rewrite, rewriter_digest
from rewritelab.rewriters.driver import warm_up

_Build: TypeAlias = tuple[Victim, Isa, str, Path | None]


def defender(
    defense: Spec,
    victim: Victim,
    isa: Isa,
    flags: Sequence[str] = (),
    *,
    link: str = FREESTANDING,
    sysroot: Path | None = None,
) -> Rewriter:
    """What writes the defended victim. The source path has no use for the undefended program."""
    if not _is_from_source(defense):
        return lambda program, out: cached_rewrite(program, str(defense), out, sysroot=sysroot)
    sources, libc = sources_of(victim, link), link != FREESTANDING
    flags = (*HOSTED_FLAGS, *flags) if libc else flags
    return lambda _, out: build_protected(sources, isa, str(defense), out, libc=libc, flags=flags)


class Judge:
    """Does once, before the cells' processes are forked, what each would otherwise repeat."""

    def __init__(self, cells: Sequence[Cell], products: Products, jobs: int) -> None:
        self._products = products
        self._column: Hashable = None
        self._working: set[int] = set()
        cells = [cell for cell in cells if not self._obstacle(cell)]
        wanted = list(dict.fromkeys(map(_build_of, cells)))
        with ThreadPoolExecutor(jobs) as pool:  # nearly all of the work is the compiler's
            try:
                built = [pool.submit(_built, *build) for build in wanted]
                chores = [pool.submit(_attempt, chore) for chore in _chores(cells)]
                for isa in {cell.isa for cell in cells}:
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
        victim = self._undefended(cell)
        return victim if isinstance(victim, Outcome) else self._attack(cell, victim)

    def judge(self, cell: Cell, control: Outcome | None) -> Outcome:
        if obstacle := self._obstacle(cell):
            return _untestable(obstacle)
        victim = self._undefended(cell)
        if isinstance(victim, Outcome):
            return victim
        if cell.column is None or cell.column != self._column:
            self._column, self._working = cell.column, set()
        outcome = judge_attack(
            cell.attack,
            victim,
            self._defender(cell, cell.defense, "target"),
            find_engine(cell.engine),
            seed=cell.seed,
            trials=cell.trials,
            needs=cell.defense.needs_on(cell.isa),
            # The cell that stood for the row may have been the only one with an obstacle.
            control=None if control and control.verdict == "untestable" else control,
            copier=self._defender(cell, cell.defense.without_followers, "copied"),
            sysroot=cell.setup.sysroot,
            working=self._working,
        )
        if outcome.verdict == "blocked" and cell.setup.cc and cell.setup.cc_control is None:
            return self._doubt(cell, outcome) or outcome
        return outcome

    def _doubt(self, cell: Cell, blocked: Outcome) -> Outcome | None:
        """Another compiler's code alone can make an attack miss, which is no defense."""
        plain = self._products.get(cell, "victim")
        if isinstance(plain, Placed):
            cause = self._attack(cell, plain.program).cause
            # A check in both builds is that of a compiler which hardens without being asked.
            if cause.kind == "goal" or cause.kind == blocked.cause.kind == "check":
                return None
            problem = f"the attack fails too ({cause.detail})"
        else:
            problem = f"the victim was not built ({plain and plain.reason})"
        detail = f"without the flags of --cc, {problem}; name a plain build with --cc-control"
        return replace(error(detail), controls=Controls(False, True), steps=blocked.steps)

    def _attack(self, cell: Cell, victim: Path) -> Outcome:
        engine = find_engine(cell.engine)
        return run_control(cell.attack, victim, engine, seed=cell.seed, sysroot=cell.setup.sysroot)

    def _obstacle(self, cell: Cell) -> str | None:
        if cell.setup.victim_link == DYNAMIC and _is_from_source(cell.defense):
            return f"{BASTION} links statically when it builds from source; use from=binary"
        made = (self._products.get(cell, role) for role in ("target", "victim"))
        reasons = (each.reason for each in made if isinstance(each, Missing) and each.untestable)
        return next(reasons, None) or obstacle_of(cell)

    def _undefended(self, cell: Cell) -> Path | Outcome:
        made = self._products.get(cell, "victim") if cell.setup.cc_control else None
        if isinstance(made, Missing):
            return error(f"the undefended victim was not built: {made.reason}")
        built = made.program if made else self._victims.get(_build_of(cell))
        return built or _untestable("its victim was not built")

    def _defender(self, cell: Cell, defense: Spec, role: Role) -> Rewriter:
        if not cell.is_external:
            link, sysroot = cell.setup.victim_link, cell.setup.sysroot
            return defender(defense, cell.attack.victim, cell.isa, link=link, sysroot=sysroot)

        def made_earlier(_program: Path, _output: Path) -> Placed:
            made = self._products.get(cell, role) or Missing("the tool was not run for it")
            if isinstance(made, Missing):
                raise LabError(made.reason)
            return made

        return made_earlier


def _untestable(obstacle: str) -> Outcome:
    return Outcome("untestable", Cause("capability", obstacle))


def _built(victim: Victim, isa: Isa, link: str, sysroot: Path | None) -> Path | Outcome:
    """Another package's victim that does not build costs only its own cells."""
    try:
        return cached_victim(victim, isa, link, sysroot)
    except CompileError as failure:
        if VICTIMS.get(victim.name) == victim:
            raise
        return error(f"the victim does not build: {failure}")


def _build_of(cell: Cell) -> _Build:
    return cell.attack.victim, cell.isa, cell.setup.victim_link, cell.setup.sysroot


def _is_from_source(defense: Spec) -> bool:
    bastions = (layer for layer in defense.layers if layer.defense.name == BASTION)
    return any(layer.options["from"] == "source" for layer in bastions)


def _chores(cells: Sequence[Cell]) -> list[Callable[[], None]]:
    """They fill the caches of plugins and instrumented victims, which cells would race to do."""
    columns = {(cell.isa, str(cell.defense)): cell for cell in cells}
    sources = {_build_of(c): c for c in cells if _is_from_source(c.defense)}
    return [
        *(partial(warm_up, cell.defense, cell.isa) for cell in columns.values()),
        *(partial(_instrument, cell) for cell in sources.values()),
    ]


def _instrument(cell: Cell) -> None:
    victim = cell.attack.victim
    build = defender(cell.defense, victim, cell.isa, link=cell.setup.victim_link)
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        build(Path(folder), Path(folder, victim.name))


def _attempt(chore: Callable[[], None]) -> None:
    """One that is at fault is left for its own cells to report."""
    with suppress(LabError):
        chore()
