"""Runs cells on a Dask cluster whose workers have rewritelab, and none of this machine's files.

A task is a batch of cells from one row. Dask runs it again elsewhere if its worker dies.
"""

import logging
import pickle
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from rewritelab.cell import Cell
from rewritelab.cell_judge import Products
from rewritelab.cell_pool import Outcomes, judge_here, lost
from rewritelab.cluster_task import Batch, pack_products, run_batch
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.rewriters.cache import plugin_files

CONNECT_SECONDS = 10
IDLE_SECONDS = 60
"""How long to wait while the scheduler has no worker."""

_BATCH_SIZE = 24
_LOOK_SECONDS = 1


def judge_on_cluster(
    cells: Sequence[Cell], products: Products, jobs: int | None, address: str
) -> Outcomes:
    """Cells whose SPEC names a plugin's file run here, where that file is."""
    local = [n for n, cell in enumerate(cells) if plugin_files(cell.defense)]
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


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise BadInput("--scheduler needs Dask; install it with: pip install distributed") from None
    if not address.strip():
        raise BadInput("--scheduler is empty; give an address such as tcp://10.0.0.1:8786")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we report failures, in one line
    client: Any = Client
    try:
        return client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise BadInput(f"{address}: is no address of a Dask scheduler: {error}") from None
    except OSError:
        raise BadInput(
            f"{address}: no Dask scheduler answered within {CONNECT_SECONDS} s; check the address"
        ) from None


def _batches(cells: Sequence[Cell], numbers: Sequence[int]) -> Iterator[list[int]]:
    rows: defaultdict[Hashable, list[int]] = defaultdict(list)
    for n in numbers:
        rows[cells[n].row].append(n)
    for row in sorted(rows.values(), key=lambda row: -cells[row[0]].attack.budget):
        # An attack with a budget can take minutes for one cell.
        size = 2 if cells[row[0]].attack.budget else _BATCH_SIZE
        yield from (row[start : start + size] for start in range(0, len(row), size))


def _gather(client: Any, tasks: dict[Any, list[int]], address: str) -> Outcomes:
    total, staffed = len(tasks), time.monotonic()
    while tasks:
        for task in [task for task in tasks if task.done()]:
            numbers = tasks.pop(task)
            try:
                outcomes = pickle.loads(task.result())
            except ModuleNotFoundError as error:
                raise LabError(f"a worker of {address} lacks {error.name}; install it") from None
            except Exception as error:  # noqa: BLE001 - whatever befell the batch, the rest go on
                reason = str(error) if isinstance(error, LabError) else repr(error)
                outcomes = [lost(f"on the cluster, {reason}")] * len(numbers)
            task.release()
            yield from zip(numbers, outcomes, strict=True)
        if _has_workers(client):
            staffed = time.monotonic()
        elif tasks and time.monotonic() - staffed > IDLE_SECONDS:
            reason = f"{address} has had no worker for {IDLE_SECONDS} s"
            if len(tasks) == total:
                raise LabError(f"{reason}; start one with: dask worker {address}")
            yield from ((n, lost(reason)) for numbers in tasks.values() for n in numbers)
            return
        if tasks:
            _await_any(list(tasks))


def _has_workers(client: Any) -> bool:
    with suppress(Exception):  # the scheduler has gone, and its tasks are about to fail
        return bool(client.nthreads())
    return False


def _await_any(tasks: list[Any]) -> None:
    import distributed

    wait: Any = distributed.wait
    with suppress(TimeoutError, distributed.CancelledError):
        wait(tasks, timeout=_LOOK_SECONDS, return_when="FIRST_COMPLETED")
