"""Calls a function in a new Python, for work that forks or changes the whole process.

The caller may have threads, signal handlers of its own, or a script with no main guard. The new
process has none of those, and it ends when its caller does.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

from rewritelab.isa.errors import LabError

Parameters = ParamSpec("Parameters")
Answer = TypeVar("Answer")

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 15
_START = (
    "import sys; sys.path[:] = sys.argv[3:];"
    "from rewritelab.api.apart import serve; serve(sys.argv[1], int(sys.argv[2]))"
)


def call_apart(
    function: Callable[Parameters, Answer], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Answer:
    """Its LabError is raised here. What it prints is dropped."""
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as name:
        folder = Path(name)
        (folder / "call").write_bytes(pickle.dumps((function, args, kwargs)))
        status = _run(folder)
        if status or not (folder / "answer").exists():
            said = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            ending = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
            raise LabError(f"the lab's own process {ending}" + (f": {said}" if said else ""))
        answer = pickle.loads((folder / "answer").read_bytes())
    if isinstance(answer, LabError):
        raise answer
    return cast(Answer, answer)


def _run(folder: Path) -> int:
    # Our path, so that it finds the same outside packages.
    command = [sys.executable, "-P", "-c", _START, str(folder), str(os.getpid())]
    with open(folder / "log", "wb") as log:
        child = subprocess.Popen(
            [*command, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        return child.wait()
    finally:
        child.terminate()  # after Ctrl-C: it unwinds, and so ends its guests
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        child.kill()
        child.wait()


def serve(name: str, caller: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)
    if os.getppid() != caller:
        return
    function, args, kwargs = pickle.loads(Path(name, "call").read_bytes())
    try:
        answer = function(*args, **kwargs)
    except LabError as error:
        answer = error
    Path(name, "answer").write_bytes(pickle.dumps(answer))
