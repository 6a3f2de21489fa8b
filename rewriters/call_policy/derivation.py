"""From a program's path to its whole graph, and the calls that it may make."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.sysroots import find_sysroot, resolve_inside
from rewritelab.rewriters.call_policy.calls import KERNELS_CALLS, call_numbers
from rewritelab.rewriters.call_policy.graph import Graph, Module
from rewritelab.rewriters.call_policy.reach import Reach
from rewritelab.rewriters.libraries import find_libraries


@dataclass(frozen=True)
class Rules:
    """What is checked. Sets of calls are bits of an integer."""

    allowed: int
    granted: int
    """The part of `allowed` that the user added."""
    loaders: int
    """Allowed to the loader alone. glibc's has `execve`, which few programs should get."""
    sensitive: int = 0
    contexts: int = 0
    bindings: bytes = b""


def analyze(program: ElfFile, sysroot: Path | None, moved: Mapping[Path, bytes]) -> Reach:
    """`moved` has what the relocation engine has made of some of the files."""
    named = [(program.path.name, program)]
    if program.interpreter:
        root = find_sysroot(program.isa, sysroot)
        named.append((Path(program.interpreter).name, _loader(program, root)))
        libraries = find_libraries(program, root)
        at_start = (each for each in libraries if not each.is_plugin and not each.same_as)
        named += [(Path(library.name).name, library.elf) for library in at_start]
    modules = [Module(name, elf, moved.get(elf.path)) for name, elf in named]
    return Reach(Graph(modules, loader=1 if program.interpreter else 0))


def call_set(isa: Isa, names: Iterable[str]) -> int:
    numbers = call_numbers(isa)
    return sum(1 << numbers[name] for name in set(names) if name in numbers)


def allowlist(reach: Reach, granted_names: Iterable[str]) -> Rules:
    graph = reach.graph
    isa, loader = graph.modules[0].elf.isa, graph.modules[graph.loader].name
    is_apart = graph.loader != 0 and not loader.startswith("ld-musl-")
    granted = call_set(isa, granted_names)
    allowed, loaders = granted | call_set(isa, KERNELS_CALLS), 0
    for site in reach.sites:
        if is_apart and graph.homes[site.edge.source] == graph.loader:
            loaders |= reach.calls_of(site)
        else:
            allowed |= reach.calls_of(site)
    return Rules(allowed, granted, loaders & ~allowed)


def _loader(program: ElfFile, sysroot: Path | None) -> ElfFile:
    assert program.interpreter
    inside = [resolve_inside(sysroot, program.interpreter)] if sysroot else []
    for path in (*inside, Path(program.interpreter)):
        if path.is_file() and (loader := read_elf(path)).isa == program.isa:
            return loader
    raise BadInput(
        f"{program.path}: needs {program.interpreter}, which is not in {sysroot or 'any sysroot'};"
        " name one that has it with --sysroot, or make one with `rewritelab sysroot`"
    )
