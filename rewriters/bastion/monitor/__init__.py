"""`bastion:monitor=ptrace`: a seccomp filter, and a process of its own that runs the checks."""

from functools import cache
from pathlib import Path

from rewritelab.isa import compiler
from rewritelab.isa.description import Isa
from rewritelab.isa.files import read_file
from rewritelab.rewriters import _engine

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[2]
_SHARED = (
    "rewriters/runtime/launching/headers.c",
    "rewriters/runtime/launching/interpreter.c",
    "rewriters/call_policy/guest/space.c",
    "rewriters/call_policy/guest/files.c",
    "rewriters/bastion/guest/checks.c",
    "rewriters/bastion/guest/walk.c",
    "rewriters/bastion/guest/bindings.c",
)


def add_monitor(original: bytes, moved: bytes | None, policy: bytes, isa: Isa, spec: str) -> bytes:
    """`moved` is what the relocation engine has made of `original`, if it had a part."""
    return _engine.with_monitor(original, moved or b"", monitor_image(isa), policy, spec)


@cache
def monitor_image(isa: Isa) -> bytes:
    """Compiled at its first use. The C library's headers give only constants and structures."""
    shared = (*(_ROOT / name for name in _SHARED), _ROOT / "isa" / isa.name / "launcher.S")
    headers = compiler.library_header_flags(isa)
    flags = (*isa.general_registers_flags, *headers, "-idirafter", str(_ROOT))
    frame = compiler.Frame(shared, flags, entry="launcher_entry")
    return read_file(compiler.cached_program(sorted(_HERE.glob("*.c")), isa, frame=frame))
