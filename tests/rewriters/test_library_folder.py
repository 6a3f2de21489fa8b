"""OUT.libs/: what goes into it, and that nothing of the user's is lost when it is replaced."""

import os
import shutil
import struct
import subprocess

import pytest

from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import rewrite
from tests.support.commands import natively

MAIN = """
#include <dlfcn.h>
int one(void);
int main(int count, char** words) { return one() + (count > 1 && dlopen(words[1], RTLD_NOW)); }
"""
DT_STRSZ = 10
LIKE_GO = '__attribute__((section(".gopclntab"))) int table = 1;'


def build(folder, name, text, *flags):
    shared = ["-shared", "-fPIC"] if ".so" in name else []
    command = ["gcc", "-O2", *shared, "-xc", "-", "-xnone", "-L.", *flags, "-o", name]
    subprocess.run(command, input=text.encode(), cwd=folder, check=True)
    return folder / name


def build_program(folder, extra=""):
    (folder / "in").mkdir()
    build(folder / "in", "libone.so", f"{extra} int one(void) {{ return 1; }}")
    return build(folder / "in", "program", MAIN, "-lone", "-Wl,-rpath,$ORIGIN")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_in_the_way(program, folder, name):
    before = contents(folder)
    with pytest.raises(BadInput, match=f"{name}: is in the way"):
        rewrite(program, "relocate", folder / "out")
    assert contents(folder) == before


@pytest.mark.parametrize("extra", ["", LIKE_GO], ids=["rewritten", "copied"])
def test_the_users_files_are_never_replaced(extra, tmp_path):
    program, libs = build_program(tmp_path, extra), tmp_path / "out.libs"
    rewrite(program, "relocate", tmp_path / "out")
    additions = {
        "libmine.so": lambda path: build(libs, path.name, "int mine;"),
        "libgo.so": lambda path: build(libs, path.name, LIKE_GO),
        "libc.so.saved": lambda path: shutil.copy(libs / "libc.so.6", path),
        "liblink.so": lambda path: path.symlink_to("libone.so"),
        "folder": lambda path: path.mkdir(),
        "libone.so": lambda path: build(libs, path.name, f"{extra} int patched;"),
    }
    for name, add in additions.items():
        add(libs / name)
        assert_in_the_way(program, tmp_path, name)
        (libs / name).rename(tmp_path / name)
    rewrite(program, "relocate", tmp_path / "out")
    assert natively(tmp_path / "out").returncode == 1


@pytest.mark.parametrize("record", [True, False], ids=["current", "first-release"])
def test_a_refused_library_is_copied_listed_and_replaced(record, tmp_path):
    program, copy = build_program(tmp_path, LIKE_GO), tmp_path / "out.libs/libone.so"
    report = rewrite(program, "relocate", tmp_path / "out")
    assert report.unprotected[1].path == program.with_name("libone.so")
    assert report.unprotected[1].reason.startswith("a Go program")
    build(program.parent, "libone.so", f"{LIKE_GO} int one(void) {{ return 7; }}")
    if not record:
        (tmp_path / "out.libs/.rewritelab").unlink()
        written = copy.stat().st_mtime_ns
        os.utime(copy, ns=(written, written + 10**12))
        assert_in_the_way(program, tmp_path, "libone.so")
        os.utime(copy, ns=(written, written))
    rewrite(program, "shadow-stack", tmp_path / "out")
    assert natively(tmp_path / "out").returncode == 7


def test_plugins_come_along_with_what_they_need(tmp_path):
    program = build_program(tmp_path)
    folder = program.parent
    (folder / "deep").mkdir()
    build(folder, "deep/libtwo.so", "int two(void) { return 2; }")
    uses_two = ("int two(void); int three(void) { return two() + 1; }", "-Ldeep", "-ltwo")
    build(folder, "broken.so", *uses_two)
    build(folder, "plugin.so", *uses_two, "-Wl,-rpath,$ORIGIN/deep")
    (folder / "script.so").write_text("INPUT(libone.so)")
    damaged = bytearray(build(folder, "damaged.so", "int f(void) { return 0; }", "-s").read_bytes())
    size = (
        damaged.index(
            struct.pack("<Q", DT_STRSZ), read_elf(folder / "damaged.so").section(".dynamic").offset
        )
        + 8
    )
    struct.pack_into("<Q", damaged, size, 1 << 20)
    (folder / "damaged.so").write_bytes(damaged)
    for _ in range(2):
        report = rewrite(program, "shadow-stack", tmp_path / "out")
    names = [module.output.name for module in report.modules]
    assert names == ["out", "libone.so", "libc.so.6", "plugin.so", "libtwo.so"]
    assert report.unprotected[1].path.name == "damaged.so"
    shutil.rmtree(folder)
    assert natively(tmp_path / "out", "plugin.so").returncode == 2
