"""Builds test guests with Debian's compilers, against glibc or musl."""

import subprocess
from pathlib import Path

from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import resolve_inside
from tests.support.cache import ROOT, cached
from tests.support.debian import debian_root

GUESTS = ROOT / "tests/guests"

_LINK_FLAGS = {
    "static": ["-static", "-no-pie"],
    "static-pie": ["-static-pie", "-fPIE"],
    "dynamic": ["-no-pie", "-fno-PIE"],
    "pie": ["-pie", "-fPIE"],
    "shared": ["-shared", "-fPIC"],
}


def compile_guest(source, isa, *, libc="glibc", link="static", flags=("-O2",)):
    """Compiles a file, named relative to tests/guests/, and returns the cached program."""
    source = GUESTS / source
    compiler = f"{isa.triple}-{'g++' if source.suffix == '.cc' else 'gcc'}"
    before, after = _musl(isa, link) if libc == "musl" else (_LINK_FLAGS[link], ["-pthread", "-lm"])
    command = [compiler, f"-I{GUESTS}", *before, str(source), *flags, *after]

    def build(folder):
        subprocess.run([*command, "-o", folder / source.stem], check=True)

    headers = sorted({*GUESTS.glob("*.h"), *source.parent.glob("*.h")})
    texts = [file.read_bytes() for file in (source, *headers)]
    key = ([word.replace(str(ROOT), "") for word in command], texts)
    return cached("guests", key, build) / source.stem


def _musl(isa, link):
    root = debian_root(isa, "musl-dev")
    triple = f"{isa.name}-linux-musl"
    lib = root / "usr/lib" / triple
    start, flags = {
        "static": ("crt1.o", ["-static", "-no-pie"]),
        "static-pie": ("rcrt1.o", ["-fPIE", "-Wl,-static,-pie,--no-dynamic-linker"]),
        "pie": ("Scrt1.o", ["-pie", "-fPIE", f"-Wl,--dynamic-linker=/lib/ld-musl-{isa.name}.so.1"]),
    }[link]
    before = ["-nostdlib", f"-isystem{root / 'usr/include' / triple}", *flags]
    before.append("-Wl,--strip-debug")  # musl's debug sections crash ld 2.40 on riscv64
    before += [str(lib / start), str(lib / "crti.o")]
    return before, [f"-L{lib}", "-lc", "-lgcc", "-lc", str(lib / "crtn.o")]


def with_local_loader(program, sysroot, folder):
    """A copy that the kernel starts with the sysroot's loader, when it is run in `folder`."""
    elf = read_elf(program)
    name = elf.interpreter.encode() + b"\0"
    if not (folder / "ld.so").exists():
        (folder / "ld.so").symlink_to(resolve_inside(sysroot, elf.interpreter))
    copy = folder / f"{program.name}.local"
    copy.write_bytes(elf.data.replace(name, b"./ld.so".ljust(len(name), b"\0"), 1))
    copy.chmod(0o755)
    return copy


def cross_sysroot(isa):
    """Where the libraries of dynamic glibc guests from `compile_guest` are."""
    folder = Path("/usr") / isa.triple
    return folder if (folder / "lib").is_dir() else Path("/")
