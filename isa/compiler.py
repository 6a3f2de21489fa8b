"""Compiles C for any of the ISAs, with the clang and lld inside the ziglang package.

Programs are static PIEs. Freestanding ones bypass `zig cc`, which cannot keep code and data on
separate pages, and get isa/freestanding.c in place of a C library: zig needs about a minute to
build musl for each ISA, and a first `matrix` should not wait for that.
"""

import hashlib
import importlib.metadata
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rewritelab.isa.cache import cache_folder, guest_sources_digest
from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, parse_elf
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.isa.files import read_file, write_file

_HERE = Path(__file__).parent
_SUFFIXES = (".c", ".S", ".s")
_SECONDS = 900
_PLAIN_FLAGS = ("-g", "-fno-builtin")
_FREESTANDING_FLAGS = (
    "-ffreestanding",
    "-nostdinc",
    "-fno-stack-protector",
    "-ffunction-sections",
    "-fasynchronous-unwind-tables",
    "-Wno-unused-command-line-argument",
)
_UNOPTIMIZED_FLAGS = (
    "-S",
    "-emit-llvm",
    "-Xclang",
    "-disable-llvm-passes",
    "-gline-tables-only",
    "-fno-discard-value-names",
    "-Wno-pragma-clang-attribute",
    "-Wno-unused-command-line-argument",
)
_MARK_FIELDS = (
    '#pragma clang attribute fields.push(__attribute__((annotate(""))), apply_to=field)\n'
)
_PIE_FLAGS = ("-pie", "--gc-sections", "--eh-frame-hdr", "-zseparate-code", "-znoexecstack")
_LINKER_FLAGS = ("-static", "--no-dynamic-linker", *_PIE_FLAGS)


class CompileError(BadInput):
    """The message is the compiler's first error."""


@dataclass(frozen=True)
class Compiled:
    program: bytes
    warnings: str


@dataclass(frozen=True)
class Frame:
    """What stands around sources that are not started through `main`."""

    sources: tuple[Path, ...]
    flags: tuple[str, ...]
    entry: str


def compile_program(
    sources: Sequence[Path],
    isa: Isa,
    *,
    libc: bool = False,
    flags: Sequence[str] = (),
    frame: Frame | None = None,
    code: Mapping[Path, str] | None = None,
    objects: Sequence[bytes] = (),
) -> Compiled:
    """Compiles at -O2 unless `flags` say otherwise. With `libc`, links musl.

    `code` is LLVM's text to use in place of some of the sources. `objects` are linked in as well.
    """
    _check_sources(sources)
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        output = Path(folder, "program")
        command = _compiler(isa, libc, flags, frame)
        inputs = _inputs(sources, isa, libc, frame)
        for n, source in enumerate(inputs):
            if code and source in code:
                inputs[n] = Path(folder, f"{n}.ll")
                inputs[n].write_text(code[source], errors="surrogateescape")
        ready = [Path(folder, f"ready-{n}.o") for n in range(len(objects))]
        for path, data in zip(ready, objects, strict=True):
            path.write_bytes(data)
        entry = ["-e", frame.entry] if frame else []
        if libc:
            linking = ["-static", "-pie", *(f"-Wl,{word}" for word in entry)]
            said = [_zig(*command, *linking, *map(_operand, inputs), *ready, "-o", output)]
        else:
            made = [Path(folder, f"{n}-{source.stem}.o") for n, source in enumerate(inputs)]
            said = [
                _zig(*command, "-c", _operand(source), "-o", target)
                for source, target in zip(inputs, made, strict=True)
            ]
            said.append(_zig("ld.lld", *_LINKER_FLAGS, *entry, *made, *ready, "-o", output))
        program = output.read_bytes()
    elf = parse_elf(program, sources[0])
    if not libc and (elf.section(".tdata") or elf.section(".tbss")):
        raise BadInput(f"{sources[0]}: thread-local variables need a C library; add --libc")
    return Compiled(program, "".join(run.stderr.decode(errors="replace") for run in said))


