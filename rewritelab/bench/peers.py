"""The lab's own parts beside the tools that do the same job.

A side that does other work than the first has no time to speak of, so each run's output and ending
are compared, and a difference takes the place of the figures.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias
from zlib import crc32

from rewritelab.bench.timing import Sample, Spread, interleave, ratio, seconds, timed
from rewritelab.bench.workloads import Workload
from rewritelab.emu.engine import Engine, HostEngine, Launch, find_engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.session import run_guest
from rewritelab.isa import Isa, host_isa
from rewritelab.isa.errors import LabError, Refusal
from rewritelab.rewriters import rewrite

QILING_LAUNCHER = """
import sys
from qiling import Qiling
from qiling.const import QL_VERBOSE

machine = Qiling(sys.argv[2:], sys.argv[1], verbose=QL_VERBOSE.OFF)
machine.run()
sys.exit(machine.os.exit_code)
"""
"""Takes a sysroot, a program and its arguments."""

_OURSELVES = (sys.executable, "-c", "from rewritelab.cli import main; main()")
_REWRITTEN_WITH = "shadow-stack"

Subject: TypeAlias = Literal["engine", "hook", "rewriting"]
_Side: TypeAlias = Callable[[], object] | str
"""What runs it once and gives all that must agree; or why it cannot run here."""


@dataclass(frozen=True)
class Race:
    subject: Subject
    workload: str
    isa: Isa
    ours: str
    peer: str
    times: tuple[Spread, Spread] | None = None
    """Ours and the peer's."""
    failure: str | None = None
    """Why there are none, if that is the lab's fault."""
    note: str | None = None
    """Why there are none, if it is not."""

    @property
    def ratio(self) -> Spread | None:
        return self.times and ratio(*self.times)

    def as_json(self) -> dict[str, object]:
        time = None
        if self.times and self.ratio:
            time = self.ratio.as_json() | {
                "ours": self.times[0].values,
                "peer": self.times[1].values,
            }
        return {
            "subject": self.subject,
            "workload": self.workload,
            "isa": self.isa.name,
            "ours": self.ours,
            "peer": self.peer,
            "time": time,
            "failure": self.failure,
            "notes": [self.note] if self.note else [],
        }


class _Wrapped(HostEngine):
    """A command of this machine that runs the program which is named after it."""

    def __init__(self, *words: str) -> None:
        self.name, self._words = Path(words[0]).name, words

    def obstacle(self, isa: Isa) -> str | None:
        return None if shutil.which(self._words[0]) else f"{self.name} is not installed"

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        words = (*self._words, str(guest.program.absolute()), *guest.arguments)
        yield Launch(Path(str(shutil.which(words[0]))).absolute(), words, guest.environment)


def race_engines(workload: Workload, rounds: int, qiling: str | None) -> list[Race]:
    """`qiling` is a Python that has it. Ours is tried if none is named."""
    guest = workload.emulated or workload.timed
    sides = {name: _side(find_engine(name), guest, workload) for name in ("unicorn", "qemu")}
    if workload.isa == host_isa():
        sides["native"] = _side(find_engine("native"), guest, workload)
    if python := qiling or (importlib.util.find_spec("qiling") and sys.executable):
        engine = _Wrapped(python, "-c", QILING_LAUNCHER, str(guest.sysroot or "/"))
        sides["Qiling"] = _side(engine, guest, workload)
    else:
        sides["Qiling"] = "Qiling is not installed; name its Python with --qiling"
    # The real kernel, or else qemu-user, says what the program does.
    judges = [name for name in ("native", "qemu") if callable(sides.get(name))]
    pairs = [("unicorn", peer) for peer in sides if peer != "unicorn"]
    return _race("engine", workload, sides, (*judges, "unicorn")[0], pairs, rounds)


