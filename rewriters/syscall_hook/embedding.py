"""Finds the plugin that a SPEC names, and puts it and the hook into a program."""

import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import _engine
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from rewritelab.rewriters.syscall_hook.options import HOOK_OPTIONS
from rewritelab.rewriters.syscall_hook.plugins import PLUGINS

_PLUGIN_SECTION = ".rewritelab.plugin"
_PLUGIN_VERSION = 1
_RUNTIME_SECTION = ".rewritelab.hook"
_RUNTIME = struct.Struct("<QQQQ")


@dataclass(frozen=True)
class Hook:
    plugin: ElfFile
    options: Mapping[str, str]
    attachment: bytes = b""
    """The plugin finds it in read-only memory."""

    def added_to(self, original: bytes, moved: bytes | None, spec: str) -> bytes:
        """`moved` is what the relocation engine has made of `original`, if it had a part."""
        given = (f"{key}={value}\0" for key, value in self.options.items())
        options = os.fsencode("".join(given) + "\0")
        unhooked = HOOK_OPTIONS["unhooked"].index(self.options["unhooked"])
        return _engine.with_hook(
            original, moved or b"", self.plugin.data, spec, options, unhooked, self.attachment
        )


@cache
def _built_in(name: str, isa: Isa) -> Path:
    """Finding it in the cache takes a run of the preprocessor, which a matrix would repeat."""
    return cached_plugin(PLUGINS[name].sources, isa)


def prepare_hook(options: Mapping[str, str], isa: Isa) -> Hook:
    """Raises BadInput for a plugin that would not work in a program for `isa`."""
    name = options["plugin"]
    path = _built_in(name, isa) if name in PLUGINS else Path(name)
    advice = f"make one with: rewritelab build --isa {isa} -o PLUGIN SOURCE.c"
    if path.suffix == ".c":
        raise BadInput(f"{path}: is a plugin's source, not a plugin; {advice}")
    plugin = read_elf(path)
    if plugin.isa != isa:
        raise BadInput(f"{path}: is built for {plugin.isa}, and the program for {isa}; {advice}")
    marker = plugin.section(_PLUGIN_SECTION)
    if marker is None:
        raise BadInput(f"{path}: lacks a plugin's entry point; {advice}")
    if int.from_bytes(plugin.contents(marker)[:4], "little") > _PLUGIN_VERSION:
        raise BadInput(f"{path}: was built by a newer rewritelab; upgrade this one")
    try:
        _engine.check_plugin(plugin.data)
    except BadInput as error:
        raise BadInput(f"{path}: cannot be a plugin: {error}; {advice}") from None
    return Hook(plugin, options)


def performing_offsets(elf: ElfFile) -> tuple[int, ...]:
    """Where the file has the instructions that make the program's calls; none without the hook."""
    section, code = elf.section(_RUNTIME_SECTION), elf.section(".rewritelab.text.hook")
    if section is None or code is None:
        return ()
    try:
        _, *addresses = _RUNTIME.unpack_from(elf.contents(section))
    except struct.error:
        raise BadInput(f"{elf.path}: its hook is damaged; rewrite it again") from None
    return tuple(address - code.address + code.offset for address in addresses)
