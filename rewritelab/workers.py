"""Runs jobs in parallel, each in a process of its own, so that one crash or hang loses one job."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_GRACE_SECONDS = 2
_INTERRUPTIONS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@dataclass(frozen=True)
class Lost:
    """Stands for the answer of a job that gave none."""

    reason: str


@dataclass(frozen=True)
class _Worker:
    index: int
    process: BaseProcess
    deadline: float


def all_cores() -> int:
    return len(os.sched_getaffinity(0))


def run_isolated(
    work: Callable[[Job], Answer],
    jobs: Sequence[Job],
    *,
    processes: int,
    seconds: float | Callable[[Job], float],
) -> Generator[tuple[int, Answer | Lost], None, None]:
    """Yields each job's index and answer as it finishes. `seconds` is for each job."""
    allowed = seconds if callable(seconds) else lambda _: seconds
    context = multiprocessing.get_context("fork")
    started = 0
    running: dict[Connection, _Worker] = {}
    # Ours to remove, because a job that crashes cannot remove its own temporary files.
    folder = tempfile.TemporaryDirectory(prefix="rewritelab-", ignore_cleanup_errors=True)
    try:
        while running or started < len(jobs):
            while started < len(jobs) and len(running) < processes:
                reader, writer = context.Pipe(duplex=False)
                arguments = (work, jobs[started], writer, folder.name)
                process = context.Process(target=_serve, args=arguments)
                deadline = time.monotonic() + allowed(jobs[started])
                with _interruptions_held():
                    process.start()
                    running[reader] = _Worker(started, process, deadline)
                    writer.close()
                started += 1
            soonest = min(worker.deadline for worker in running.values())
            ready = wait(list(running), min(max(0, soonest - time.monotonic()), 60))
            for reader, worker in list(running.items()):
                answer: Answer | Lost
                if reader in ready:
                    answer = _receive(reader, worker.process)
                elif time.monotonic() >= worker.deadline:
                    answer = Lost(f"it did not finish within {allowed(jobs[worker.index]):g} s")
                else:
                    continue
                with _interruptions_held():
                    _stop(reader, running.pop(reader).process)
                yield worker.index, answer
    finally:
        for reader, worker in running.items():
            _stop(reader, worker.process)
        folder.cleanup()


@contextmanager
def _interruptions_held() -> Iterator[None]:
    """Python drops an exception that is raised in a fork's hooks or in a finalizer."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTIONS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(work: Callable[[Job], Answer], job: Job, writer: Connection, folder: str) -> None:
    tempfile.tempdir = folder
    # Unwinding is what ends the job's guests, which are in process groups of their own.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTIONS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # victims are meant to crash
    answer: Answer | Lost
    try:
        answer = work(job)
    except Exception as error:  # noqa: BLE001 - reported as this job's answer
        answer = Lost(f"it raised {error!r}")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    writer.send(answer)


def _receive(reader: "Connection[object, Answer]", process: BaseProcess) -> Answer | Lost:
    try:
        return reader.recv()
    except (EOFError, OSError):
        process.join(_GRACE_SECONDS)
        code = process.exitcode or 0
        ending = f"died of signal {-code}" if code < 0 else f"exited with status {code}"
        return Lost(f"its process {ending}")


def _stop(reader: Connection, process: BaseProcess) -> None:
    process.terminate()
    process.join(_GRACE_SECONDS)
    process.kill()
    process.join()
    process.close()
    reader.close()
