"""The hook sees every call, and the program does not see the hook."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from tests.emu.differences import cases_set_aside
from tests.support.commands import lab
from tests.support.debian import debian_root
from tests.support.guests import current_debian
from tests.support.rewriting import engines_for, run_on
from tests.support.toolchains import GUESTS, compile_guest, cross_sysroot

ELSEWHERE = "-DSHAPES_ARE_ELSEWHERE"
# More than a short jump reaches, on either side.
FAR = "-DFAR=2200000"


def answering(isa):
    return cached_plugin([GUESTS / "hooking/answering.c"], isa)


def hooked(program, folder, options="", before=""):
    output = folder / "hooked"
    rewrite(
        program, f"{before}syscall-hook:plugin={answering(read_elf(program).isa)}{options}", output
    )
    return output


def assert_passes_everywhere(program, source=None, sysroot=None, left_out=()):
    isa = read_elf(program).isa
    for engine in engines_for(isa):
        if engine == "native" and sysroot:
            continue  # the kernel would start the host's loader
        cases = (*left_out, *(cases_set_aside(source, engine, isa) if source else ()))
        seen = run_on(engine, program, *(f"-{case}" for case in cases), sysroot=sysroot)
        ending = (seen.status, seen.signal, seen.limit, seen.stdout)
        assert ending == (0, None, None, b"ok\n"), (engine, seen.stderr, seen.death)


def put_library(isa, folder, *flags):
    flags = ("-O2", "-Wl,-soname,library.so", *flags)
    library = compile_guest("hooking/library.c", isa, link="shared", flags=flags)
    return shutil.copy(library, folder / "library.so")


def linked_with_library(source, isa, folder, *flags):
    library = put_library(isa, folder, *flags)
    command = [f"{isa.triple}-gcc", "-O2", "-fPIC", ELSEWHERE, f"-I{GUESTS}", GUESTS / source]
    subprocess.run([*command, library, "-Wl,-rpath,$ORIGIN", "-o", folder / "program"], check=True)
    return folder / "program"


@pytest.mark.parametrize(
    "build",
    [
        {"flags": ("-O2", "-s")},
        {"link": "pie", "flags": ("-O2", FAR)},
        {"libc": "musl", "link": "static-pie"},
    ],
    ids=["static-stripped", "pie-far", "musl"],
)
def test_sites_in_the_program(build, isa, tmp_path):
    assert_passes_everywhere(hooked(compile_guest("hooking/sites.c", isa, **build), tmp_path))


@pytest.mark.parametrize("flags", [(), ("-s", FAR)], ids=["with-symbols", "stripped-far"])
@pytest.mark.one_isa
def test_sites_in_a_library(flags, isa, tmp_path):
    program = linked_with_library("hooking/sites.c", isa, tmp_path, *flags)
    assert_passes_everywhere(hooked(program, tmp_path))


def test_the_guests_fail_without_the_plugin(isa, tmp_path):
    program = compile_guest("hooking/sites.c", isa, flags=("-O2", "-s"))
    rewrite(program, "syscall-hook", tmp_path / "out")
    assert b"FAILED every_shape_is_hooked" in run_on("unicorn", tmp_path / "out").stderr


def test_generated_and_loaded_code(isa, tmp_path):
    put_library(isa, tmp_path)
    assert_passes_everywhere(
        hooked(compile_guest("hooking/generated.c", isa, link="pie"), tmp_path)
    )


@pytest.mark.parametrize("libc", ["glibc", "musl"])
@pytest.mark.one_isa
def test_signals_and_children(libc, isa, tmp_path):
    program = compile_guest("hooking/interrupted.c", isa, libc=libc)
    assert_passes_everywhere(hooked(program, tmp_path))


@pytest.mark.parametrize("flags", [(), (FAR,)], ids=["near", "far"])
def test_functions_of_the_program(flags, isa, tmp_path):
    program = compile_guest("hooking/functions.c", isa, flags=("-O2", *flags))
    assert_passes_everywhere(hooked(program, tmp_path, ",functions="))


def test_functions_of_libraries(isa, tmp_path):
    program = linked_with_library("hooking/functions.c", isa, tmp_path)
    assert_passes_everywhere(hooked(program, tmp_path, ",functions=libc.so"))
    other = run_on("unicorn", hooked(program, tmp_path, ",functions=libm.so"))
    assert b"FAILED in_the_c_library" in other.stderr


LOADERS = {
    "static": ("glibc", "static", lambda isa: None),
    "musl-static": ("musl", "static", lambda isa: None),
    "glibc-2.41": ("glibc", "pie", current_debian),
    "musl": ("musl", "pie", lambda isa: debian_root(isa, "musl-dev")),
}


@pytest.mark.parametrize(
    ("source", "loader"),
    [
        *((source, "static") for source in ("machine_state.c", "faults.c", "changing_code.c")),
        *((source, "static") for source in ("processes.c", "memory.c", "clocks.c", "polling.c")),
        *(("signals.c", loader) for loader in LOADERS),
        *(("threads.c", loader) for loader in ("static", "musl-static", "glibc-2.41")),
        ("unwinding.cc", "static"),
        ("unwinding.cc", "glibc-2.41"),
    ],
)
@pytest.mark.one_isa
def test_the_emulators_guests(source, loader, isa, tmp_path):
    libc, link, sysroot = LOADERS[loader]
    program = compile_guest(source, isa, libc=libc, link=link, flags=("-O2", "-funwind-tables"))
    rewrite(program, "syscall-hook", tmp_path / "out")
    assert_passes_everywhere(tmp_path / "out", source, sysroot(isa))


@pytest.mark.parametrize("other", ["aslr", "shadow-stack", "aslr+fine-aslr", "mardu"])
@pytest.mark.parametrize("link", ["static-pie", "pie"])
@pytest.mark.one_isa
def test_stacked_with_another_defense(other, link, isa, tmp_path):
    libc = "musl" if link == "static-pie" else "glibc"
    program = compile_guest("hooking/sites.c", isa, libc=libc, link=link)
    # A body that is copied at run time keeps its reads of the counter, and calls from a stub.
    moved = ("the_counter", "the_flags_and_what_the_instruction_leaves")
    left_out = () if other in ("aslr", "shadow-stack") else moved
    assert_passes_everywhere(hooked(program, tmp_path, before=f"{other}+"), left_out=left_out)


def test_a_loader_that_is_run_as_a_command(isa, tmp_path):
    program = hooked(linked_with_library("hooking/sites.c", isa, tmp_path), tmp_path)
    root = cross_sysroot(isa)
    loader = root / read_elf(program).interpreter.lstrip("/")
    ran = subprocess.run(
        [f"qemu-{isa}", "-L", root, loader, program], capture_output=True, check=False
    )
    assert ran.stdout == b"ok\n", ran.stderr


@pytest.mark.parametrize("engine", ["native", "unicorn"])
def test_executing_a_file_without_the_hook_is_reported(engine, tmp_path):
    def run(setting, target):
        rewrite(Path(shutil.which("env")), f"syscall-hook:unhooked={setting}", tmp_path / "env")
        return run_on(engine, tmp_path / "env", target)

    plain = Path(shutil.which("true"))
    rewrite(plain, "syscall-hook", tmp_path / "true")
    (tmp_path / "script").write_text(f"#!{tmp_path}/true\n")
    (tmp_path / "script").chmod(0o755)
    report = f"syscall-hook: unhooked: executes {plain}\n".encode()
    assert run("warn", str(plain)).stderr == b"rewritelab: " + report
    assert run("warn", "true").stderr.count(b"unhooked") == 1
    stopped = run("stop", str(plain))
    assert (stopped.signal, stopped.stderr) == (signal.SIGABRT, b"rewritelab: CHECK: " + report)
    for setting, target in (("quiet", str(plain)), ("stop", "./true"), ("stop", "./script")):
        seen = run(setting, target)
        assert (seen.status, seen.stderr) == (0, b"")


def test_the_runtime_is_small_and_the_output_repeats(isa, tmp_path):
    program = compile_guest("hooking/sites.c", isa, flags=("-O2", "-s"))
    first = read_elf(hooked(program, tmp_path))
    assert first.section(".rewritelab.text.hook").file_size < 50 * 1024
    assert (
        subprocess.run(["readelf", "-aW", first.path], capture_output=True, check=True).stderr
        == b""
    )
    assert hooked(program, tmp_path).read_bytes() == first.data


def test_bad_plugins_are_refused(tmp_path):
    host = host_isa()
    other = next(isa for isa in ISAS if isa != host)
    program = compile_guest("hooking/sites.c", host, flags=("-O2", "-s"))
    (tmp_path / "cut").write_bytes(answering(host).read_bytes()[:300])
    (tmp_path / "text").write_text("hello")
    for option, cause in (
        ("plugin=./missing", "missing"),
        ("plugin=tracer", "trace"),
        (f"plugin={answering(other)}", f"is built for {other}"),
        (f"plugin={program}", "entry point"),
        (f"plugin={GUESTS / 'hooking/answering.c'}", "rewritelab build"),
        ("plugin=./cut", "cut"),
        ("plugin=./text", "ELF"),
        ("plugin=.", "folder"),
        ("plugin=", "plugin"),
        ("output=x", "output"),
        ("plugin=trace,output=\udcff", "UTF-8"),
        ("unhooked=loud", "loud"),
    ):
        ran = lab(
            "rewrite", "--defense", f"syscall-hook:{option}", "-o", "out", program, cwd=tmp_path
        )
        assert (ran.returncode, ran.stderr.count(b"\n")) == (2, 1), (option, ran.stderr)
        assert cause.encode() in ran.stderr
        assert not (tmp_path / "out").exists()


def test_the_plugin_is_never_overwritten(tmp_path):
    plugin = shutil.copy(answering(host_isa()), tmp_path / "plugin")
    ran = lab(
        "rewrite", "--defense", f"syscall-hook:plugin={plugin}", "-o", plugin, shutil.which("true")
    )
    assert ran.returncode == 2
    assert plugin.read_bytes() == answering(host_isa()).read_bytes()
