"""Reads how a victim ended, and how its forked workers did.

No engine reports the death of a grandchild, so a victim that forks logs it to the stderr that its
workers share. The judge reads that stream, and an attack cannot.
"""

import re
import signal

from rewritelab.emu.guest import Observation

FAULTS = {
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGTRAP),
    *(signal.SIGFPE, signal.SIGABRT, signal.SIGSYS),
}

_CHECK_PREFIX = "rewritelab: CHECK: "
_DELIBERATE = {signal.SIGABRT, signal.SIGILL, signal.SIGTRAP}
_NO_DEFENSE = ("rewritelab:", "qemu:", "qemu-")
_MESSAGE = re.compile(r"[ -~]{8,200}")
_WORKER_DIED = re.compile(rb"worker died of signal (\d{1,2})\n")


def worker_deaths(ending: Observation) -> list[Observation]:
    """In order, each with what went to stderr since the death before it."""
    parts = _WORKER_DIED.split(ending.stderr)
    return [
        Observation(None, int(number), stderr=said)
        for said, number in zip(parts[:-1:2], parts[1::2], strict=True)
    ]


def check_message(ending: Observation) -> str | None:
    """What the defense said, if its check ended this very process."""
    lines = _WORKER_DIED.split(ending.stderr)[-1].decode(errors="replace").splitlines()
    if ending.signal == signal.SIGABRT:
        for line in lines:
            if line.startswith(_CHECK_PREFIX):
                return line.removeprefix(_CHECK_PREFIX)
    # No victim writes to stderr by itself, so these are the last words of someone else's defense.
    others = [line for line in lines if not line.startswith(_NO_DEFENSE)]
    if ending.signal in _DELIBERATE and others and _MESSAGE.fullmatch(others[-1]):
        return others[-1]
    return None


def describe(ending: Observation, who: str = "the victim") -> str:
    if ending.limit:
        return ending.limit
    if ending.signal is None:
        return f"{who} exited with status {ending.status}"
    names = {known.value: known.name for known in signal.Signals}
    return f"{who} died of {names.get(ending.signal, f'signal {ending.signal}')}"
