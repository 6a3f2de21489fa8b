"""Checks that a guest can start, and finds its sysroot, in the same way for every engine."""

import os
import re
from dataclasses import replace
from pathlib import Path

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile, parse_elf, read_elf
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.isa.files import read_file
from rewritelab.isa.sysroots import chosen_sysroot, find_sysroot, resolve_inside

# As in the kernel: the length of a #! line, and how many scripts may interpret one another.
_LONGEST_LINE = 256
_DEEPEST_SCRIPT = 4
_FIRST_LINE = re.compile(rb"#![ \t]*([^ \t\n\0]*)[ \t]*([^\n\0]*)")

_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/lib/", "/lib64/", "/usr/bin/", "/usr/sbin/", "/usr/lib")


def prepare(engine: Engine, guest: Guest) -> tuple[Guest, Isa]:
    """The guest as `engine.launch` wants it. A dynamic one gets the default sysroot if need be."""
    guest, elf = follow_scripts(guest)
    if elf.entry == 0:
        raise BadInput(f"{guest.program}: a shared library, not a program; name a program")
    if obstacle := engine.obstacle(elf.isa):
        raise LabError(obstacle)
    if not engine.contains_guest and not os.access(guest.program, os.X_OK):
        raise BadInput(f"{guest.program}: is not executable; allow it with chmod +x")
    if elf.interpreter:
        guest = replace(guest, sysroot=find_sysroot(elf.isa, guest.sysroot))
        _check_loader(guest, elf.isa, elf.interpreter)
    return guest, elf.isa


def follow_scripts(guest: Guest) -> tuple[Guest, ElfFile]:
    """Turns a #! script into a call of its interpreter, which decides the ISA."""
    script = guest.program
    for _ in range(_DEEPEST_SCRIPT + 1):
        data = read_file(guest.program)
        line = _FIRST_LINE.match(data[:_LONGEST_LINE])
        if line is None:
            return guest, parse_elf(data, guest.program)
        name, option = os.fsdecode(line[1]), os.fsdecode(line[2].rstrip(b" \t"))
        path = guest.program.absolute()
        operand = guest.name if guest.name and guest.directory is None else str(path)
        guest = replace(
            guest,
            program=_find_interpreter(guest, name),
            name=name,
            known_as=None,
            arguments=(*filter(None, [option]), operand, *guest.arguments),
            readable=(*guest.readable, path.parent),
        )
    raise BadInput(f"{script}: its interpreter is a script, more than {_DEEPEST_SCRIPT} deep")


def _find_interpreter(guest: Guest, name: str) -> Path:
    sysroot = chosen_sysroot(guest.sysroot)
    if found := _locate(name, sysroot, guest.directory):
        return found
    if sysroot and name.startswith("/"):
        remedy = f"is not in {sysroot}; add its package with rewritelab sysroot"
    else:
        remedy = "was not found; check the first line"
    raise BadInput(f"{guest.program}: its interpreter {name!r} {remedy}")


def _check_loader(guest: Guest, isa: Isa, name: str) -> None:
    loader = _locate(name, guest.sysroot, guest.directory)
    if loader is None:
        where = f"is not in {guest.sysroot}" if guest.sysroot else "was not found"
        package = "musl" if "musl" in name else "libc6"
        raise BadInput(
            f"{guest.program}: its loader {name} {where}; "
            f"run `rewritelab sysroot --isa {isa} DIR {package}` and add --sysroot DIR"
        )
    if (found := read_elf(loader).isa) != isa:
        raise BadInput(f"{loader}: a loader for {found}, not {isa}; choose another --sysroot")


def _locate(name: str, sysroot: Path | None, directory: Path | None) -> Path | None:
    """Looks in the sysroot, then on the host, whose system folders a sysroot hides."""
    places = [resolve_inside(sysroot, name)] if sysroot and name.startswith("/") else []
    if sysroot is None or not name.startswith(_SYSTEM_FOLDERS):
        places.append(Path(directory or ".", name))
    return next((place for place in places if os.path.isfile(place)), None)
