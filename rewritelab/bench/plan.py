"""Which workloads each part of the benchmark takes, and the running of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rewritelab.bench.defenses import Cost, measure_costs, steps_of
from rewritelab.bench.peers import Race, race_engines, race_hooks, race_rewriting
from rewritelab.bench.workloads import BUNDLED, Workload, bundled
from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import Isa, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import Spec
from rewritelab.rewriters.oscar import OSCAR

PARTS = ("defenses", "engines", "hooks", "rewriting")

_REAL_PROGRAM = Path("/bin/sh")
"""The bundled programs are too small to time a rewriter on."""


@dataclass(frozen=True)
class Plan:
    defenses: Sequence[tuple[Workload, Sequence[Spec]]]
    races: Sequence[Callable[[], list[Race]]]
    rounds: int

    @property
    def steps(self) -> int:
        runs = (steps_of(workload, len(specs), self.rounds) for workload, specs in self.defenses)
        return sum(runs) + len(self.races)

    def run(self, advance: Callable[[], object]) -> tuple[list[Cost], list[Race]]:
        costs: list[Cost] = []
        races: list[Race] = []
        for workload, specs in self.defenses:
            costs += measure_costs(workload, specs, self.rounds, advance)
        for race in self.races:
            races += race()
            advance()
        return costs, races


def plan(
    parts: Sequence[str],
    specs: Sequence[Spec],
    own: Workload | None,
    isas: Sequence[Isa],
    limits: Limits,
    rounds: int,
    qiling: str | None,
) -> Plan:
    """`own` is the user's program, which then serves every part."""

    def workloads(*names: str) -> list[Workload]:
        return [own] if own else [bundled(name, isa, limits) for name in names for isa in isas]

    defenses: list[tuple[Workload, Sequence[Spec]]] = []
    if "defenses" in parts:
        on_heap = [] if own else [spec for spec in specs if _guards_the_heap(spec)]
        others = [spec for spec in specs if spec not in on_heap]
        for names, chosen in ((BUNDLED, others), (["objects"], on_heap)):
            defenses += [(workload, chosen) for workload in (workloads(*names) if chosen else ())]
    races: list[Callable[[], list[Race]]] = []
    if "engines" in parts:
        races += [partial(race_engines, each, rounds, qiling) for each in workloads(*BUNDLED)]
    if "hooks" in parts:
        every = workloads("calls")
        native = [each for each in every if each.isa == host_isa()]
        races += [partial(race_hooks, each, rounds) for each in native or every[:1]]
    if "rewriting" in parts:
        races.append(partial(race_rewriting, own or _real_program(limits), rounds))
    return Plan(defenses, races, rounds)


def _guards_the_heap(spec: Spec) -> bool:
    return any(layer.defense.name == OSCAR for layer in spec.layers)


def _real_program(limits: Limits) -> Workload:
    isa = read_elf(_REAL_PROGRAM).isa
    guest = Guest(_REAL_PROGRAM, sysroot=find_sysroot(isa, Path("/")), limits=limits)
    return Workload(str(_REAL_PROGRAM), isa, guest, guest)