def cached_program(
    sources: Sequence[Path],
    isa: Isa,
    *,
    libc: bool = False,
    flags: Sequence[str] = (),
    frame: Frame | None = None,
) -> Path:
    """The compiled program's path in the cache. Treat the file as read-only.

    The key is the preprocessed text, so a changed header counts. Entries appear in one step:
    runs that race do the same work twice, and need no lock.
    """
    path = cache_entry(sources, isa, libc=libc, flags=flags, frame=frame)
    if not path.exists():
        program = compile_program(sources, isa, libc=libc, flags=flags, frame=frame).program
        write_file(path, program, executable=True)
    return path


def cached_dynamic_program(sources: Sequence[Path], isa: Isa, glibc: ElfFile) -> Path:
    """As `cached_program`, for sources that need no library's headers, linked against `glibc`.

    Nothing but that file is needed, and whoever runs the program has it anyway.
    """
    inputs = [*sources, _HERE / "freestanding_glibc.c", _HERE / isa.name / "freestanding_start.S"]
    path = cache_entry(inputs, isa, flags=[f"-DGLIBC={hashlib.sha256(glibc.data).hexdigest()}"])
    if not path.exists():
        with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
            made = [Path(folder, f"{n}.o") for n in range(len(inputs))]
            for source, target in zip(inputs, made, strict=True):
                target.write_bytes(compile_object(source, isa))
            linking = (f"--dynamic-linker={glibc.interpreter}", "--allow-shlib-undefined")
            output = Path(folder, "program")
            _zig("ld.lld", *_PIE_FLAGS, *linking, *made, glibc.path.absolute(), "-o", output)
            write_file(path, output.read_bytes(), executable=True)
    return path


def support_sources(isa: Isa, *, libc: bool) -> list[Path]:
    """What a program needs beside its own sources, if another compiler may harden it."""
    missing = [] if libc else [_HERE / "freestanding_protector.c", *_inputs((), isa, False, None)]
    return [*missing, _HERE / "freestanding_call_stack.c"]


def header_flags(isa: Isa) -> list[str]:
    """Our headers are searched last, so that they never hide the user's or the C library's."""
    return ["-idirafter", str(_HERE), "-idirafter", str(_HERE / isa.name)]


def cache_entry(
    sources: Sequence[Path],
    isa: Isa,
    *,
    libc: bool = False,
    flags: Sequence[str] = (),
    frame: Frame | None = None,
    treatment: bytes = b"",
) -> Path:
    """Where the program belongs. With a `treatment`, the files' names and lines count too."""
    _check_sources(sources)
    inputs = _inputs(sources, isa, libc, frame)
    command = _compiler(isa, libc, flags, frame)
    key = hashlib.sha256(Path(__file__).read_bytes() + treatment)
    # Folders of headers show in the preprocessed text, and differ from one install to the next.
    framing = frame and (frame.entry, [flag for flag in frame.flags if flag.startswith("-")])
    key.update(repr((_zig_version(), isa.name, libc, [*flags], framing)).encode())
    for source in inputs:
        key.update(hashlib.sha256(read_file(source)).digest())
    names_no_file = all(flag.startswith(("-O", "-D")) or flag in _PLAIN_FLAGS for flag in flags)
    if own := names_no_file and guest_sources_digest(inputs):
        key.update(own.encode())  # far quicker than asking the preprocessor
    else:
        marks = () if treatment else ("-P",)
        # Given several files to preprocess, `zig cc` takes the host's headers for the target's.
        for group in [[source] for source in inputs] if libc else [inputs]:
            key.update(_zig(*command, "-E", *marks, *map(_operand, group)).stdout)
    return cache_folder("programs") / f"{sources[0].stem}-{isa}-{key.hexdigest()[:24]}"


def compile_object(source: Path, isa: Isa, *, flags: Sequence[str] = ()) -> bytes:
    """Freestanding code, which suits a program with a C library too."""
    return _zig(*_compiler(isa, False, flags, None), "-c", _operand(source), "-o", "-").stdout


