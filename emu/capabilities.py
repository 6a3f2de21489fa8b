"""Finds out what an engine can do here by running a small guest on it, not by assuming."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rewritelab.emu.engine import ENGINES, Engine, find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import ISAS, Isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import LabError

CAPABILITIES = {
    "execute-only": "code can be made unreadable",
    "fixed-addresses": "a program loads at the same address each time",
    "repeatable": "clocks and random bytes follow the seed",
    "instruction-counts": "it can say which code ran",
    "mremap-alias": "mremap gives a page a second address",
    "vfork": "a vfork child shares its parent's memory",
    "execve": "a program that the guest executes stays on the engine",
    "vdso": "there is a vDSO",
    "seccomp": "a filter can refuse system calls",
    "ptrace": "a process can be traced",
    "call-monitor": "a filter can hand a process's calls to a child that traces it",
}

_SOURCE = Path(__file__).with_name("probe.c")
_LIMITS = Limits(seconds=30)


@dataclass(frozen=True)
class Checkup:
    engine: str
    isa: str
    obstacle: str | None
    """Why no guest runs, with the remedy where there is one."""
    capabilities: tuple[str, ...] = ()


@cache
def capabilities(engine: Engine, isa: Isa) -> tuple[str, ...]:
    """The names in CAPABILITIES that hold. Raises LabError if the engine runs no guest at all."""
    if obstacle := engine.obstacle(isa):
        raise LabError(obstacle)
    guest = Guest(cached_program([_SOURCE], isa), limits=_LIMITS, profile=True)
    runs = [run_guest(engine, guest) for _ in range(2)]
    for seen in runs:
        if seen.status != 0:
            said = seen.limit or seen.stderr.decode(errors="replace").strip() or "it gave no answer"
            raise LabError(f"{engine.name} failed on a small {isa} program: {said}")
    # A line counts if both runs gave it, with the same value after the name.
    first, second = (set(seen.stdout.decode().splitlines()) for seen in runs)
    found = {line.split()[0] for line in first & second}
    if runs[0].profile:
        found.add("instruction-counts")
    return tuple(name for name in CAPABILITIES if name in found)


def examine() -> list[Checkup]:
    """Every engine with every ISA."""
    pairs = [(engine, isa) for engine in ENGINES for isa in ISAS]
    with ThreadPoolExecutor(len(ISAS)) as pool:
        return list(pool.map(lambda pair: _examine(*pair), pairs))


def _examine(name: str, isa: Isa) -> Checkup:
    try:
        return Checkup(name, isa.name, None, capabilities(find_engine(name), isa))
    except LabError as error:
        return Checkup(name, isa.name, str(error))
    except ImportError as error:
        return Checkup(name, isa.name, f"{name} cannot be loaded: {error}; reinstall rewritelab")
