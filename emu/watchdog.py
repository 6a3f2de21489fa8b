"""Holds a running guest to its limits from outside.

An engine that contains its guest enforces all but wall time itself, and exactly. On the others the
watchdog looks twenty times a second, so a guest may overshoot by what it can do in that time.
"""

import time

from rewritelab.emu.guest import Limits
from rewritelab.emu.process_tree import ProcessTree, open_files, private_memory

_INTERVAL = 0.05
_LONGEST_WAIT = 60.0


def size_in_words(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} bytes"


class Watchdog:
    def __init__(self, limits: Limits, tree: ProcessTree | None) -> None:
        self._limits = limits
        self._tree = tree
        now = time.monotonic()
        self._deadline = float("inf") if limits.seconds is None else now + limits.seconds
        self._next_look = float("inf") if tree is None else now + _INTERVAL

    def patience(self) -> float:
        """How many seconds may pass before `exceeded` must be called again."""
        due = min(self._deadline, self._next_look)
        return min(max(0.0, due - time.monotonic()), _LONGEST_WAIT)

    def exceeded(self, output: int = 0) -> str | None:
        """One line about the limit that the guest has reached, if any."""
        now = time.monotonic()
        if now >= self._deadline:
            return f"the time limit of {self._limits.seconds:g} s was reached"
        if output > self._limits.output:
            return f"the output limit of {size_in_words(self._limits.output)} was reached"
        if self._tree is None or now < self._next_look:
            return None
        self._next_look = now + _INTERVAL
        members = self._tree.members()
        if sum(member.threads for member in members.values()) > self._limits.processes:
            return f"the limit of {self._limits.processes} processes and threads was reached"
        if any(open_files(pid) > self._limits.open_files for pid in members):
            return f"the limit of {self._limits.open_files} open files was reached"
        # The resident size is an upper bound that costs nothing; the exact figure walks all pages.
        if (
            sum(member.resident for member in members.values()) > self._limits.memory
            and sum(map(private_memory, members)) > self._limits.memory
        ):
            return f"the memory limit of {size_in_words(self._limits.memory)} was reached"
        return None
