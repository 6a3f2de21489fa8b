"""Keeps rewrites, under a key of all that they were made from. Rewriting is deterministic.

An entry is one zip file, which appears in one step and has checksums: runs that race do the same
work twice and need no lock, and a damaged entry is made again.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from rewritelab.isa import _elf
from rewritelab.isa.cache import cache_folder, sources_digest
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import write_file
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import _engine
from rewritelab.rewriters.defenses import Spec, parse_defense
from rewritelab.rewriters.driver import rewrite
from rewritelab.rewriters.guards import find_guard
from rewritelab.rewriters.libraries import find_libraries
from rewritelab.rewriters.syscall_hook.options import HOOK
from rewritelab.rewriters.syscall_hook.plugins import PLUGINS

MOST_BYTES = 1 << 30
"""Past this, the entries that were used longest ago go."""

_INDEX = "index.json"
_LARGE = 1 << 20


def cached_rewrite(
    program: Path, defense: str, output: Path, *, sysroot: Path | None = None
) -> dict[str, str]:
    """As `rewrite`, into an empty folder. Gives the modules that were left alone, and why."""
    key = _key(read_elf(program), parse_defense(defense), output.name, sysroot)
    entry = cache_folder("rewrites") / f"{key}.zip"
    if key and (left := _unpack(entry, output.parent)) is not None:
        return left
    report = rewrite(program, defense, output, sysroot=sysroot)
    left = {str(module.path): module.reason for module in report.unprotected}
    if key:
        with suppress(BadInput, OSError):  # a full disk costs only time
            _store(entry, output, left)
    return left


def plugin_files(spec: Spec) -> list[Path]:
    """The files of this machine that a SPEC names."""
    names = (layer.options["plugin"] for layer in spec.layers if layer.defense.name == HOOK)
    return [Path(name) for name in names if name not in PLUGINS]


@cache
def rewriter_digest() -> bytes:
    built = (Path(module.__file__ or "").read_bytes() for module in (_elf, _engine))
    return hashlib.sha256(b"".join([sources_digest("isa", "rewriters").encode(), *built])).digest()


def _key(elf: ElfFile, spec: Spec, name: str, sysroot: Path | None) -> str | None:
    """None where more goes into the rewrite than is worth finding first, or nothing to save."""
    if spec.is_outside:  # a rebuilt tool must show at once
        return None
    if spec.canonical == "none" or plugin_files(spec) or (elf.interpreter and find_guard(spec)):
        return None
    try:
        libraries = find_libraries(elf, find_sysroot(elf.isa, sysroot)) if elf.interpreter else []
    except BadInput:
        return None
    places = [(each.name, each.elf.path, each.is_plugin, each.same_as) for each in libraries]
    key = hashlib.sha256(rewriter_digest())
    key.update(ascii((spec.canonical, elf.path.name, name, places)).encode())
    for file in (elf, *(library.elf for library in libraries)):
        key.update(hashlib.sha256(file.data).digest())
    return key.hexdigest()[:32]


def _files(output: Path) -> Iterator[Path]:
    yield output
    if (folder := output.with_name(f"{output.name}.libs")).is_dir():
        yield from (folder, *sorted(folder.rglob("*")))


def _store(entry: Path, output: Path, left: dict[str, str]) -> None:
    packed, listed = io.BytesIO(), []
    with zipfile.ZipFile(packed, "w") as archive:
        for n, path in enumerate(_files(output)):
            link = os.readlink(path) if path.is_symlink() else None
            kind = "link" if link else "folder" if path.is_dir() else "file"
            listed.append((str(path.relative_to(output.parent)), kind, link))
            if kind == "file":
                archive.writestr(str(n), path.read_bytes())
        archive.writestr(_INDEX, json.dumps({"files": listed, "left": left}))
    write_file(entry, packed.getvalue())
    # One small entry in 16 looks, or a large matrix would spend its time listing the folder.
    if packed.tell() > _LARGE or entry.name.startswith("0"):
        _trim(entry.parent)


def _unpack(entry: Path, folder: Path) -> dict[str, str] | None:
    try:
        with zipfile.ZipFile(entry) as archive:
            index = json.loads(archive.read(_INDEX))
            files = [
                (folder / name, kind, link, archive.read(str(n)) if kind == "file" else b"")
                for n, (name, kind, link) in enumerate(index["files"])
            ]
    except Exception:  # noqa: BLE001 - zipfile has many ways to say that a file is damaged
        return None
    for path, kind, link, data in files:
        if kind == "link":
            path.symlink_to(link)
        elif kind == "folder":
            path.mkdir()
        else:
            write_file(path, data, executable=data.startswith(b"\x7fELF"))
    with suppress(OSError):
        os.utime(entry)
    return dict(index["left"])


def _trim(folder: Path) -> None:
    entries = []
    for path in folder.glob("*.zip"):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        if (kept := kept + size) > MOST_BYTES:
            path.unlink(missing_ok=True)
