"""Starts emulators by having a waiting one fork; kernel/fork_server.cc is the other side.

A request carries descriptors: the working folder's, and then the new process's own, whose numbers
are its text. The answer is the process's ID, or minus an error number. That process is our child.

It inherits its limits, its umask and its ignored signals from the server and not from us. So only
the lab's own workers use one, which change none of those.
"""

import os
import socket
import subprocess
from array import array
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from rewritelab.emu.engine import Launch


class Forked:
    """As much of a `subprocess.Popen` as a session needs."""

    def __init__(self, pid: int, stdin: IO[bytes], stderr: IO[bytes] | None) -> None:
        self.pid, self.stdin, self.stderr = pid, stdin, stderr
        self.returncode: int | None = None

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for stream in filter(None, (self.stdin, self.stderr)):
            stream.close()
        self.wait()


class ForkServer:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._socket: socket.socket | None = None
        self._owner = os.getpid()

    @property
    def is_ours(self) -> bool:
        return self._owner == os.getpid()

    def start(
        self,
        launch: Launch,
        directory: Path | None,
        descriptors: tuple[int, ...],
        stdout: int,
        merge_stderr: bool,
    ) -> Forked | None:
        """None if the server has failed, as where a sandbox forbids its kind of fork."""
        with ExitStack() as theirs, ExitStack() as ours:
            folder = os.open(directory or ".", os.O_PATH | os.O_DIRECTORY)
            theirs.callback(os.close, folder)
            reading, stdin = _pipe(theirs, ours)
            stderr, writing = (None, None) if merge_stderr else _pipe(ours, theirs)
            streams = {0: reading.fileno(), 1: stdout, 2: writing.fileno() if writing else stdout}
            passed = streams | {each: each for each in (*descriptors, *launch.descriptors)}
            with suppress(OSError, ValueError):
                if (pid := self._ask(launch, folder, passed)) > 0:
                    ours.pop_all()
                    return Forked(pid, stdin, stderr)
        return None

    def _ask(self, launch: Launch, folder: int, passed: Mapping[int, int]) -> int:
        if self._socket is None:
            self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                server = subprocess.Popen(
                    (launch.argv[0], "--serve", str(theirs.fileno())),
                    executable=launch.executable,
                    env={**launch.environment, "LD_BIND_NOW": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._cleanup.callback(server.wait)
            self._cleanup.callback(server.kill)
            self._cleanup.enter_context(self._socket)
        socket.send_fds(self._socket, [array("i", passed)], [folder, *passed.values()])
        [pid] = array("i", self._socket.recv(16))
        return pid


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return (
        reader.enter_context(open(reading, "rb", buffering=0)),
        writer.enter_context(open(writing, "wb", buffering=0)),
    )


_servers: list[ForkServer] = []


@contextmanager
def forking_emulators() -> Iterator[None]:
    """For a process with one thread that runs many short guests."""
    with ExitStack() as cleanup:
        _servers.append(ForkServer(cleanup))
        cleanup.callback(_servers.pop)
        yield


def current_server() -> ForkServer | None:
    return _servers[-1] if _servers and _servers[-1].is_ours else None
