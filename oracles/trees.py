"""Folder trees held in memory: read from disk, laid out again, and compared.

No function here follows a symbolic link, so none can leave the tree that it was given.
"""

import os
import shutil
import stat
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rewritelab.emu.guest import FileChange
from rewritelab.isa.errors import LabError

_CROWD = 32


class Entry(NamedTuple):
    state: FileChange
    modified_ns: int = 0


Tree = dict[Path, Entry]


class TooLarge(Exception):
    pass


@dataclass
class Budget:
    size: int
    entries: int

    def spend(self, status: os.stat_result) -> None:
        self.size -= status.st_size if stat.S_ISREG(status.st_mode) else 0
        self.entries -= 1
        if self.size < 0 or self.entries < 0:
            raise TooLarge


def link_to(target: Path) -> Entry:
    return Entry(FileChange("symlink", 0o777, os.fsencode(target)))


def read_tree(top: Path, budget: Budget, *, skip: Path | None = None, ours: bool = False) -> Tree:
    """With `ours`, what a guest has locked is unlocked; else what is unreadable is `other`."""
    found: dict[Path, os.stat_result] = {}
    unreadable = set()
    pending = [top]
    while pending:
        path = pending.pop()
        try:
            status = found[path] = path.lstat()
            budget.spend(status)
            needed = {stat.S_IFDIR: 0o700, stat.S_IFREG: 0o400}.get(stat.S_IFMT(status.st_mode), 0)
            if ours and needed & ~status.st_mode:
                path.chmod(status.st_mode | needed)
            if stat.S_ISDIR(status.st_mode):
                pending += (child for child in path.iterdir() if child != skip)
        except OSError:
            if ours:
                raise
            unreadable.add(path)
    tree = {}
    for path, status in found.items():
        state = FileChange("other", stat.S_IMODE(status.st_mode), b"")
        try:
            if stat.S_ISREG(status.st_mode):
                state = FileChange("file", state.mode, path.read_bytes())
            elif stat.S_ISLNK(status.st_mode):
                state = FileChange("symlink", 0o777, os.readlink(os.fsencode(path)))
            elif stat.S_ISDIR(status.st_mode) and path not in unreadable:
                state = state._replace(kind="directory")
        except OSError:
            if ours:
                raise
        tree[path] = Entry(state, status.st_mtime_ns)
    return tree


def replace_tree(top: Path, tree: Tree, present: Tree | None = None) -> None:
    """Replaces whatever is at `top`. Every other entry's parent must be a folder of the tree.

    Links are slow to make, so crowds of them stay if `present`, the tree now there, has them.
    """
    lasting = _crowded_links(tree)
    kept = {path for path, entry in (present or {}).items() if _serves(entry, lasting.get(path))}
    if top not in kept:
        remove_tree(top)
    for path in present or ():
        if path not in kept and path.parent in kept:
            remove_tree(path)
    # Some file systems list a folder in the order of making, which must not depend on `kept`.
    new = sorted(tree.keys() - kept, key=lambda path: (path not in lasting, path.parts))
    _write(tree, new, sorted(path for path in kept if tree[path].state.kind == "directory"))


def write_tree(tree: Mapping[Path, Entry]) -> None:
    """Every entry's parent must exist already, or be a folder of the tree."""
    _write(tree, sorted(tree), [])


def _write(tree: Mapping[Path, Entry], new: list[Path], kept_folders: list[Path]) -> None:
    for path in new:
        kind, _, content = tree[path].state
        if kind == "directory":
            path.mkdir()
        elif kind == "symlink":
            os.symlink(content, path)
        else:
            with path.open("xb") as file:
                file.write(content)
    for path in reversed((*kept_folders, *new)):
        state, modified = tree[path]
        if state.kind != "symlink":
            path.chmod(state.mode)
        os.utime(path, ns=(modified, modified), follow_symlinks=False)


def _crowded_links(tree: Tree) -> Tree:
    """With the folders above them."""
    by_folder = defaultdict(list)
    for path, entry in tree.items():
        if entry.state.kind == "symlink":
            by_folder[path.parts[:-1]].append(path)
    crowds = (links for links in by_folder.values() if len(links) >= _CROWD)
    return {p: tree[p] for links in crowds for p in (*links, *links[0].parents) if p in tree}


def _serves(present: Entry, wanted: Entry | None) -> bool:
    if wanted and wanted.state.kind == "directory":
        return present.state.kind == "directory"
    return present == wanted


def changes(before: Tree, after: Tree) -> dict[Path, FileChange]:
    changed = {path: FileChange("removed", 0, b"") for path in before if path not in after}
    for path, entry in after.items():
        if path not in before or before[path].state != entry.state:
            changed[path] = entry.state
    return changed


def remove_tree(top: Path) -> None:
    if top.is_symlink() or not top.is_dir():
        top.unlink(missing_ok=True)
        return
    with suppress(RecursionError):
        shutil.rmtree(top, ignore_errors=True)
    if top.exists():
        # A guest may leave folders locked, or nested without end.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, top], capture_output=True, check=False)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    try:
        folder = Path(tempfile.mkdtemp(prefix="rewritelab-")).resolve()
    except OSError as error:
        raise LabError(f"cannot make a temporary folder: {error.strerror}; set TMPDIR") from None
    try:
        yield folder
    finally:
        remove_tree(folder)
