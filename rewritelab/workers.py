"""Runs jobs in parallel in other processes, so that one crash or hang loses one job."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

from rewritelab.emu.fork_server import forking_emulators

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_GRACE_SECONDS = 2
_INTERRUPTIONS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@dataclass(frozen=True)
class Lost:
    """Stands for the answer of a job that gave none."""

    reason: str


@dataclass
class _Worker:
    process: BaseProcess
    connection: Connection
    index: int = 0
    deadline: float = 0


class _Queue:
    """Hands out the jobs' indexes in order, except that a worker stays with its last job's kin."""

    def __init__(self, kinds: Sequence[Hashable | None]) -> None:
        self._kinds = kinds
        self._families: dict[Hashable, deque[int]] = {}
        for index in range(len(kinds)):
            self._families.setdefault(self._family(index), deque()).append(index)
        self._untouched = deque(self._families)

    def __bool__(self) -> bool:
        return bool(self._families)

    def take(self, last: int | None) -> int:
        family = None if last is None else self._family(last)
        if family not in self._families:
            family = self._untouched.popleft() if self._untouched else next(iter(self._families))
        index = self._families[family].popleft()
        if not self._families[family]:
            del self._families[family]
        return index

    def _family(self, index: int) -> Hashable:
        return (index,) if self._kinds[index] is None else (self._kinds[index], True)


def all_cores() -> int:
    return len(os.sched_getaffinity(0))


def run_isolated(
    work: Callable[[Job], Answer],
    jobs: Sequence[Job],
    *,
    processes: int,
    seconds: float | Callable[[Job], float],
    kind: Callable[[Job], Hashable | None] = lambda _: None,
) -> Generator[tuple[int, Answer | Lost], None, None]:
    """Yields each job's index and answer as it finishes. `seconds` is for each job.

    A job of no `kind` gets a process of its own. The others take turns in one until it loses a job,
    and those of a kind are kept together, so that they can share what they work out.
    """
    allowed = seconds if callable(seconds) else lambda _: seconds
    kinds = [kind(job) for job in jobs]
    queue = _Queue(kinds)
    workers: list[_Worker] = []
    # Ours to remove, because a job that crashes cannot remove its own temporary files.
    folder = tempfile.TemporaryDirectory(prefix="rewritelab-", ignore_cleanup_errors=True)

    def assign(index: int, worker: _Worker | None) -> None:
        if worker is None:
            with _interruptions_held():
                workers.append(worker := _start(lambda n: work(jobs[n]), folder.name))
        worker.index, worker.deadline = index, time.monotonic() + allowed(jobs[index])
        with suppress(OSError):  # its death shows when we listen
            worker.connection.send(index)

    try:
        while workers or queue:
            while queue and len(workers) < processes:
                assign(queue.take(None), None)
            soonest = min(worker.deadline for worker in workers)
            patience = min(max(0, soonest - time.monotonic()), 60)
            ready = wait([worker.connection for worker in workers], patience)
            for worker in list(workers):
                answer: Answer | Lost
                done = worker.index
                if worker.connection in ready:
                    answer = _receive(worker.connection, worker.process)
                elif time.monotonic() >= worker.deadline:
                    answer = Lost(f"it did not finish within {allowed(jobs[done]):g} s")
                else:
                    continue
                following = queue.take(done) if queue else None
                is_sound = kinds[done] is not None and not isinstance(answer, Lost)
                stays = is_sound and following is not None and kinds[following] is not None
                if not stays:
                    with _interruptions_held():
                        workers.remove(worker)
                        _stop(worker)
                if following is not None:
                    assign(following, worker if stays else None)
                yield done, answer
    finally:
        for worker in workers:
            _stop(worker)
        folder.cleanup()


@contextmanager
def _interruptions_held() -> Iterator[None]:
    """Python drops an exception that is raised in a fork's hooks or in a finalizer."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTIONS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(work: Callable[[int], object], folder: str) -> _Worker:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(work, theirs, ours, folder))
    with theirs:
        process.start()
    return _Worker(process, ours)


def _serve(
    work: Callable[[int], object], connection: Connection, parents_end: Connection, folder: str
) -> None:
    parents_end.close()  # or a parent that is killed would leave us waiting
    gc.freeze()  # a collection would copy every page that we share with the parent
    tempfile.tempdir = folder
    # Unwinding is what ends the job's guests, which are in process groups of their own.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTIONS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # victims are meant to crash
    with forking_emulators(), suppress(EOFError, ConnectionError):
        while True:
            index = connection.recv()
            try:
                answer = work(index)
            except Exception as error:  # noqa: BLE001 - reported as this job's answer
                answer = Lost(f"it raised {error!r}")
            connection.send(answer)


def _receive(connection: "Connection[object, Answer]", process: BaseProcess) -> Answer | Lost:
    try:
        return connection.recv()
    except (EOFError, OSError):
        process.join(_GRACE_SECONDS)
        code = process.exitcode or 0
        ending = f"died of signal {-code}" if code < 0 else f"exited with status {code}"
        return Lost(f"its process {ending}")


def _stop(worker: _Worker) -> None:
    process = worker.process
    process.terminate()
    process.join(_GRACE_SECONDS)
    process.kill()
    process.join()
    process.close()
    worker.connection.close()