def race_hooks(workload: Workload, rounds: int) -> list[Race]:
    pairs = [("identity", "plain"), ("trace", "plain"), ("trace", "strace")]
    if workload.isa != host_isa():
        note = "hooks are timed natively, which takes a program of this machine's ISA"
        return [Race("hook", workload.name, workload.isa, *pair, note=note) for pair in pairs]
    native, guest = find_engine("native"), workload.timed
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        sides = {"plain": _side(native, guest, workload)}
        for plugin, options in (("identity", ""), ("trace", f",output={folder}/ours")):
            output = Path(folder, plugin, guest.program.name)
            output.parent.mkdir()
            try:
                rewrite(
                    guest.program,
                    f"syscall-hook:plugin={plugin}{options}",
                    output,
                    sysroot=guest.sysroot,
                )
                hooked = replace(guest, program=output, known_as=guest.program)
                sides[plugin] = _side(native, hooked, workload)
            except Refusal as refusal:
                sides[plugin] = f"it cannot be rewritten: {refusal.reason}"
        sides["strace"] = _side(_Wrapped("strace", "-f", "-o", f"{folder}/theirs"), guest, workload)
        return _race("hook", workload, sides, "plain", pairs, rounds)


def race_rewriting(workload: Workload, rounds: int) -> list[Race]:
    """Both are whole commands, on the program and on each library that is rewritten with it."""
    guest, isa = workload.timed, workload.isa
    names = (f"{isa.triple}-objdump", *["objdump"] * (isa == host_isa()))
    objdump = next(filter(shutil.which, names), None)
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        output, program = Path(folder, "out"), guest.program.absolute()
        words = ["rewrite", "--defense", _REWRITTEN_WITH, "-o", output, program]
        words += ["--sysroot", guest.sysroot] if guest.sysroot else []
        sides: dict[str, _Side] = {"objdump -d": f"{names[-1]} is not installed"}
        try:
            report = rewrite(program, _REWRITTEN_WITH, output, sysroot=guest.sysroot)
            sides["rewrite"] = partial(_command, [*_OURSELVES, *words], guest.limits.seconds)
            if objdump:
                files = [module.source for module in report.modules]
                sides["objdump -d"] = partial(
                    _command, [objdump, "-d", *files], guest.limits.seconds
                )
        except Refusal as refusal:
            sides["rewrite"] = f"it cannot be rewritten: {refusal.reason}"
        return _race("rewriting", workload, sides, "rewrite", [("rewrite", "objdump -d")], rounds)


def _command(words: list[object], limit: float | None) -> object:
    nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        subprocess.run([*map(str, words)], timeout=limit, check=True, **nothing)  # type: ignore[call-overload]
    except subprocess.SubprocessError:
        raise LabError("it fails, or takes too long") from None
    return True


def _side(engine: Engine, guest: Guest, workload: Workload) -> _Side:
    def run() -> object:
        seen = run_guest(engine, guest, workload.stdin)
        if seen.status is None:
            raise LabError(seen.limit or f"it dies of signal {seen.signal}")
        return seen.status, crc32(seen.stdout), len(seen.stdout)

    return engine.obstacle(workload.isa) or run


def _race(
    subject: Subject,
    workload: Workload,
    sides: Mapping[str, _Side],
    judge: str,
    pairs: list[tuple[str, str]],
    rounds: int,
) -> list[Race]:
    """A first run of each side warms the caches, and shows whether it does what `judge` does."""
    absent = {name: side for name, side in sides.items() if isinstance(side, str)}
    broken: dict[str, str] = {}

    def turn(name: str) -> Sample[object]:
        side = sides[name]
        try:
            return timed(side) if callable(side) and name not in broken else Sample(0, None)
        except LabError as error:
            broken[name] = f"{name}: {error}"
            return Sample(0, None)

    def check(name: str, samples: list[Sample[object]]) -> None:
        if name not in absent and any(each.output != expected for each in samples):
            broken.setdefault(name, f"{name}: its output or status differs from that of {judge}")

    expected = turn(judge).output
    for name in sides:
        check(name, [turn(name)])
    if judge in broken:
        absent |= dict.fromkeys(sides, f"the job fails or cannot be repeated ({broken[judge]})")
    samples = interleave(
        {name: partial(turn, name) for name in sides if name not in absent}, rounds
    )
    for name, own in samples.items():
        check(name, own)

    races = []
    for ours, peer in pairs:
        race = Race(subject, workload.name, workload.isa, ours, peer)
        if ours in broken and ours not in absent and judge not in broken:
            race = replace(race, failure=broken[ours])
        elif note := next(filter(None, map((broken | absent).get, (ours, peer, judge))), None):
            race = replace(race, note=note)
        else:
            race = replace(race, times=(seconds(samples[ours]), seconds(samples[peer])))
        races.append(race)
    return races
