"""Puts Oscar's runtime into a program, as a plugin of the hook."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import Refusal
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from rewritelab.rewriters.syscall_hook.embedding import Hook


@cache
def runtime(isa: Isa) -> ElfFile:
    return read_elf(cached_plugin(sorted(Path(__file__).with_name("guest").glob("*.c")), isa))


def defines_allocator(program: ElfFile) -> bool:
    return any(each.name == "malloc" and each.is_function for each in program.symbols)


def prepare_oscar(options: Mapping[str, str], program: ElfFile) -> Hook:
    is_static = not program.interpreter
    if is_static and program.section(".symtab") is None:
        reason = "it is static and stripped, so its allocator cannot be found"
        raise Refusal.of(program.path, f"{reason}; keep its symbols, or link it dynamic")
    static = "on" if is_static and defines_allocator(program) else "off"
    return Hook(runtime(program.isa), {**options, "static": static, "unhooked": "quiet"})
