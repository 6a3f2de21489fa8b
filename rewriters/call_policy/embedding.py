"""Puts a policy into a program, with the hook and the plugin that enforces it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from rewritelab.rewriters.syscall_hook.embedding import Hook

_SHARED = Path(__file__).with_name("guest")


@cache
def enforcer(folder: Path, isa: Isa) -> ElfFile:
    """The plugin of the C files in `folder` and the shared ones, compiled at its first use."""
    sources: Sequence[Path] = [*sorted(folder.glob("*.c")), *sorted(_SHARED.glob("*.c"))]
    return read_elf(cached_plugin(sources, isa))


def with_policy(
    program: ElfFile, moved: bytes | None, folder: Path, tables: bytes, spec: str
) -> bytes:
    hook = Hook(enforcer(folder, program.isa), {"unhooked": "quiet"}, tables)
    return hook.added_to(program.data, moved, spec)
