"""The files that a guest starts with on an engine that would write to the real ones.

The scratch folder mirrors the host's paths. The working directory and the paths that the arguments
name are copies; the other entries of the folders above them are links, so that `../x` can still be
read. Links are made only where the kernel can refuse writes through them.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from rewritelab.emu.guest import FileChange
from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.trees import Budget, Entry, TooLarge, Tree, link_to, read_tree

MAX_COPIED_BYTES = 64 << 20
MAX_COPIED_ENTRIES = 5000
COPY_LIMIT = f"{MAX_COPIED_BYTES >> 20} MiB or {MAX_COPIED_ENTRIES} files"

_FOLDER = Entry(FileChange("directory", 0o755, b""))
_KERNEL_FOLDERS = {"dev", "proc", "sys"}
_SYSTEM_FOLDERS = {"bin", "etc", "lib", "lib64", "sbin", "usr"}
"""An argument that begins with one of these is read in place, or is a pattern and no path."""


class Scratch:
    """The plan of a scratch folder, read once so that every run starts from the same bytes."""

    def __init__(
        self, workspace: Path, directory: Path, arguments: Sequence[str], *, confined: bool
    ) -> None:
        self.top = workspace / "scratch"
        self.temporary = self.top / "tmp"
        self._programs = self.top / "program/bin"
        self._root = self.top / "root"
        self._workspace, self._real_directory, self._confined = workspace, directory, confined
        self.directory = self._mirror(directory)
        self.redirected: list[str] = []
        """Absolute paths among the arguments, which the guest is given as paths of copies."""
        self.too_large: list[Path] = []
        self._links = cache(self._read_links)
        self._named: list[Path] = []
        self.arguments = tuple(self._redirect(argument) for argument in arguments)
        self.tree: Tree = {self.top: _FOLDER, self.temporary: _FOLDER}
        self._copy_all()

    def real_name(self, path: Path) -> str:
        """What the user calls a path of the scratch folder."""
        for folder, name in ((self._root, "/"), (self.temporary, "$TMPDIR")):
            if path.is_relative_to(folder):
                return str(name / path.relative_to(folder))
        return str("$SCRATCH" / path.relative_to(self.top))

    def real_text(self, text: bytes, known_as: Path) -> bytes:
        """A guest's output, with the user's paths for those of the scratch folder."""
        origin = str(known_as.resolve().parent)
        names = {self._programs: origin, self.temporary: "/tmp", self._root: ""}
        for ours, theirs in names.items():
            text = text.replace(os.fsencode(ours), os.fsencode(theirs))
        return text

    def with_program(
        self, program: ElfFile, known_as: Path, libraries: Sequence[Path], *, rewritten: bool
    ) -> tuple[Path, Tree]:
        """Puts either side at one and the same path, which is then its /proc/self/exe.

        Both sides list the folders of `libraries` beside it; only the rewrite finds them full.
        """
        path, origin = self._programs / known_as.resolve().name, known_as.resolve().parent
        tree = {path.parent.parent: _FOLDER, path.parent: _FOLDER}
        for folder in libraries:
            place = path.with_name(folder.name)
            tree[place] = _FOLDER
            for layer in (origin / folder.name, folder)[: 1 + rewritten]:
                tree |= {place / each.name: link_to(each) for each in self._entries(layer)}
        if program.interpreter:
            # Libraries may be found from $ORIGIN or $ORIGIN/..
            own = program.path.resolve()
            for home in (own.parent, origin):
                for real, mirrored in ((home, path.parent), (home.parent, path.parent.parent)):
                    links = dict(self._links(real, mirrored))
                    if real == own.parent:
                        links.pop(mirrored / own.name, None)
                    tree = links | tree
        tree[path] = Entry(FileChange("file", 0o755, program.data))
        return path, self.tree | tree

    def _read_links(self, real: Path, mirrored: Path) -> Tree:
        return {mirrored / path.name: link_to(path) for path in self._entries(real)}

    def _mirror(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def _redirect(self, argument: str) -> str:
        for prefix, word in _possible_paths(argument):
            path = self._real_directory / word
            if not os.path.isdir(path.parent):
                continue
            target = Path(os.path.realpath(path))
            place = target if path.name == ".." else path.parent.resolve() / path.name
            exists = os.path.lexists(place)
            if not self._is_users(place) or (not exists and place.parent == place.parent.parent):
                continue
            if not (exists or "/" in word):
                continue
            self._named += [place, target] if self._is_users(target) else [place]
            if not word.startswith("/"):
                return argument
            self.redirected.append(word)
            return prefix + str(self._mirror(place)) + ("/" if word.endswith("/") else "")
        return argument

    def _is_users(self, path: Path) -> bool:
        if len(path.parts) == 1:
            return False
        if len(self._real_directory.parts) > 1 and path.is_relative_to(self._real_directory):
            return True
        return path.parts[1] not in _KERNEL_FOLDERS | _SYSTEM_FOLDERS

    def _copy_all(self) -> None:
        budget = Budget(MAX_COPIED_BYTES, MAX_COPIED_ENTRIES)
        copies: Tree = {}
        # The directory first: if it fits, most named paths come with it.
        for path in dict.fromkeys([self._real_directory, *self._named]):
            if path in copies or not os.path.lexists(path):
                continue
            try:
                left = replace(budget)
                copies |= read_tree(path, left, skip=self._workspace)
                budget = left
            except TooLarge:
                if not self._confined:
                    raise BadInput(
                        f"{path}: is over the limit of {COPY_LIMIT} for a scratch copy;"
                        " work in a smaller folder, or use --engine unicorn"
                    ) from None
                self.too_large.append(path)

        ways = {self._real_directory, *self._real_directory.parents}
        ways.update(parent for path in self._named for parent in path.parents)
        for folder in ways:
            if folder in copies and copies[folder].state.kind == "directory":
                continue
            copies[folder] = _FOLDER
            for path in self._entries(folder) if self._confined else ():
                if path not in ways and path not in copies:
                    self.tree[self._mirror(path)] = link_to(path)
        for path in self.too_large:
            self.tree[self._mirror(path)] = link_to(path)
        for path, entry in copies.items():
            if entry.state.kind != "other":
                self.tree[self._mirror(path)] = self._retarget(entry, copies)
            elif self._confined:
                self.tree[self._mirror(path)] = link_to(path)

    def _retarget(self, entry: Entry, copies: Tree) -> Entry:
        """An absolute link to something that was copied leads to the copy."""
        if entry.state.kind == "symlink":
            target = Path(os.fsdecode(entry.state.content))
            if target in copies:
                return entry._replace(state=link_to(self._mirror(target)).state)
        return entry

    def _entries(self, folder: Path) -> list[Path]:
        with suppress(OSError):
            own = self._workspace.name if folder == self._workspace.parent else None
            names = sorted(name for name in os.listdir(folder) if name != own)
            return [folder / name for name in names[:MAX_COPIED_ENTRIES]]
        return []


def _possible_paths(argument: str) -> Iterator[tuple[str, str]]:
    """Splits as in `PATH`, `of=PATH` and `-oPATH`."""
    if argument:
        yield "", argument
    name, equals, value = argument.partition("=")
    if value and " " not in name:
        yield name + equals, value
    if argument.startswith("-") and argument[2:]:
        yield argument[:2], argument[2:]
