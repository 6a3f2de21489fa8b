"""What defenses cost a workload: instructions and memory on the emulator, file size, and time.

A defended program that does other work than the plain one has no cost to speak of, so each run's
output is compared, and a difference takes the place of the figures.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from rewritelab.bench.designs import reported
from rewritelab.bench.timing import Spread, interleave, ratio, seconds, timed
from rewritelab.bench.workloads import Workload
from rewritelab.emu.capabilities import capabilities
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Observation
from rewritelab.emu.session import run_guest
from rewritelab.isa import Isa, host_isa
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.rewriters import Spec, rewrite

_TOO_SHORT = 0.02
"""Seconds below which a time is mostly that of starting."""


@dataclass(frozen=True)
class Figures:
    """Of the plain program and the defended one: a value to a round."""

    plain: Spread
    defended: Spread

    @property
    def ratio(self) -> Spread:
        return ratio(self.defended, self.plain)


@dataclass(frozen=True)
class Cost:
    workload: str
    isa: Isa
    defense: Spec
    instructions: Figures | None = None
    native: Figures | None = None
    functions: int = 0
    protected: int = 0
    failure: str | None = None
    """Why there are no figures."""
    notes: tuple[str, ...] = ()
    memory: Figures | None = None
    """The peak on the emulator, in bytes."""
    size: Figures | None = None
    """Of the program and the libraries that were rewritten with it."""

    def as_json(self) -> dict[str, object]:
        times, theirs = self.native, reported(self.defense)
        return {
            "subject": "defense",
            "workload": self.workload,
            "isa": self.isa.name,
            "defense": str(self.defense),
            "instructions": _exact_json(self.instructions),
            "native": times
            and times.ratio.as_json()
            | {"plain": times.plain.values, "defended": times.defended.values},
            "memory": _exact_json(self.memory),
            "size": _exact_json(self.size),
            "thesis": theirs
            and {"ratio": theirs.ratio, "exact": theirs.exact, "source": theirs.source},
            "functions": self.functions,
            "protected": self.protected,
            "failure": self.failure,
            "notes": self.notes,
        }


def _exact(plain: float, defended: float) -> Figures:
    return Figures(Spread((plain,)), Spread((defended,)))


def _exact_json(figures: Figures | None) -> dict[str, float] | None:
    if figures is None:
        return None
    plain, defended = figures.plain.median, figures.defended.median
    return {"ratio": figures.ratio.median, "plain": plain, "defended": defended}


class _Run(NamedTuple):
    ending: str
    ran_through: bool
    output: tuple[int, int]
    """A checksum of stdout and its length: the rounds' outputs together could fill the memory."""
    amount: float
    """Instructions or seconds."""
    denied: tuple[str, ...]
    memory: int


def executed_instructions(observation: Observation) -> int:
    return sum(block.instructions * block.executions for block in observation.profile or ())


def steps_of(workload: Workload, defenses: int, rounds: int) -> int:
    """How often `measure_costs` calls `advance`, if nothing fails."""
    return (defenses + 1) * (1 + rounds * (workload.isa == host_isa()))


def measure_costs(
    workload: Workload,
    defenses: Sequence[Spec],
    rounds: int,
    advance: Callable[[], object] = lambda: None,
) -> list[Cost]:
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        return _Bench(workload, Path(folder), advance).measure(defenses, rounds)


