"""Reads users' files with a size limit, and writes outputs whole or not at all."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from rewritelab.isa.errors import BadInput

MAX_FILE_SIZE = 1 << 30
_MAX_STDIN = 256 << 20


def read_file(path: Path) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise BadInput(f"{path}: is a folder; name a file in it")
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path}: is not a regular file")
        if status.st_size > MAX_FILE_SIZE:
            raise BadInput(f"{path}: is larger than the limit of {MAX_FILE_SIZE >> 30} GiB")
        return path.read_bytes()
    except FileNotFoundError:
        raise BadInput(f"{path}: no such file; check the path") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}") from None


def read_stdin(path: str) -> bytes:
    """Pipes are welcome, as in `--stdin <(seq 100)`."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(_MAX_STDIN + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read for --stdin: {error.strerror}") from None
    if len(data) > _MAX_STDIN:
        raise BadInput(f"{path}: is larger than the limit of {_MAX_STDIN >> 20} MiB for --stdin")
    return data


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses an output that cannot be written or would replace an input, before any work."""
    if os.path.isdir(path):
        raise BadInput(f"{path}: is a folder; name a file to write")
    if not os.path.isdir(path.parent):
        raise BadInput(f"{path}: the folder {path.parent} does not exist; create it first")
    for source in inputs:
        if os.path.exists(path) and os.path.exists(source) and path.samefile(source):
            raise BadInput(f"{path}: the output would overwrite the input; choose another path")
    if not os.access(path if _is_stream(path) else path.parent, os.W_OK):
        raise BadInput(f"{path}: cannot be written: permission denied")


def write_file(path: Path, data: bytes, *, executable: bool = False) -> None:
    """Replaces `path` in one step, so that nobody ever finds half of it."""
    try:
        if _is_stream(path):
            path.write_bytes(data)
            return
        target = path.resolve()
        temporary = target.with_name(f".rewritelab-{os.urandom(8).hex()}")
        mode = 0o777 if executable else 0o666
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(data)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """A device or pipe, such as /dev/null: written to, never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)
