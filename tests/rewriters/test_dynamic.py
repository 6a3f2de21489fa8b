"""Dynamic programs, with their libraries in OUT.libs/."""

import json
import shutil
import signal
import subprocess

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.rewriters import rewrite
from tests.emu.differences import cases_set_aside
from tests.support.commands import lab
from tests.support.debian import debian_root
from tests.support.rewriting import assert_passes, engines_for, rewritten, run_on
from tests.support.toolchains import GUESTS, compile_guest


def dynamic(source="rewriting/control_flow.c", isa=None, link="pie"):
    return compile_guest(source, isa or host_isa(), link=link, flags=("-O2", "-funwind-tables"))


@pytest.mark.parametrize(
    ("source", "link"),
    [
        ("rewriting/control_flow.c", "dynamic"),
        ("signals.c", "pie"),
        ("threads.c", "pie"),
        ("unwinding.cc", "pie"),
    ],
)
@pytest.mark.one_isa
def test_guests_still_pass(source, link, isa, tmp_path):
    output = rewritten(dynamic(source, isa, link), "shadow-stack", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output, *(f"-{c}" for c in cases_set_aside(source, engine, isa)))


def test_a_library_is_protected_wherever_the_output_is_moved(isa, tmp_path):
    built, source = tmp_path / "built", GUESTS / "rewriting/hijack.c"
    (built / "lib").mkdir(parents=True)
    (built / "main.c").write_text(
        "int run(int, char**); int main(int n, char** a) { return run(n, a); }"
    )
    for arguments in (
        ["-shared", "-fPIC", "-Dmain=run", source, "-o", "lib/libhijack.so"],
        ["main.c", "-Llib", "-lhijack", "-Wl,-rpath,$ORIGIN/lib", "-o", "program"],
    ):
        subprocess.run([f"{isa.triple}-gcc", "-O2", *arguments], cwd=built, check=True)
    assert run_on("qemu", built / "program", "return").stdout == b"hijacked\n"

    (tmp_path / "first").mkdir()
    report = rewrite(built / "program", "shadow-stack", tmp_path / "first/out")
    assert [module.output.name for module in report.modules] == ["out", "libhijack.so", "libc.so.6"]
    for module in report.modules:
        assert (
            subprocess.run(
                ["readelf", "-aW", module.output], capture_output=True, check=True
            ).stderr
            == b""
        )
    shutil.rmtree(built)
    output = (tmp_path / "first").rename(tmp_path / "second") / "out"
    for engine in engines_for(isa):
        assert run_on(engine, output).status == 0
        for way in ("return", "indirect-tail-call", "thread"):
            seen = run_on(engine, output, way)
            assert seen.signal == signal.SIGABRT and b"rewritelab: CHECK: " in seen.stderr


def test_rewriting_again_gives_the_same_files_and_lists_the_loader(tmp_path):
    def files():
        result = lab(
            "rewrite", "--defense", "relocate", "-o", tmp_path / "out", "--json", "-", dynamic()
        )
        [skipped] = json.loads(result.stdout)["results"][0]["unprotected"]
        assert "ld-linux" in skipped["path"]
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    first = files()
    assert tmp_path / "out.libs/libc.so.6" in first
    assert files() == first


def test_a_folder_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "out.libs").mkdir()
    (tmp_path / "out.libs/notes").write_text("mine")
    with pytest.raises(BadInput, match="in the way"):
        rewrite(dynamic(), "relocate", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes", "out.libs"]


def test_a_missing_library_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"needs lib\w\.so\.6.*--sysroot"):
        rewrite(dynamic(), "relocate", tmp_path / "out", sysroot=tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("build", "reason"),
    [({"link": "shared"}, "is a library"), ({"link": "pie", "libc": "musl"}, "signal handler")],
)
def test_refusals(build, reason, tmp_path):
    with pytest.raises(Refusal, match=reason):
        rewritten(compile_guest("rewriting/hijack.c", host_isa(), **build), "relocate", tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_musl_program_that_is_alone_with_its_libc(isa, tmp_path):
    flags = ("-O2", "-DNO_HANDLER")
    program = compile_guest("rewriting/hijack.c", isa, libc="musl", link="pie", flags=flags)
    output, root = tmp_path / "out", debian_root(isa, "musl-dev")
    report = rewrite(program, "shadow-stack", output)
    assert [module.path.name for module in report.unprotected] == [f"ld-musl-{isa.name}.so.1"]
    for engine in ("unicorn", "qemu"):
        assert run_on(engine, output, sysroot=root).status == 0
        for way in ("return", "indirect-tail-call", "thread"):
            assert run_on(engine, program, way, sysroot=root).stdout == b"hijacked\n"
            seen = run_on(engine, output, way, sysroot=root)
            assert seen.signal == signal.SIGABRT and b"rewritelab: CHECK: " in seen.stderr
