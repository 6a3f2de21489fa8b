"""Runs cells on a Dask cluster whose workers have rewritelab, and none of this machine's files.

A task is a batch of cells from one row. Dask runs it again elsewhere if its worker dies.
"""

import logging
import pickle
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any

from rewritelab.attacks import ATTACKS
from rewritelab.cell import Cell
from rewritelab.cell_pool import Outcomes, judge_here, lost
from rewritelab.cell_products import Products
from rewritelab.cluster_task import Batch, pack_products, run_batch
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.oracles.attack import Outcome
from rewritelab.rewriters.cache import plugin_files

CONNECT_SECONDS = 10
IDLE_SECONDS = 60
"""How long to wait while the scheduler has no worker."""

_BATCH_SIZE = 24
_LOOK_SECONDS = 1


def judge_on_cluster(
    cells: Sequence[Cell], products: Products, jobs: int | None, address: str
) -> Outcomes:
    """Cells that need a plugin's file or an outside package run here, where those are."""
    _check(address)
    local = [n for n, cell in enumerate(cells) if _needs_our_files(cell)]
    remote = sorted(set(range(len(cells))).difference(local))
    # Before the connection, whose threads would not survive the forks.
    with closing(judge_here([cells[n] for n in local], products, jobs)) as outcomes:
        yield from ((local[n], outcome) for n, outcome in outcomes)
    with closing(_connect(address)) as client:
        # A task, and not scattered data, so that Dask can make it again after a worker's death.
        files = client.submit(bytes, pack_products(products), pure=False)
        tasks = {}
        for numbers in _batches(cells, remote):
            batch = pickle.dumps(Batch.of([cells[n] for n in numbers], products))
            tasks[client.submit(run_batch, batch, files, pure=False)] = numbers
        yield from _gather(client, tasks, address)


def _check(address: str) -> None:
    try:
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise BadInput("--scheduler needs Dask; install it with: pip install distributed") from None
    try:
        get_address_host_port(address, strict=False)
    except ValueError:
        raise BadInput(f"--scheduler {address!r} is no address; write tcp://HOST:PORT") from None


def _needs_our_files(cell: Cell) -> bool:
    is_outside = cell.defense.is_outside or cell.attack.name not in ATTACKS
    return is_outside or bool(plugin_files(cell.defense))


def _connect(address: str) -> Any:
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we report failures, in one line
    client: Any = distributed.Client
    try:
        return client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{address}: no Dask scheduler answered: {cause}") from None


def _batches(cells: Sequence[Cell], numbers: Sequence[int]) -> Iterator[list[int]]:
    rows: defaultdict[Hashable, list[int]] = defaultdict(list)
    for n in numbers:
        rows[cells[n].row].append(n)
    for row in sorted(rows.values(), key=lambda row: -cells[row[0]].attack.budget):
        # An attack with a budget can take minutes for one cell.
        size = 2 if cells[row[0]].attack.budget else _BATCH_SIZE
        yield from (row[start : start + size] for start in range(0, len(row), size))


def _gather(client: Any, tasks: dict[Any, list[int]], address: str) -> Outcomes:
    done: SimpleQueue[Any] = SimpleQueue()
    for task in tasks:
        task.add_done_callback(done.put)
    total, staffed = len(tasks), time.monotonic()
    while tasks:
        try:
            task = done.get(timeout=_LOOK_SECONDS)
        except Empty:
            if _has_workers(client):
                staffed = time.monotonic()
            if time.monotonic() - staffed < IDLE_SECONDS:
                continue
            reason = f"{address} has had no worker for {IDLE_SECONDS} s"
            if len(tasks) == total:
                raise LabError(f"{reason}; start one with: dask worker {address}") from None
            yield from ((n, lost(reason)) for numbers in tasks.values() for n in numbers)
            return
        numbers, staffed = tasks.pop(task), time.monotonic()
        yield from zip(numbers, _outcomes_of(task, len(numbers)), strict=True)


def _outcomes_of(task: Any, count: int) -> list[Outcome]:
    try:
        outcomes: list[Outcome] = pickle.loads(task.result())
    except Exception as error:  # noqa: BLE001 - whatever befell this batch, the rest go on
        reason = str(error) if isinstance(error, LabError) else repr(error)
        outcomes = [lost(f"on the cluster, {reason}")] * count
    task.release()
    return outcomes


def _has_workers(client: Any) -> bool:
    with suppress(Exception):  # the scheduler has gone, and its tasks are about to fail
        return bool(client.nthreads())
    return False
