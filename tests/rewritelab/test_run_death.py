"""When a guest dies, `run` says which signal, why and where."""

import json
import re
import signal

import pytest

from rewritelab.isa import find_isa
from tests.support.commands import lab
from tests.support.guests import PROGRAMS
from tests.support.toolchains import compile_guest

LOADS = {"x86_64": "mov eax, dword ptr [", "aarch64": "ldr w0, [", "riscv64": "lw a0, "}
# Real instructions that the CPU models lack: AVX-512, SVE2 with SME, and V.
UNMODELED = {"x86_64": "62 f1 fd 48 d4 c0", "aarch64": "7f 47 03 d5", "riscv64": "57 70 00 c0"}


def die(isa, *arguments, link="static"):
    program = compile_guest(PROGRAMS / "dying.c", isa, link=link, flags=("-O1",))
    result = lab("run", "--json", "-", program, *arguments)
    return result, result.stderr.decode().splitlines()


@pytest.mark.parametrize("link", ["static", "pie"])
def test_signal_cause_symbol_and_instruction(isa, link):
    result, (what, where, instruction) = die(isa, "execute-only", link=link)
    assert result.returncode == 128 + signal.SIGSEGV
    assert "SIGSEGV" in what and "read of execute-only page" in what
    assert re.search(r" in peek\+0x\w, /\S+/dying at 0x", where)
    assert LOADS[isa.name] in instruction
    assert f"{json.loads(result.stdout)['results'][0]['death']['address']:#x}" in where


def test_in_a_library(isa):
    _, (_, where, _) = die(isa, "in-libc", link="pie")
    assert "fputs+" in where and "libc.so.6" in where


def test_a_wild_jump(isa):
    _, (_, where) = die(isa, "wild-jump")
    assert "at 0x1230, in no file" in where


def test_an_instruction_that_the_model_lacks(isa):
    result, (what, _, instruction) = die(isa, "bytes", *UNMODELED[isa.name].split())
    assert result.returncode == 128 + signal.SIGILL
    assert "--engine qemu" in what and UNMODELED[isa.name] in instruction


def test_bytes_that_abort_unicorn_cost_one_run():
    result, lines = die(find_isa("x86_64"), "bytes", "f0", "0f", "a3", "c0")
    assert result.returncode in (125, 128 + signal.SIGILL)
    assert "Traceback" not in result.stderr.decode() and any("--engine qemu" in x for x in lines)
