"""What `run` says once the guest has ended: remarks for people, fields for JSON, an exit code."""

import os
import shlex
import signal
from collections.abc import Iterator, Sequence

from rewritelab.cli.run_death import describe_place
from rewritelab.emu.guest import Observation
from rewritelab.isa import Isa

_LIMIT_REACHED = 124
_SIGNAL_BASE = 128
_NAMED = 5
_DEATH_FIELDS = ("why", "address", "module", "offset")

# As in a shell: whoever pressed Ctrl-C or closed the pipe knows already.
_QUIET_SIGNALS = (signal.SIGINT, signal.SIGPIPE)

_FLAG_OF_LIMIT = {
    "time limit": "--timeout",
    "memory limit": "--max-memory",
    "output limit": "--max-output",
    "files held": "--max-output",
    "processes": "--max-processes",
    "open files": "--max-open-files",
}


def exit_code(observation: Observation) -> int:
    if observation.status is not None:
        return observation.status
    return _SIGNAL_BASE + observation.signal if observation.signal else _LIMIT_REACHED


def result_fields(observation: Observation) -> dict[str, object]:
    death = observation.death
    return {
        "status": observation.status,
        "signal": observation.signal,
        "limit": observation.limit,
        "death": death and {name: getattr(death, name) for name in _DEATH_FIELDS},
        "unsupported": list(observation.unsupported),
        "files": sorted(observation.files or ()),
        "denied": list(observation.denied),
    }


def remarks(program: str, isa: Isa, observation: Observation) -> Iterator[str]:
    if observation.denied:
        paths = sorted(observation.denied)
        yield f"denied access to {_some(paths)}; allow it with {_flags('--readable', paths)}"
    if observation.files:
        paths = sorted(observation.files)
        flags = _flags("--writable", [os.path.dirname(path) for path in paths])
        yield f"discarded writes to {_some(paths)}; keep them with {flags}"
    for path, reason in observation.unrunnable[:_NAMED]:
        yield (
            f"the guest could not execute {path}: {reason}; "
            f"run `rewritelab sysroot --isa {isa} DIR PACKAGE` and add --sysroot DIR"
        )
    # Programs try new calls and fall back, so this matters only when something went wrong.
    if observation.unsupported and observation.status != 0:
        yield f"unsupported system calls: {_some(observation.unsupported)}; try --engine qemu"
    if observation.limit:
        limit = observation.limit
        raising = [flag for words, flag in _FLAG_OF_LIMIT.items() if words in limit]
        remedy = f"; raise it with {raising[0]}" if raising and "deadlock" not in limit else ""
        yield f"{program}: {limit}{remedy}"
    elif observation.signal and observation.signal not in _QUIET_SIGNALS:
        death = observation.death
        why = f": {death.why}" if death and death.why else ""
        if why and observation.signal == signal.SIGILL and "--engine" not in why:
            why += "; if only our CPU model lacks it, try --engine qemu"
        yield f"{program}: killed by {signal_name(observation.signal)}{why}"
        if death and death.why:
            yield from (f"  {line}" for line in describe_place(death, isa))


def signal_name(number: int) -> str:
    try:
        return f"{signal.Signals(number).name} ({signal.strsignal(number)})"
    except ValueError:
        return f"signal {number}"


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _flags(flag: str, paths: Sequence[str]) -> str:
    """The flag for each of the fewest folders on the host that hold all the paths."""
    folders: list[str] = []
    for folder in sorted(set(map(_nearest_folder, paths)), key=lambda name: name.split("/")):
        if not folders or os.path.commonpath([folders[-1], folder]) != folders[-1]:
            folders.append(folder)
    return " ".join(f"{flag} {shlex.quote(folder)}" for folder in folders[:_NAMED])


def _nearest_folder(path: str) -> str:
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path
