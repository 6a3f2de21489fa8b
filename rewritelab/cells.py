"""Plans and runs the matrix. Expectations are looked up here, after the judge has spoken."""

import os
import shlex
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from rewritelab.attacks import Attack, find_attack
from rewritelab.attacks.expectations import Expectation, expectations
from rewritelab.attacks.model import Victim
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, Isa, find_isa
from rewritelab.isa.compiler import CompileError, cached_program
from rewritelab.isa.effects import semantics
from rewritelab.isa.errors import LabError
from rewritelab.oracles.attack import (
    Outcome,
    Rewriter,
    default_trials,
    error,
    judge_attack,
    limits_for,
    run_control,
)
from rewritelab.rewriters import Spec, parse_defense, rewrite
from rewritelab.rewriters.bastion.options import BASTION
from rewritelab.rewriters.bastion.source import build_protected
from rewritelab.rewriters.driver import warm_up
from rewritelab.selection import default_defenses, select
from rewritelab.workers import Lost, run_isolated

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

_CELL_SECONDS = 120
_TRIAL_SECONDS = 60


@dataclass(frozen=True)
class Cell:
    isa: Isa
    attack: Attack
    defense: Spec
    engine: str
    seed: int
    trials: int

    @property
    def replay(self) -> str:
        words = ["rewritelab", "attack", self.attack.name, "--isa", self.isa.name]
        words += ["--defense", str(self.defense), "--engine", self.engine, "--seed", str(self.seed)]
        if self.trials != _usual_trials(self.attack, self.defense):
            words += ["--trials", str(self.trials)]
        return shlex.join(words)


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    outcome: Outcome
    expectation: Expectation | None

    @property
    def unexpected(self) -> bool:
        """The cell was tested, and contradicts the prediction."""
        return (
            self.expectation is not None
            and self.outcome.verdict in ("succeeded", "blocked")
            and self.outcome.verdict != self.expectation.verdict
        )

    def as_json(self) -> dict[str, object]:
        return {
            "isa": self.cell.isa.name,
            "engine": self.cell.engine,
            "attack": self.cell.attack.name,
            "defense": str(self.cell.defense),
            "verdict": self.outcome.verdict,
            "expected": self.expectation.verdict if self.expectation else None,
            "cause": asdict(self.outcome.cause),
            "trials": self.outcome.trials,
            "successes": self.outcome.successes,
            "replay": self.cell.replay,
            "controls": asdict(self.outcome.controls),
            "steps": [asdict(step) for step in self.outcome.steps],
            "failed_step": self.outcome.failed_step,
            "probes": self.outcome.probes,
        }


def _usual_trials(attack: Attack, defense: Spec) -> int:
    return default_trials(attack, randomizes=defense.randomizes)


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
    chosen = [(find_attack(name), parse_defense(text)) for name, text in dict.fromkeys(pairs)]
    find_engine(engine)
    return [
        Cell(isa, attack, spec, engine, seed, trials or _usual_trials(attack, spec))
        for isa in chosen_isas
        for attack, spec in chosen
    ]


def defender(defense: Spec, victim: Victim, isa: Isa, flags: Sequence[str] = ()) -> Rewriter:
    """What writes the defended victim. The source path has no use for the undefended program."""
    if _is_from_source(defense):
        return lambda _, out: build_protected(victim.sources, isa, str(defense), out, flags=flags)
    return lambda program, out: rewrite(program, str(defense), out)


def _is_from_source(defense: Spec) -> bool:
    bastions = (layer for layer in defense.layers if layer.defense.name == BASTION)
    return any(layer.options["from"] == "source" for layer in bastions)


def run_cells(
    cells: Sequence[Cell],
    *,
    jobs: int | None = None,
    finished: Callable[[CellResult], object] = lambda result: None,
) -> list[CellResult]:
    """The results in the order of `cells`, whatever the order in which `finished` saw them."""
    try:
        victims = {
            (victim, isa): cached_program(victim.sources, isa)
            for victim, isa in dict.fromkeys((cell.attack.victim, cell.isa) for cell in cells)
        }
    except CompileError as failure:
        raise LabError(f"a victim does not build: {failure}") from None

    for isa in {isa for _, isa in victims}:
        isa.disassembler()  # imported here once, and not in the process of every cell
        semantics(isa)
    _prepare_plugins(cells)
    _prepare_sources(cells)

    def control(cell: Cell) -> Outcome:
        victim = victims[cell.attack.victim, cell.isa]
        return run_control(cell.attack, victim, find_engine(cell.engine), seed=cell.seed)

    def judge(cell: Cell) -> Outcome:
        return judge_attack(
            cell.attack,
            victims[cell.attack.victim, cell.isa],
            defender(cell.defense, cell.attack.victim, cell.isa),
            find_engine(cell.engine),
            seed=cell.seed,
            trials=cell.trials,
            needs=cell.defense.needs_on(cell.isa),
            control=controls.get(_row(cell)),
            copier=defender(cell.defense.without_followers, cell.attack.victim, cell.isa),
        )

    seconds = max(map(_time_allowed, cells), default=0)
    processes = jobs or len(os.sched_getaffinity(0))
    # A row shares its first control. If that is lost, each of its cells runs one of its own.
    sizes = Counter(map(_row, cells))
    rows = list({_row(cell): cell for cell in cells if sizes[_row(cell)] > 1}.values())
    controls = {
        _row(rows[n]): answer
        for n, answer in run_isolated(control, rows, processes=processes, seconds=seconds)
        if isinstance(answer, Outcome)
    }
    results = {}
    for n, answer in run_isolated(judge, cells, processes=processes, seconds=seconds):
        cell = cells[n]
        outcome = error(f"the cell failed: {answer.reason}") if isinstance(answer, Lost) else answer
        expectation = expectations().get((cell.attack.name, cell.defense.canonical))
        results[n] = CellResult(cell, outcome, expectation)
        finished(results[n])
    return [results[n] for n in range(len(cells))]


def _prepare_plugins(cells: Sequence[Cell]) -> None:
    """Compiled here once. One that is at fault is left for its own cells to report."""
    for cell in {(cell.isa, str(cell.defense)): cell for cell in cells}.values():
        with suppress(LabError):
            warm_up(cell.defense, cell.isa)


def _prepare_sources(cells: Sequence[Cell]) -> None:
    """Fills the cache of instrumented victims, which the cells would otherwise race to do."""
    built = {(c.attack.victim, c.isa): c.defense for c in cells if _is_from_source(c.defense)}
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        for (victim, isa), defense in built.items():
            with suppress(LabError):
                build_protected(victim.sources, isa, str(defense), Path(folder, victim.name))


def _row(cell: Cell) -> tuple[Attack, Isa, str, int]:
    return cell.attack, cell.isa, cell.engine, cell.seed


def _time_allowed(cell: Cell) -> float:
    """The control is one more run of the attack, and as long as its budget allows."""
    one_run = limits_for(cell.attack).seconds or 0
    return _CELL_SECONDS + cell.trials * max(_TRIAL_SECONDS, 2 * one_run)


def passed(results: Sequence[CellResult]) -> bool:
    """A run that tested nothing has not passed."""
    verdicts = {result.outcome.verdict for result in results}
    tested = bool(verdicts - {"untestable"})
    return tested and "error" not in verdicts and not any(r.unexpected for r in results)
