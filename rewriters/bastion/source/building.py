"""From C to the instrumented program, which is yet to be rewritten."""

import gc
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rewritelab.isa.compiler import Compiled, compile_object, compile_program, unoptimized_code
from rewritelab.isa.description import Isa
from rewritelab.isa.errors import LabError
from rewritelab.isa.files import read_file
from rewritelab.rewriters.bastion.source.chains import Chains
from rewritelab.rewriters.bastion.source.instances import local_flow
from rewritelab.rewriters.bastion.source.instrumenting import Instrumentation
from rewritelab.rewriters.bastion.source.linking import with_bindings
from rewritelab.rewriters.bastion.source.outside import Outside
from rewritelab.rewriters.bastion.source.parsing import parse_program
from rewritelab.rewriters.bastion.source.printing import Printer
from rewritelab.rewriters.bastion.source.program import Location
from rewritelab.rewriters.bastion.source.report import (
    Coverage,
    Gap,
    SensitiveCall,
    SensitiveVariable,
)

_RUNTIME = Path(__file__).with_name("runtime.c")


def instrumented_program(
    sources: Sequence[Path],
    isa: Isa,
    sensitive: AbstractSet[str],
    *,
    libc: bool,
    flags: Sequence[str],
    is_stacked: bool,
) -> tuple[Compiled, Coverage]:
    """`is_stacked` if a defense that moves functions will be added too."""
    in_c = [source for source in sources if source.suffix == ".c"]
    others = [source for source in sources if source.suffix != ".c"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        made = list(pool.map(partial(unoptimized_code, isa=isa, libc=libc, flags=flags), in_c))
    assembly = "\n".join(read_file(source).decode(errors="replace") for source in others)
    is_optimized = [flag for flag in flags if flag.startswith("-O")][-1:] != ["-O0"]
    with _without_collection():
        program = parse_program([text for text, _ in made], assembly)
        outside = Outside(program, isa, sensitive, libc=libc)
        outside.analyze()
        chains = Chains(outside, is_optimized=is_optimized)
        plan = Instrumentation(outside, chains, is_optimized=is_optimized)
        texts = Printer(outside.flows, plan).modules()
    code = {source: text for source, text in zip(in_c, texts, strict=True) if text}
    for source, text in code.items():
        _verify(source, text)
    objects = [_runtime(isa, libc, is_stacked)] if code else []
    linked = compile_program(sources, isa, libc=libc, flags=flags, code=code, objects=objects)
    functions = {each.symbol.name for module in program.modules for each in module.functions}
    # No call site binds the arguments of a function that nothing calls.
    live = {instance.function.symbol.name for instance in outside.flows.instances}
    wrappers = (outside.wrappers.keys() - functions) | (functions - live)
    data = with_bindings(linked.program, live, wrappers)
    coverage = _coverage(outside, chains, sources)
    return Compiled(data, "".join(said for _, said in made)), coverage


@contextmanager
def _without_collection() -> Iterator[None]:
    """The analysis frees next to nothing, and looking for garbage would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        local_flow.cache_clear()
        if was_enabled:
            gc.enable()


def _verify(source: Path, text: str) -> None:
    """The compiler takes LLVM's text on trust."""
    from llvmlite import binding

    try:
        binding.parse_assembly(text, binding.create_context()).verify()
    except RuntimeError as error:
        detail = " ".join(str(error).split("\n")[:3])
        raise LabError(f"{source}: bastion could not instrument this file: {detail}") from None


def _runtime(isa: Isa, libc: bool, is_stacked: bool) -> bytes:
    flags = ["-w", "-fno-builtin", "-fno-vectorize", "-fno-slp-vectorize", "-fno-jump-tables"]
    # The program's own convention for floating point stays, or the two would not link.
    flags += [flag for flag in isa.general_registers_flags if "=" not in flag]
    flags += ["-DHAS_LIBRARY"] * libc + ["-DREGISTER_IS_TAKEN"] * is_stacked
    return compile_object(_RUNTIME, isa, flags=flags)


def _coverage(outside: Outside, chains: Chains, sources: Sequence[Path]) -> Coverage:
    folder = os.getcwd() + os.sep
    given = {os.path.abspath(source): str(source) for source in sources}

    def shown(text: str) -> str:
        return given.get(text) or text.replace(folder, "")

    calls = {SensitiveCall(shown(s.location.file), s.location.line, s.name) for s in outside.sinks}
    fed: dict[str, set[str]] = defaultdict(set)
    places: dict[str, Location] = {}
    for place, cell in chains.cells.items():
        name = shown(chains.name_of(place))
        fed[name] |= chains.calls[place]
        places.setdefault(name, cell.location)
    variables = (
        SensitiveVariable(shown(where.file), where.line, name, tuple(sorted(fed[name])))
        for name, where in places.items()
    )
    gaps = {Gap(shown(where.file), where.line, shown(reason)) for where, reason in chains.gaps}
    gaps |= {
        Gap(str(source), number, "assembly is not followed, and this is a system call")
        for source in sources
        if source.suffix != ".c"
        for number, line in enumerate(read_file(source).decode(errors="replace").split("\n"), 1)
        if outside.isa.syscall_mnemonic in line.rpartition(":")[2].split()[:1]
    }
    return Coverage(tuple(sorted(calls)), tuple(sorted(variables)), tuple(sorted(gaps)))
