"""OUT.libs/, which a rewrite replaces whole, and so only if all in it is a rewrite's own work.

A rewritten library proves that by its manifest, and by being needed. Copies, links and plugins
cannot, so a folder that has any of them also has a record of its files.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import read_file, write_file
from rewritelab.rewriters.manifest import read_manifest

_RECORD = ".rewritelab"
_RECORD_HEADING = b"rewritelab wrote these files:\n"


def folder_for(output: Path) -> Path:
    target = output.resolve()
    if {":", "$"} & set(target.name) or (target.exists() and not target.is_file()):
        raise BadInput(f"{output}: cannot have libraries beside it; name a file without ':' or '$'")
    return target.with_name(f"{target.name}.libs")


def check_replaceable(
    folder: Path, inputs: list[ElfFile], is_refused: Callable[[ElfFile], bool]
) -> None:
    """`inputs` starts with the program."""
    if not os.path.lexists(folder):
        return
    if any(folder in elf.path.resolve().parents for elf in inputs):
        raise BadInput(f"{folder}: the output would overwrite an input; choose another path")
    try:
        strangers = [folder] if folder.is_symlink() else _strangers(folder, inputs, is_refused)
    except (BadInput, OSError):
        strangers = [folder]
    if strangers:
        raise BadInput(f"{strangers[0]}: is in the way, and no rewrite put it there; move it away")


def _strangers(
    folder: Path, inputs: list[ElfFile], is_refused: Callable[[ElfFile], bool]
) -> list[Path]:
    paths = sorted(folder.iterdir())
    record = read_file(folder / _RECORD) if (folder / _RECORD).is_file() else b""
    if record.startswith(_RECORD_HEADING):
        return [p for p in paths if p.name != _RECORD and _entry(p) not in record]

    files = {path: elf for path in paths if (elf := _elf_or_none(path))}
    if not any(map(_is_rewritten, files.values())):
        return paths
    program = _elf_or_none(folder.with_suffix(""))
    if program and not (program.needed and _is_rewritten(program)):
        program = None
    needed = {name for elf in (program or inputs[0], *files.values()) for name in elf.needed}

    def is_own(path: Path, elf: ElfFile) -> bool:
        if _is_rewritten(elf):
            return program is None or path.name in needed
        # The first release wrote copies without a record, and the program after them.
        is_newer = program is not None and path.stat().st_mtime > program.path.stat().st_mtime
        is_copy = not is_newer or any(elf.data == source.data for source in inputs)
        return path.name in needed and is_copy and is_refused(elf)

    return [path for path in paths if path not in files or not is_own(path, files[path])]


def _elf_or_none(path: Path) -> ElfFile | None:
    with suppress(BadInput):
        return None if path.is_symlink() else read_elf(path)
    return None


def _is_rewritten(elf: ElfFile) -> bool:
    with suppress(BadInput):
        return read_manifest(elf) is not None
    return False


def _entry(path: Path) -> bytes:
    if path.is_symlink():
        content = b"link to " + os.fsencode(path.readlink())
    elif path.is_dir():
        content = b"folder of " + b"".join(map(_entry, sorted(path.iterdir())))
    else:
        content = read_file(path) if path.is_file() else b"no file"
    return hashlib.sha256(content).hexdigest().encode() + b"  " + os.fsencode(path.name) + b"\n"


def write_record(folder: Path) -> None:
    entries = b"".join(map(_entry, sorted(folder.iterdir())))
    write_file(folder / _RECORD, _RECORD_HEADING + entries)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, which takes the place of `folder` if the block succeeds."""
    staging = folder.with_name(f".rewritelab-{os.urandom(8).hex()}")
    try:
        staging.mkdir()
        yield staging
        if folder.exists():
            shutil.rmtree(folder)
        staging.rename(folder)
    except OSError as error:
        raise BadInput(f"{folder}: cannot be written: {error.strerror}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
