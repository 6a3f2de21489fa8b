"""Compiles plugins. abi.h says what comes out."""

from collections.abc import Sequence
from pathlib import Path

from rewritelab.isa import compiler
from rewritelab.isa.description import Isa

_HERE = Path(__file__).parent
_SUPPORT = _HERE / "support"


def compile_plugin(
    sources: Sequence[Path], isa: Isa, *, flags: Sequence[str] = ()
) -> compiler.Compiled:
    return compiler.compile_program(sources, isa, flags=flags, frame=_freestanding(isa))


def cached_plugin(sources: Sequence[Path], isa: Isa, *, flags: Sequence[str] = ()) -> Path:
    return compiler.cached_program(sources, isa, flags=flags, frame=_freestanding(isa))


def _freestanding(isa: Isa) -> compiler.Frame:
    """The C library's headers are there for their constants and structures."""
    ours = [_HERE / "include", _HERE.parents[1]]
    folders = (*ours, *compiler.library_headers(isa))
    headers = [word for folder in folders for word in ("-idirafter", str(folder))]
    return compiler.Frame(
        (_SUPPORT / "freestanding_entry.c", _SUPPORT / "services.c"),
        (*isa.general_registers_flags, "-fvisibility=hidden", *headers),
        entry="rewritelab_entry",
    )
