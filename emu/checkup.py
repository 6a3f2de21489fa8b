"""Finds out what each engine can do here by running a small guest, not by assuming."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rewritelab.emu.engine import ENGINES, find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import ISAS, Isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import LabError

_SOURCE = Path(__file__).with_name("probe.c")
_LIMITS = Limits(seconds=30)


@dataclass(frozen=True)
class Checkup:
    engine: str
    isa: str
    obstacle: str | None
    """Why no guest runs, with the remedy where there is one."""


def examine() -> list[Checkup]:
    pairs = [(engine, isa) for engine in ENGINES for isa in ISAS]
    with ThreadPoolExecutor(len(ISAS)) as pool:
        return list(pool.map(lambda pair: _examine(*pair), pairs))


def _examine(name: str, isa: Isa) -> Checkup:
    try:
        engine = find_engine(name)
        if obstacle := engine.obstacle(isa):
            return Checkup(name, isa.name, obstacle)
        seen = run_guest(engine, Guest(cached_program([_SOURCE], isa), limits=_LIMITS))
    except (LabError, ImportError) as error:
        return Checkup(name, isa.name, f"{name} cannot run {isa}: {error}")
    if (seen.status, seen.stdout) == (0, b"runs\n"):
        return Checkup(name, isa.name, None)
    said = seen.limit or seen.stderr.decode(errors="replace").strip() or "it gave no answer"
    return Checkup(name, isa.name, f"{name} failed on a small {isa} program: {said}")
