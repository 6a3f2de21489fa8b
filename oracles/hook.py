"""Where the parts of `syscall-hook` lie in a file, so that a call's place tells whose it is."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path

from rewritelab.emu.guest import Extent
from rewritelab.emu.record import Site
from rewritelab.isa.elf import ElfFile
from rewritelab.oracles.copies import ADDED_CODE
from rewritelab.rewriters import DEFENSES, read_manifest
from rewritelab.rewriters.report import Manifest
from rewritelab.rewriters.syscall_hook.embedding import performing_offsets
from rewritelab.rewriters.syscall_hook.options import HOOK


class Part(Enum):
    PERFORMER = auto()
    """One of the runtime's instructions that make the program's calls."""
    RUNTIME = auto()
    PLUGIN = auto()
    LAUNCHER = auto()
    """aslr's, which is gone before the hook starts."""


_SECTIONS = {
    f"{ADDED_CODE}.hook": Part.RUNTIME,
    f"{ADDED_CODE}.plugin": Part.PLUGIN,
    f"{ADDED_CODE}.launcher": Part.LAUNCHER,
}


@dataclass(frozen=True)
class Output:
    """The file that the plugin's option `output`, or `log`, names."""

    given: str
    path: str
    """Absolute, and without links."""


class Hook:
    def __init__(self, elf: ElfFile) -> None:
        manifest = read_manifest(elf)
        self.defenses = _names(manifest) if manifest else set()
        self._options = _options(manifest)
        self._real = cache(os.path.realpath)
        self._module = self._real(str(elf.path))
        self._performers = sorted(performing_offsets(elf))
        self._parts = [
            (range(section.offset, section.offset + section.file_size), _SECTIONS[section.name])
            for section in elf.sections
            if section.name in _SECTIONS
        ]

    @classmethod
    def of(cls, elf: ElfFile) -> "Hook | None":
        return cls(elf) if elf.section(f"{ADDED_CODE}.hook") else None

    @property
    def has_followers(self) -> bool:
        """Whether several processes run the program, so that its calls are spread among them."""
        return self._options.get("plugin") == "mvx"

    def part_at(self, site: Site) -> Part | None:
        if not site.module or self._real(site.module) != self._module:
            return None
        if site.offset in self._performers:
            return Part.PERFORMER
        return next((part for span, part in self._parts if site.offset in span), None)

    def relays(self) -> tuple[Extent, ...]:
        """A plugin, too, may make a call in the program's stead."""
        spans = (span for span, part in self._parts if part is not Part.LAUNCHER)
        return tuple(Extent(self._module, span.start, span.stop) for span in spans)

    def own_code(self) -> Iterator[Extent]:
        """Where no call is ever the program's."""
        for span in (span for span, part in self._parts if part is Part.RUNTIME):
            holes = [offset for offset in self._performers if offset in span]
            starts = (span.start, *(offset + 1 for offset in holes))
            for begin, end in zip(starts, (*holes, span.stop), strict=True):
                yield Extent(self._module, begin, end)

    def output(self, directory: Path | None) -> Output | None:
        given = self._options.get("output") or self._options.get("log")
        return Output(given, os.path.realpath((directory or Path()) / given)) if given else None


def lists_sites(manifest: Manifest) -> bool:
    """Whether its entries are system-call instructions, and not functions."""
    known = [DEFENSES[name] for name in _names(manifest) & {*DEFENSES}]
    return any(each.hooks_calls for each in known) and not any(d.moves_functions for d in known)


def _names(manifest: Manifest) -> set[str]:
    return {layer.partition(":")[0] for layer in manifest.defense.split("+")}


def _options(manifest: Manifest | None) -> dict[str, str]:
    """They are not checked again: the plugin's file may be long gone."""
    layers = (layer.partition(":") for layer in (manifest.defense.split("+") if manifest else ()))
    settings = next((text for name, _, text in layers if name == HOOK), "")
    return dict(setting.partition("=")[::2] for setting in settings.split(","))
