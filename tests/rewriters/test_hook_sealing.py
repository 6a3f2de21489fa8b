"""What a plugin that checks calls needs of the hook, and that the program cannot take it away."""

import shutil

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from rewritelab.rewriters.syscall_hook.embedding import Hook
from tests.emu.differences import cases_set_aside
from tests.support.engines import every_engine
from tests.support.plugins import assert_prints, run_hooked
from tests.support.toolchains import GUESTS, compile_guest, cross_sysroot


def protected(source, isa, folder, **options):
    plugin = read_elf(cached_plugin([GUESTS / "hooking/sealing.c"], isa))
    hook = Hook(plugin, {"unhooked": "quiet", **options}, b"attached\0")
    program = compile_guest(source, isa, link="pie")
    output = folder / program.name
    output.write_bytes(hook.added_to(program.read_bytes(), None, "syscall-hook"))
    output.chmod(0o755)
    shutil.copy(compile_guest("hooking/library.c", isa, link="shared"), folder / "library.so")
    return output


@every_engine
def test_a_sealed_plugin_is_asked_whatever_the_program_overwrites(engine, isa, tmp_path):
    program = protected("hooking/sealed.c", isa, tmp_path, sealed="yes")
    assert_prints(run_hooked(engine, program, sysroot=cross_sysroot(isa)), "ok\n")


@pytest.mark.parametrize("case", ["service", "site"])
def test_the_same_writes_break_a_plugin_that_is_not_sealed(case, tmp_path):
    program = protected("hooking/sealed.c", host_isa(), tmp_path)
    assert_prints(run_hooked("native", program, "services"), "ok\n")
    assert run_hooked("native", program, case).status != 0


def test_a_plugin_has_no_function_for_any_call_unless_it_uses_one(isa):
    plugin = read_elf(cached_plugin([GUESTS / "hooking/sealing.c"], isa))
    names = plugin.contents(plugin.section(".strtab")).split(b"\0")
    assert b"rewritelab_on_call" in names and b"rewritelab_syscall" not in names


def test_generated_code_is_patched_under_a_seal(tmp_path):
    program = protected("changing_code.c", host_isa(), tmp_path, sealed="yes")
    left_out = [f"-{case}" for case in cases_set_aside("changing_code.c", "native", host_isa())]
    assert_prints(run_hooked("native", program, *left_out), "ok\n")
