"""Runs one function of a student's solution.py in a process of its own.

That keeps its mistakes away from the judge, and is no sandbox: it has all the user's rights.
"""

import os
import resource
import runpy
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

_MOST_MEMORY = 4 << 30
_MOST_OUTPUT = 16 << 20
_KEPT_OUTPUT = 16 << 10
_LONGEST_MESSAGE = 300
_GRACE_SECONDS = 1

Services = Mapping[str, Callable[..., object]]
"""What the student's process may ask of ours, by name."""


class VictimEnded(EOFError):
    """As opposed to the end of the student's own stdin."""


@dataclass
class Run:
    problem: str | None = None
    """What was wrong with the code, as opposed to the attack."""
    raised: bool = False
    """Whether that is an exception."""
    printed: str = ""


def run_function(
    path: Path,
    name: str,
    make_argument: Callable[[Services], object],
    services: Services,
    seconds: float | None,
    run: Run,
) -> None:
    """Fills in `run`, even if a service raises something other than EOFError, which goes on."""
    ours, theirs = Pipe()
    with ours, open(os.memfd_create("printed"), "rb") as printed:
        with theirs:
            sys.stdout.flush()
            if (child := os.fork()) == 0:
                try:
                    proxies = {key: partial(_ask, theirs, key) for key in services}
                    _isolate(path.parent, theirs.fileno(), printed.fileno(), seconds)
                    _perform(path, name, partial(make_argument, proxies), theirs, seconds)
                finally:
                    os._exit(1)
        try:
            _serve(ours, services, seconds, run)
        finally:
            for kill in (os.killpg, os.kill):  # it may not have made its group yet
                with suppress(ProcessLookupError, PermissionError):
                    kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            printed.seek(max(0, os.fstat(printed.fileno()).st_size - _KEPT_OUTPUT))
            run.printed = printed.read(_KEPT_OUTPUT).decode(errors="replace")


def _serve(connection: Connection, services: Services, seconds: float | None, run: Run) -> None:
    deadline = seconds and time.monotonic() + seconds + _GRACE_SECONDS
    while connection.poll(deadline and max(0, deadline - time.monotonic())):
        try:
            key, *arguments = connection.recv()
        except (EOFError, OSError):
            run.problem = "your code ended its process; return from the function instead"
            return
        if key not in services:
            run.problem, run.raised = arguments
            return
        try:
            answer = services[key](*arguments)
        except EOFError as ending:
            answer = ending
        with suppress(OSError):
            connection.send(answer)
        if deadline and time.monotonic() > deadline:
            break
    run.problem = f"your code did not finish within {seconds:g} s"


def _ask(connection: Connection, key: str, *arguments: object) -> Any:
    wanted = int if key in ("recv", "moved") else (bytes, bytearray)
    if len(arguments) != 1 or not isinstance(arguments[0], wanted):
        raise TypeError(f"{key} takes " + ("a number" if wanted is int else "bytes, as in b'quit'"))
    connection.send((key, *arguments))
    if isinstance(answer := connection.recv(), EOFError):
        raise VictimEnded(*answer.args)
    return answer


def _isolate(folder: Path, connection: int, printed: int, seconds: float | None) -> None:
    """Above all it closes the descriptors on which the judge watches for the goal."""
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    os.closerange(3, connection)
    os.closerange(connection + 1, os.sysconf("SC_OPEN_MAX"))
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - lasts as long as the process
    sys.stdout = sys.stderr = open(  # noqa: SIM115
        1, "w", buffering=1, errors="backslashreplace", encoding="utf-8", closefd=False
    )
    limits = {resource.RLIMIT_DATA: _MOST_MEMORY, resource.RLIMIT_FSIZE: _MOST_OUTPUT}
    if seconds:  # should the judge itself be killed
        limits[resource.RLIMIT_CPU] = int(seconds) + 10
    for kind, limit in limits.items():
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.chdir(folder)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))


def _perform(
    path: Path,
    name: str,
    make_argument: Callable[[], object],
    connection: Connection,
    seconds: float | None,
) -> NoReturn:
    def finish(problem: str | None, raised: bool = False) -> NoReturn:
        try:
            sys.stdout.flush()
        finally:
            connection.send(("finished", problem and problem[:_LONGEST_MESSAGE], raised))
            os._exit(0)

    def on_alarm(_number: int, frame: FrameType | None) -> None:
        where = _place(traceback.extract_stack(frame), path)
        finish(f"{where}your code did not finish within {seconds:g} s")

    try:
        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, seconds or 0)
        function = runpy.run_path(str(path), run_name="solution").get(name)
        if not callable(function):
            finish(f"{path.name} has no function {name}")
        function(make_argument())
    except VictimEnded:
        pass  # the judge knows why
    except NotImplementedError:
        finish(f"{name} is not written yet")
    except SyntaxError as error:
        finish(f"{Path(error.filename or path).name}:{error.lineno}: {error.msg}")
    except BaseException as error:  # noqa: BLE001 - sys.exit too
        where = _place(traceback.extract_tb(error.__traceback__), path)
        finish(f"{where}{type(error).__name__}: {error}".removesuffix(": "), raised=True)
    finish(None)


def _place(frames: traceback.StackSummary, path: Path) -> str:
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    return f"{path.name}:{lines[-1]}: " if lines else ""
