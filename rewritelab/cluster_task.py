"""A cluster worker's side: runs one batch of cells in a new Python.

Cells need processes of their own, and a worker has threads and so cannot safely fork.
"""

import fcntl
import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rewritelab.isa.cache import sources_digest
from rewritelab.isa.errors import LabError

if TYPE_CHECKING:
    from rewritelab.cell import Cell
    from rewritelab.cell_products import Products

_LAYERS = ("isa", "emu", "rewriters", "attacks", "oracles")
_OWNER = ".owner"


@dataclass(frozen=True)
class Batch:
    digest: str
    """Of the sender's lab."""
    cells: tuple[dict[str, Any], ...]
    """With the ISA and the attack by name, since the worker has its own files for those."""
    products: "Products"

    @classmethod
    def of(cls, cells: Sequence["Cell"], products: "Products") -> Self:
        named = (
            {field.name: getattr(cell, field.name) for field in fields(cell)}
            | {"isa": cell.isa.name, "attack": cell.attack.name}
            for cell in cells
        )
        return cls(sources_digest(*_LAYERS), tuple(named), products)


def pack_products(products: "Products") -> bytes:
    """Empty if there is nothing to send."""
    if not any(products.folder.iterdir()):
        return b""
    (products.folder / _OWNER).touch()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path in products.folder.iterdir():
            if path.name != _OWNER:
                archive.add(path, path.name)
    return packed.getvalue()


def run_batch(batch: bytes, files: bytes) -> bytes:
    """Gives the pickled outcomes. The child's stdin stays open: its end means that we have died."""
    command = [sys.executable, "-P", "-m", "rewritelab.cluster_task"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):
            pickle.dump((batch, files), child.stdin)
            child.stdin.flush()
        answer: bytes = child.stdout.read()
        status = child.wait()
    if status:
        raise LabError(answer.decode(errors="replace") or f"its batch ended with status {status}")
    return answer


def _judge(batch: Batch, files: bytes) -> bytes:
    from rewritelab.attacks import find_attack
    from rewritelab.cell import Cell
    from rewritelab.cell_pool import judge_here
    from rewritelab.isa import find_isa

    if batch.digest != sources_digest(*_LAYERS):
        raise LabError("a worker has another version of rewritelab; install the same everywhere")
    cells = [
        Cell(**{**cell, "isa": find_isa(cell["isa"]), "attack": find_attack(cell["attack"])})
        for cell in batch.cells
    ]
    with (
        unpacked(files, batch.products.folder),
        closing(judge_here(cells, batch.products, 1)) as outcomes,
    ):
        found = dict(outcomes)
    return pickle.dumps([found[n] for n in range(len(cells))])


@contextmanager
def unpacked(files: bytes, folder: Path) -> Iterator[None]:
    """At the sender's path, which a tool may have written into its output.

    The batches on one machine share the folder, and the last to leave removes it.
    """
    if not files or (folder / _OWNER).exists():
        yield
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.parent, fcntl.LOCK_EX):
        if not folder.exists():
            staging = folder.with_name(f"{folder.name}.{os.getpid()}")
            staging.mkdir(0o700)
            with tarfile.open(fileobj=io.BytesIO(files)) as archive:
                archive.extraction_filter = getattr(tarfile, "tar_filter", None)
                archive.extractall(staging)
            staging.rename(folder)
        held = os.open(folder, os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_SH)
    try:
        yield
    finally:
        with _locked(folder.parent, fcntl.LOCK_EX):
            os.close(held)
            with suppress(BlockingIOError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _end_with_parent() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _main() -> int:
    batch, files = pickle.load(sys.stdin.buffer)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # an outside attack may print
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with answers:
        try:
            answers.write(_judge(pickle.loads(batch), files))
        except (LabError, OSError) as error:
            answers.write(str(error).encode(errors="backslashreplace"))
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