class _Bench:
    """Programs are known by the index of their defense, and the plain one by None."""

    def __init__(self, workload: Workload, folder: Path, advance: Callable[[], object]) -> None:
        self._workload, self._folder, self._advance = workload, folder, advance

    def measure(self, defenses: Sequence[Spec], rounds: int) -> list[Cost]:
        plain = self._plain(self._count(None), "on the emulator")
        self._advance()
        costs = []
        for n, defense in enumerate(defenses):
            costs.append(self._counted(n, self._rewritten(n, defense), plain))
            self._advance()
        if self._workload.isa == host_isa():
            costs = self._timed(costs, rounds, plain.ending)
        return costs

    def _rewritten(self, n: int, defense: Spec) -> Cost:
        guest = self._workload.counted
        cost = Cost(self._workload.name, self._workload.isa, defense)
        output = self._guest(guest, n).program
        output.parent.mkdir()
        try:
            report = rewrite(guest.program, str(defense), output, sysroot=guest.sysroot)
        except Refusal as refusal:
            return replace(cost, failure=f"it cannot be rewritten: {refusal.reason}")
        functions = [each for module in report.modules for each in module.manifest.functions]
        protected = sum(function.reason is None for function in functions)
        files = ((module.source, module.output) for module in report.modules)
        size = _exact(*(sum(map(os.path.getsize, side)) for side in zip(*files, strict=True)))
        return replace(cost, functions=len(functions), protected=protected, size=size)

    def _counted(self, n: int, cost: Cost, plain: _Run) -> Cost:
        if cost.failure:
            return cost
        if lack := self._lack(cost.defense, "unicorn"):
            return _noted(cost, f"the emulator lacks {lack}, so instructions are not counted")
        run = self._count(n)
        cost = _compared(cost, [plain], [run], partial(self._count, None, 1), "on the emulator")
        if cost.failure:
            return cost
        if plain.ending != "status 0":
            cost = _noted(cost, f"on the emulator the plain program ends with {plain.ending}")
            for path in plain.denied[:1]:
                cost = _noted(cost, f"it may not read {path} there; allow that with --readable")
        memory = _exact(plain.memory, run.memory)
        return replace(cost, instructions=_exact(plain.amount, run.amount), memory=memory)

    def _timed(self, costs: list[Cost], rounds: int, emulated_ending: str) -> list[Cost]:
        chosen = []
        for n, cost in enumerate(costs):
            if lack := self._lack(cost.defense, "native"):
                costs[n] = _noted(cost, f"this machine lacks {lack}, so no time is taken")
            elif not cost.failure:
                chosen.append(n)
        if not chosen:
            return costs
        warming = self._plain(self._time(None), "natively")

        def turn(n: int | None) -> _Run:
            run = self._time(n)
            self._advance()
            return run

        runs = interleave({n: partial(turn, n) for n in (None, *chosen)}, rounds)
        if odd := next((run for run in runs[None] if run.ending != warming.ending), None):
            raise BadInput(
                f"{self._workload.name}: ends with {warming.ending} at first, and later with "
                f"{odd.ending}; choose a job that can be repeated"
            )
        plain = _times(runs[None])
        for n in chosen:
            again = partial(self._time, None)
            cost = _compared(costs[n], [warming, *runs[None]], runs[n], again, "natively")
            if plain.median < _TOO_SHORT:
                cost = _noted(cost, "it is too short to time well: starting takes most of it")
            if warming.ending != emulated_ending:
                note = f"natively it ends with {warming.ending}, so the emulator's count is dropped"
                cost = replace(_noted(cost, note), instructions=None, memory=None)
            native = None if cost.failure else Figures(plain, _times(runs[n]))
            costs[n] = replace(cost, native=native)
        return costs

    def _plain(self, run: _Run, where: str) -> _Run:
        if not run.ran_through:
            raise BadInput(
                f"{self._workload.name}: cannot be measured, since {where} the plain program ends "
                f"with {run.ending}"
            )
        return run

    def _lack(self, defense: Spec, engine: str) -> str:
        needs = defense.needs_to_run
        lacking = needs and needs.difference(capabilities(find_engine(engine), self._workload.isa))
        return ", ".join(sorted(lacking))

    def _guest(self, guest: Guest, n: int | None) -> Guest:
        if n is None:
            return guest
        program = self._folder / str(n) / guest.program.name
        readable = (*guest.readable, guest.program.absolute().parent)
        return replace(guest, program=program, known_as=guest.program, readable=readable)

    def _count(self, n: int | None, variation: int = 0) -> _Run:
        """A variation has other random bytes, clock readings and addresses."""
        guest = replace(
            self._guest(self._workload.counted, n),
            profile=True,
            seed=1 + variation,
            schedule=variation,
            mapping_gap=variation << 20,
        )
        seen = run_guest(find_engine("unicorn"), guest, self._workload.stdin)
        return _run(seen, executed_instructions(seen))

    def _time(self, n: int | None) -> _Run:
        guest = self._guest(self._workload.timed, n)
        sample = timed(lambda: run_guest(find_engine("native"), guest, self._workload.stdin))
        return _run(sample.output, seconds([sample]).median)


def _run(seen: Observation, amount: float) -> _Run:
    if seen.limit:
        ending = f"a limit: {seen.limit}"
    else:
        ending = f"signal {seen.signal}" if seen.signal else f"status {seen.status}"
    output = (crc32(seen.stdout), len(seen.stdout))
    return _Run(ending, seen.status is not None, output, amount, seen.denied, seen.peak_memory or 0)


def _times(runs: Sequence[_Run]) -> Spread:
    return Spread(tuple(run.amount for run in runs))


def _noted(cost: Cost, note: str) -> Cost:
    return replace(cost, notes=tuple(dict.fromkeys((*cost.notes, note))))


def _compared(
    cost: Cost,
    plain: Sequence[_Run],
    defended: Sequence[_Run],
    again: Callable[[], _Run],
    where: str,
) -> Cost:
    """`again` runs the plain program once more, to see whether its own output varies."""
    endings, outputs = {run.ending for run in plain}, {run.output for run in plain}
    if odd := next((run for run in defended if run.ending not in endings), None):
        failure = f"{where} it ends with {odd.ending}, and the plain program with {plain[0].ending}"
    elif all(run.output in outputs for run in defended):
        return cost
    elif len(outputs) > 1 or again().output not in outputs:
        return _noted(cost, f"{where} its output varies by itself, so it is not compared")
    else:
        failure = f"{where} its output differs from the plain program's; `verify` can say where"
    return replace(cost, failure=failure, instructions=None, memory=None, size=None)
