"""Go, UPX and AddressSanitizer are refused, and gdb can debug what is written."""

import re
import struct
import subprocess
import time

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.sysroots import find_sysroot
from tests.support.commands import assert_one_line_error, lab, natively
from tests.support.debian import debian_tool
from tests.support.guests import current_debian
from tests.support.rewriting import rewritten
from tests.support.toolchains import compile_guest


def assert_refused(program, reason, folder, defense="relocate"):
    result = lab("rewrite", "--defense", defense, "-o", folder / "out", program)
    assert_one_line_error(result, 1, reason)
    assert not [*folder.glob("out*")]


def test_go_is_refused(isa, tmp_path):
    program = current_debian(isa) / "usr/bin/shfmt"
    assert_refused(program, "a Go program", tmp_path)
    data = bytearray(program.read_bytes())
    struct.pack_into("<Q", data, 0x28, 0)
    struct.pack_into("<HH", data, 0x3C, 0, 0)
    (tmp_path / "bare").write_bytes(data)
    assert_refused(tmp_path / "bare", "a Go program", tmp_path)


@pytest.mark.parametrize("link", ["static", "pie"])
def test_a_packed_file_is_refused(link, tmp_path):
    program = compile_guest("rewriting/control_flow.c", host_isa(), link=link)
    upx = debian_tool("upx-ucl", "upx-ucl")
    natively(*upx, "-1", "-o", tmp_path / "packed", program).check_returncode()
    assert_refused(tmp_path / "packed", "a packed file", tmp_path)


@pytest.mark.full
def test_address_sanitizer_is_refused_where_it_could_not_start(tmp_path):
    flags = ("-O2", "-s", "-fsanitize=address")
    program = compile_guest("rewriting/hijack.c", host_isa(), link="pie", flags=flags)
    assert_refused(program, "AddressSanitizer", tmp_path, "shadow-stack")
    moved = rewritten(program, "relocate", tmp_path)
    assert natively(moved, env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 0


def debug(program, isa, commands):
    """What gdb says, attached to qemu-user through a socket beside the program."""
    socket, sysroot = program.with_name("gdb.socket"), find_sysroot(isa)
    with subprocess.Popen([f"qemu-{isa.name}", "-L", sysroot, "-g", socket, program]) as qemu:
        try:
            while not socket.exists() and qemu.poll() is None:
                time.sleep(0.01)
            script = [f"set sysroot {sysroot}", f"target remote {socket}", *commands]
            words = [word for command in script for word in ("-ex", command)]
            seen = natively("gdb-multiarch", "-nx", "-batch", *words, program, timeout=60)
        finally:
            qemu.kill()
    return seen.stdout.decode() + seen.stderr.decode()


@pytest.mark.parametrize(
    ("link", "flags"),
    [
        ("dynamic", "-O2"),
        pytest.param("static", "-O2", marks=pytest.mark.full),
        pytest.param("static", "-O0 -g", marks=pytest.mark.full),
        pytest.param("dynamic", "-O2 -g", marks=pytest.mark.full),
    ],
)
@pytest.mark.parametrize(
    "defense", ["shadow-stack", pytest.param("canary", marks=pytest.mark.full)]
)
def test_gdb_stops_in_a_function_and_shows_its_callers(defense, link, flags, isa, tmp_path):
    # No PIE: through qemu-user, gdb 13 relocates only .text, .data and .bss of one on x86_64.
    flags = (*flags.split(), "-fasynchronous-unwind-tables")
    program = compile_guest("rewriting/debugged.c", isa, link=link, flags=flags)
    output = rewritten(program, defense, tmp_path)
    said = debug(output, isa, ["break inner", "continue", "bt", "delete", "continue", "bt"])
    traces = [re.findall(r"(\w+) \(", text)[:3] for text in said.split("\n#0 ")[1:]]
    assert traces == [["inner", "outer", "main"], ["faulting", "outer", "main"]], said


def test_a_program_that_holds_v8_is_refused(tmp_path):
    source = tmp_path / "engine.cc"
    source.write_text(
        "namespace v8 { struct V8 { static void Initialize(); }; void V8::Initialize() {} }\n"
        "int main() { v8::V8::Initialize(); }\n"
    )
    assert_refused(compile_guest(source, host_isa()), "V8", tmp_path)
