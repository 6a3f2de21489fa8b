"""The lab's own defenses, attacks or victims, and those that other packages' entry points add.

The installed packages are looked at only for a name that is not the lab's, or for the whole list.
A package is imported only when one of its names is needed, so a broken one harms nothing else.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from rewritelab.isa.errors import BadInput, LabError, unknown_name

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Entry = TypeVar("Entry")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""One that fits into a SPEC, a command line and a file's name."""


class Registry(Generic[Entry]):
    def __init__(
        self,
        kind: str,
        own: Mapping[str, Entry],
        admit: Callable[[str, object], Entry],
        reserved: tuple[str, ...] = (),
    ) -> None:
        """`admit` checks what an entry point of that name leads to, and raises if it is unfit."""
        self.kind, self.own = kind, own
        self._admit, self._taken = admit, {*own, *reserved}
        self._loaded: dict[str, Entry] = {}
        self.problems: dict[str, str] = {}
        """One line for each outside name that was tried and is unusable."""

    def find(self, name: str) -> Entry:
        if name in self.own:
            return self.own[name]
        if name in self._taken:
            raise unknown_name(self.kind, name, self.own)
        if name not in self._offered:
            raise unknown_name(self.kind, name, [*self.own, *self._offered])
        self._load(name)
        if name in self.problems:
            raise BadInput(self.problems[name])
        return self._loaded[name]

    def outside(self) -> dict[str, Entry]:
        """Those that are usable, sorted by name. The others are then in `problems`."""
        for name in self._offered:
            self._load(name)
        return dict(sorted(self._loaded.items()))

    def package_of(self, name: str) -> str | None:
        """None for the lab's own."""
        return None if name in self.own else _package(self._offered[name][0])

    @cached_property
    def _offered(self) -> dict[str, list["EntryPoint"]]:
        from importlib.metadata import distributions

        offered: dict[str, list[EntryPoint]] = {}
        packages = set()
        # Not entry_points(), which one package with a damaged list would break for all.
        for distribution in distributions():
            with suppress(Exception):
                points = distribution.entry_points.select(group=f"rewritelab.{self.kind}s")
                if points and distribution.name not in packages:  # the first on the path counts
                    packages.add(distribution.name)
                    for point in points:
                        offered.setdefault(point.name, []).append(point)
        return dict(sorted(offered.items()))

    def _load(self, name: str) -> None:
        if name in self._loaded or name in self.problems:
            return
        points = self._offered[name]
        try:
            if name in self._taken:
                raise BadInput("the lab has that name already; rename it")
            if len(points) > 1:
                raise BadInput("more than one package has that name; uninstall or rename one")
            if not NAME.fullmatch(name):
                raise BadInput("a name has up to 64 letters, digits, '-', '_' and '.'; rename it")
            with stdout_aside():
                self._loaded[name] = self._admit(name, points[0].load())
        except (Exception, SystemExit) as error:  # noqa: BLE001 - anything can be in a stranger's module
            packages = " and ".join(sorted(map(_package, points)))
            self.problems[name] = (
                f"the {self.kind} {name!r} of {packages} is unusable: {in_one_line(error)}"
            )


def expect(found: object, kind: type[Entry], name: str) -> Entry:
    """What an entry point leads to, if it is of that kind and has the entry point's name."""
    if not isinstance(found, kind):
        raise BadInput(f"it is a {type(found).__name__}, not a rewritelab.extend.{kind.__name__}")
    if (own := getattr(found, "name", None)) != name:
        raise BadInput(f"it calls itself {own!r}; give its entry point the same name")
    if not isinstance(getattr(found, "summary", ""), str):
        raise BadInput("its summary is not a string")
    return found


def in_one_line(error: BaseException) -> str:
    text = str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


@contextmanager
def stdout_aside() -> Iterator[None]:
    """Sends what outside code prints to stderr, since stdout may be kept for JSON.

    With other threads about, stdout is theirs too, and stays as it is.
    """
    if threading.active_count() > 1 or not (sys.stdout and sys.__stdout__ and sys.__stderr__):
        yield
        return
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _package(point: "EntryPoint") -> str:
    return point.dist.name if point.dist else point.module
