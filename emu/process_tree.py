"""The host processes that a guest has become, on an engine that does not contain it.

Linux gives an unprivileged process no handle on a whole tree, so this reads /proc. A stranger never
turns into a member, which lets each process be judged once.
"""

import os
import signal
from contextlib import suppress
from typing import NamedTuple


class _Status(NamedTuple):
    alive: bool
    parent: int
    session: int
    threads: int
    started: int
    resident: int


def _read(pid: int, name: str) -> bytes:
    """Empty if the process has gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _status(pid: int) -> _Status | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        return None
    parent, session, threads, started, pages = (int(fields[i]) for i in (1, 3, 17, 19, 21))
    # A process whose first thread has exited reads as a zombie while the others run on.
    alive = fields[0] not in (b"Z", b"X") or threads > 1
    return _Status(alive, parent, session, threads, started, pages * os.sysconf("SC_PAGESIZE"))


class ProcessTree:
    def __init__(self, root: int, adopter: int | None = None) -> None:
        """`root` is a child of ours. The other children of `adopter` count as its orphans."""
        self._root = root
        self._adopter = adopter
        first = _status(root)
        self._started = {root: first.started} if first else {}
        self._earliest = first.started if first else 0
        self._judged: set[int] = set()

    def members(self) -> dict[int, _Status]:
        """Those that are alive now."""
        present = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        new = {pid: status for pid in present - self._judged if (status := _status(pid))}
        self._judged = present
        while joining := [pid for pid, status in new.items() if self._belongs(status)]:
            self._started |= {pid: new.pop(pid).started for pid in joining}
        # The start time tells a member from a later process with the same number.
        members = {
            pid: status
            for pid, started in self._started.items()
            if (status := _status(pid)) and status.started == started
        }
        self._started = {pid: status.started for pid, status in members.items()}
        return {pid: status for pid, status in members.items() if status.alive}

    def kill(self) -> None:
        """Repeats, since a member may fork between being seen and being killed."""
        killed: set[int] = set()
        while victims := self.members().keys() - killed:
            for pid in victims:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            killed |= victims

    def _belongs(self, status: _Status) -> bool:
        related = status.parent in (*self._started, self._adopter) or status.session == self._root
        return related and status.started >= self._earliest


def private_memory(pid: int) -> int:
    """Bytes of touched pages that no file backs. Those shared after a fork count in part."""
    fields = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
    lines = (line.split() for line in _read(pid, "smaps_rollup").splitlines())
    return sum(int(words[1]) << 10 for words in lines if words[0] in fields)


def open_files(pid: int) -> int:
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return 0
