"""Real loaders and language runtimes: glibc 2.36 and 2.41, musl, dlopen, C++, Go and Rust."""

import shutil
import subprocess

import pytest

from rewritelab.isa import ISAS, host_isa
from tests.emu.differences import cases_set_aside
from tests.support.cache import cached
from tests.support.commands import lab, stock_qemu
from tests.support.debian import debian_root
from tests.support.engines import every_engine
from tests.support.guests import PROGRAMS, assert_passes, current_debian
from tests.support.toolchains import compile_guest, cross_sysroot

# The compilers' own glibc is 2.36 on Debian 12.
LOADERS = {
    "glibc-of-the-compiler": ("glibc", cross_sysroot),
    "glibc-2.41": ("glibc", current_debian),
    "musl": ("musl", lambda isa: debian_root(isa, "musl-dev")),
}


@every_engine
@pytest.mark.parametrize("loader", LOADERS)
def test_dlopen(loader, engine, isa, tmp_path):
    libc, sysroot = LOADERS[loader]
    for name, base in (("first.so", 100), ("second.so", 200)):
        flags = (f"-DBASE={base}", "-nostdlib", "-Wl,--as-needed")
        library = compile_guest(PROGRAMS / "plugin.c", isa, link="shared", flags=flags)
        shutil.copy(library, tmp_path / name)
    program = compile_guest(PROGRAMS / "plugin_host.c", isa, libc=libc, link="pie")
    assert_passes(program, engine, tmp_path, sysroot=sysroot(isa))


@every_engine
@pytest.mark.parametrize("source", ["threads.c", "unwinding.cc", "clocks.c"])
def test_guests_with_a_current_glibc(source, engine, isa, tmp_path):
    program = compile_guest(source, isa, link="pie", flags=("-O2", "-funwind-tables"))
    arguments = tuple(f"-{case}" for case in cases_set_aside(source, engine, isa))
    assert_passes(program, engine, tmp_path, arguments, sysroot=current_debian(isa))


@pytest.mark.parametrize(
    ("engine", "isa"), [("native", host_isa()), *(("unicorn", isa) for isa in ISAS)], ids=str
)
def test_system_and_popen(engine, isa, tmp_path):
    program = compile_guest(PROGRAMS / "shelling.c", isa, link="dynamic")
    assert_passes(program, engine, tmp_path, sysroot=current_debian(isa))


@pytest.mark.parametrize(
    "words",
    [("rg", "--threads=3", "--count", r"\bthen\b", "."), ("shfmt", "-i", "4", "a.sh")],
    ids=["rust", "go"],
)
def test_debians_programs_as_under_qemu_user(words, isa, tmp_path):
    (tmp_path / "a.sh").write_text("if true;then\necho 'hi'|cat\nfi\n" * 20)
    root = current_debian(isa)
    command = (root / "usr/bin" / words[0], *words[1:])
    theirs = stock_qemu(isa, "-L", root, *command, cwd=tmp_path)
    ours = lab("run", "--sysroot", root, *command, cwd=tmp_path)
    assert theirs.returncode == 0 and theirs.stdout
    assert (ours.returncode, ours.stdout) == (0, theirs.stdout), ours.stderr


def compile_go(isa, output, source=PROGRAMS / "runtime.go"):
    tools = debian_root(host_isa(), "golang-go")
    go = next(tools.glob("usr/lib/go-1.*/bin/go"))
    environment = {"GOARCH": isa.debian_architecture, "GOROOT": str(go.parents[1])}
    environment |= {"CGO_ENABLED": "0", "HOME": str(output.parent), "GOTOOLCHAIN": "local"}
    subprocess.run([go, "build", "-o", output, source], env=environment, check=True)


def compile_rust(isa, output):
    tools, library = debian_root(host_isa(), "rustc"), debian_root(isa, "libstd-rust-dev")
    (target,) = library.glob(f"usr/lib/rustlib/{isa.name}*")
    rustc = ["--engine", "native", "--sysroot", tools, tools / "usr/bin/rustc", "--edition=2021"]
    rustc += ["--sysroot", library / "usr", "--target", target.name, f"-Clinker={isa.triple}-gcc"]
    result = lab("run", *rustc, "-O", "-o", output, PROGRAMS / "runtime.rs")
    assert result.returncode == 0, result.stderr


@pytest.mark.full
@every_engine
@pytest.mark.parametrize(
    ("source", "compiler"), [("runtime.go", compile_go), ("runtime.rs", compile_rust)]
)
def test_language_runtimes(source, compiler, engine, isa, tmp_path):
    key = (isa.name, (PROGRAMS / source).read_bytes())
    folder = cached("guests", key, lambda folder: compiler(isa, folder / "runtime"))
    assert_passes(folder / "runtime", engine, tmp_path, sysroot=current_debian(isa))