def unoptimized_code(
    source: Path, isa: Isa, *, libc: bool = False, flags: Sequence[str] = ()
) -> tuple[str, str]:
    """LLVM's text as the optimizer would get it, with lines and names; and the warnings.

    Each use of a struct's field is marked by a call to llvm.ptr.annotation. Otherwise the first
    field of a global would look just like the whole of it.
    """
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        marking, output = Path(folder, "marking.h"), Path(folder, "code.ll")
        marking.write_text(_MARK_FIELDS)
        ending = Path(folder, "ending.c")
        ending.write_text("#pragma clang attribute fields.pop\n")
        files = ("-include", marking, "-include", source.absolute(), ending)
        run = _zig(*_compiler(isa, libc, flags, None), *_UNOPTIMIZED_FLAGS, *files, "-o", output)
        text = output.read_text(errors="surrogateescape")
    lines = run.stderr.decode(errors="replace").splitlines(keepends=True)
    return text, "".join(line for line in lines if "included from <built-in>" not in line)


def library_headers(isa: Isa) -> list[Path]:
    """musl's folders of headers and Linux's, in the order to search them."""
    names = (f"{isa}-linux-musl", "generic-musl", isa.kernel_headers, "any-linux-any")
    return [_zig_folder() / "lib/libc/include" / name for name in names]


def library_header_flags(isa: Isa) -> list[str]:
    return [word for folder in library_headers(isa) for word in ("-isystem", str(folder))]


def private_library_headers(isa: Isa) -> list[Path]:
    """The folders of the headers that musl itself is built with."""
    names = ("src/internal", f"arch/{isa}", "arch/generic")
    return [_zig_folder() / "lib/libc/musl" / name for name in names]


def intermediate_code(sources: Sequence[Path], isa: Isa, *, flags: Sequence[str] = ()) -> list[str]:
    """LLVM's text for each of the sources that is C. No C library is built for it."""
    _check_sources(sources)
    command = [*_compiler(isa, False, flags, None), "-fhosted", "-S", "-emit-llvm", "-o", "-"]
    runs = (_zig(*command, _operand(source)) for source in sources if source.suffix == ".c")
    return [run.stdout.decode(errors="replace") for run in runs]


def _check_sources(sources: Sequence[Path]) -> None:
    if not sources:
        raise BadInput("there is nothing to compile; name a C file")
    for source in sources:
        read_file(source)
        if source.suffix not in _SUFFIXES:
            raise BadInput(f"{source}: is not C or assembly; name a {', '.join(_SUFFIXES)} file")


def _operand(source: Path) -> str:
    """A path that the compiler cannot take for an option or a response file."""
    return f"./{source}" if str(source).startswith(("-", "@")) else str(source)


def _inputs(sources: Sequence[Path], isa: Isa, libc: bool, frame: Frame | None) -> list[Path]:
    library = [] if libc else [_HERE / "freestanding.c"]
    if frame:
        return [*sources, *frame.sources, *library]
    return [*sources, *library, *([] if libc else [_HERE / isa.name / "freestanding_start.S"])]


def _compiler(isa: Isa, libc: bool, flags: Sequence[str], frame: Frame | None) -> list[str]:
    if libc:
        driver = ["cc", f"--target={isa}-linux-musl", "-fno-sanitize=undefined"]
    else:
        driver = ["clang", f"--target={isa.triple}", *_FREESTANDING_FLAGS]
        driver += ["-isystem", str(_zig_folder() / "lib/include")]
    return [*driver, *header_flags(isa), "-fPIE", "-O2", *(frame.flags if frame else ()), *flags]


@cache
def _zig_version() -> str:
    return importlib.metadata.version("ziglang")


@cache
def _zig_folder() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise LabError("the compiler is missing; run: pip install ziglang")
    return Path(spec.origin).parent


def _zig(*arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    environment = dict(os.environ)
    if arguments[0] == "cc":
        folder = str(cache_folder("zig"))
        environment |= {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
    try:
        run = subprocess.run(
            [_zig_folder() / "zig", *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise LabError(f"the compiler did not finish within {_SECONDS} s") from None
    if run.returncode < 0:
        raise LabError(f"the compiler was ended by signal {-run.returncode}")
    if run.returncode:
        lines = run.stderr.decode(errors="replace").splitlines() or ["the compiler failed"]
        message = next((line for line in lines if "error" in line), lines[0])
        hosted = arguments[0] == "cc" or "-fhosted" in arguments
        if not hosted and ("file not found" in message or "undefined sym" in message):
            message += "; if that is part of the C library, add --libc"
        raise CompileError(message)
    return run
