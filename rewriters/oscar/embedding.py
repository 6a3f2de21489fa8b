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


def lacks_allocator(program: ElfFile) -> bool:
    """A dynamic program may get one from any library."""
    functions = (each.name for each in program.symbols if each.is_function)
    return not program.interpreter and "malloc" not in functions


def summary(program: ElfFile) -> str:
    if lacks_allocator(program):
        return "protects no heap, since the program has no function called malloc"
    where = "the program and its libraries, at load" if program.interpreter else "the program"
    return f"replaces malloc and its family in {where}"


def prepare_oscar(options: Mapping[str, str], program: ElfFile) -> Hook:
    is_static = not program.interpreter
    if is_static and program.section(".symtab") is None:
        reason = "it is static and stripped, so its allocator cannot be found"
        raise Refusal.of(program.path, f"{reason}; keep its symbols, or link it dynamic")
    static = "on" if is_static and not lacks_allocator(program) else "off"
    return Hook(runtime(program.isa), {**options, "static": static, "unhooked": "quiet"})
