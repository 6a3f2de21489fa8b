"""Keeps a host process from writing outside one folder, with the kernel's Landlock.

It guards against accidents and is no sandbox: modes, owners, times, signals and the network are
not covered. A restriction binds one thread and its children for good, so a thread is spent on it.
"""

import ctypes
import os
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rewritelab.isa.errors import LabError

# These numbers are the same on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = 1
_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_WRITE_FILE = 1 << 1
_REMOVE_MAKE_AND_MOVE = 0x3FF0
_TRUNCATE = 1 << 14
_FIRST_WITH_MOVE, _FIRST_WITH_TRUNCATE = 2, 3

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/proc")
_SHARED_MEMORY = Path("/dev/shm")

_libc = ctypes.CDLL(None, use_errno=True)


def can_confine() -> bool:
    return _version() >= _FIRST_WITH_MOVE


def start_confined(folder: Path, start: Callable[[], None]) -> None:
    """Calls `start`; the processes that it makes can write only in `folder`."""

    def confined() -> None:
        try:
            _restrict_this_thread(folder)
        except OSError as error:
            raise LabError(f"cannot confine the guest's writes: {error.strerror}") from None
        start()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(confined).result()


def _version() -> int:
    try:
        return _call(_CREATE_RULESET, 0, 0, _QUERY_VERSION)
    except OSError:
        return 0


def _restrict_this_thread(folder: Path) -> None:
    writing = _WRITE_FILE | (_TRUNCATE if _version() >= _FIRST_WITH_TRUNCATE else 0)
    everything = writing | _REMOVE_MAKE_AND_MOVE
    allowed = {Path(device): writing for device in _DEVICES}
    allowed |= {folder: everything, _SHARED_MEMORY: everything}
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", everything), 8, 0)
    try:
        for path, rights in allowed.items():
            if path.exists():
                beneath = os.open(path, os.O_PATH)
                try:
                    _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, beneath), 0)
                finally:
                    os.close(beneath)
        _libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _call(*words: int | bytes) -> int:
    result: int = _libc.syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
