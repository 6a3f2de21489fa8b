"""Compiles plugins. abi.h says what comes out."""

import re
from collections.abc import Sequence
from pathlib import Path

from rewritelab.isa import compiler
from rewritelab.isa.description import Isa
from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.isa.files import read_file
from rewritelab.rewriters.syscall_hook import interfaces
from rewritelab.rewriters.syscall_hook.interfaces import ENTRY_POINTS, OWN, Function

_HERE = Path(__file__).parent
_SUPPORT = _HERE / "support"
_ROOT = _HERE.parents[1]
_ENTRY = "rewritelab_entry"
_HEADER = "rewritelab_plugin.h"
_HEADERS = (_HERE / "include", _ROOT)
# Other hooks' plugins are written for glibc, and for compilers that only warn of these.
_FOREIGN_FLAGS = (
    *("-idirafter", str(_HERE / "include/foreign")),
    "-D_GNU_SOURCE=",
    "-Wno-macro-redefined",
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=incompatible-function-pointer-types",
    "-Wno-error=int-conversion",
)
_SOFT_FLOAT = re.compile(r"undefined symbol: __[a-z]+[hsdtx][fc][a-z]*\d?\b")


def compile_plugin(
    sources: Sequence[Path],
    isa: Isa,
    *,
    flags: Sequence[str] = (),
    libc: bool = False,
    interface: str | None = None,
) -> compiler.Compiled:
    """Without `interface`, the sources tell it. Plugins for other hooks always get a C library."""
    if interface is not None and interface not in ENTRY_POINTS:
        raise unknown_name("plugin interface", interface, ENTRY_POINTS)
    return _compile(sources, isa, flags, libc, interface, _functions(sources, isa, flags))


def compile_if_plugin(
    sources: Sequence[Path], isa: Isa, *, flags: Sequence[str] = (), libc: bool = False
) -> compiler.Compiled | None:
    """None unless the sources have no main, and have an entry point or name our header."""
    try:
        functions = _functions(sources, isa, flags)
    except compiler.CompileError:
        if _mention(sources, _HEADER, *ENTRY_POINTS.values()):
            raise
        return None
    if interfaces.exported(functions, "main"):
        if _mention(sources, _HEADER):
            raise BadInput(f"{sources[0]}: has a main as well as {_HEADER}; add --plugin")
        return None
    if not interfaces.entry_points(functions) and not _mention(sources, _HEADER):
        return None
    return _compile(sources, isa, flags, libc, None, functions)


def cached_plugin(sources: Sequence[Path], isa: Isa, *, flags: Sequence[str] = ()) -> Path:
    return compiler.cached_program(sources, isa, flags=flags, frame=_freestanding(isa))


def _mention(sources: Sequence[Path], *names: str) -> bool:
    return any(name.encode() in read_file(source) for source in sources for name in names)


def _functions(sources: Sequence[Path], isa: Isa, flags: Sequence[str]) -> list[Function]:
    """As they are with a C library, which takes any plugin."""
    foreign = () if _mention(sources, _HEADER) else _FOREIGN_FLAGS
    words = (*foreign, *_all_headers(isa), *flags, "-O1", "-fno-inline")
    modules = compiler.intermediate_code(sources, isa, flags=words)
    functions = interfaces.functions_in_code(modules)
    for source in sources:
        if source.suffix != ".c":
            functions += interfaces.functions_in_assembly(read_file(source).decode("latin-1"))
    return functions


def _compile(
    sources: Sequence[Path],
    isa: Isa,
    flags: Sequence[str],
    libc: bool,
    wanted: str | None,
    functions: Sequence[Function],
) -> compiler.Compiled:
    interface = interfaces.choose_interface(functions, sources[0], wanted)
    if libc or interface != OWN:
        frame = _with_libc(isa, interface, functions)
        return compiler.compile_program(sources, isa, libc=True, flags=flags, frame=frame)
    try:
        return compiler.compile_program(sources, isa, flags=flags, frame=_freestanding(isa))
    except compiler.CompileError as error:
        text = str(error)
        # The same source has just compiled with all the registers allowed.
        if _SOFT_FLOAT.search(text) or re.search(r"\b(SSE|x87|float|double|register)\b", text):
            raise BadInput(
                f"{sources[0]}: floating point and vectors need a C library in a plugin; add --libc"
            ) from None
        if "undeclared" in text and "--libc" not in text:
            raise BadInput(f"{text}; if that is part of the C library, add --libc") from None
        raise


def _searched_last(*folders: Path) -> list[str]:
    return [word for folder in folders for word in ("-idirafter", str(folder))]


def _all_headers(isa: Isa) -> list[str]:
    """The C library's come first, since isa/ has an elf.h too."""
    return [*compiler.library_header_flags(isa), *_searched_last(*_HEADERS)]


def _freestanding(isa: Isa) -> compiler.Frame:
    """The C library's headers are there for their constants and structures."""
    headers = _all_headers(isa)
    return compiler.Frame(
        (_SUPPORT / "freestanding_entry.c", _SUPPORT / "services.c"),
        (*isa.general_registers_flags, "-fvisibility=hidden", *headers),
        entry=_ENTRY,
    )


def _with_libc(isa: Isa, interface: str, functions: Sequence[Function]) -> compiler.Frame:
    sources = [_SUPPORT / "services.c", *sorted((_SUPPORT / "libc").glob("*.c"))]
    sources.append(_ROOT / "isa" / isa.name / "plugin_libc.S")
    # A stack protector would read its canary through whichever thread pointer is set.
    flags = ["-fno-stack-protector", "-UNDEBUG", "-Wl,--gc-sections"]
    flags += _searched_last(*_HEADERS, *compiler.private_library_headers(isa))
    if interface != OWN:
        adapter = (_SUPPORT / "foreign").glob(f"{interface.replace('-', '_')}*.c")
        sources += [_SUPPORT / "foreign/forwarding.c", *sorted(adapter)]
        flags += _FOREIGN_FLAGS
    if interfaces.sabre_takes_counter(functions):
        flags.append("-DREWRITELAB_SABRE_COUNTER")
    return compiler.Frame(tuple(sources), tuple(flags), entry=_ENTRY)
