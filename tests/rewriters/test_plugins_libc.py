"""A plugin's C library and the program keep out of each other's way."""

import re
import signal

import pytest

from rewritelab.isa import host_isa
from rewritelab.rewriters import rewrite
from tests.emu.differences import cases_set_aside
from tests.support.cache import ROOT
from tests.support.commands import lab, stock_qemu
from tests.support.engines import every_engine
from tests.support.guests import current_debian
from tests.support.plugins import (
    PLUGINS,
    assert_prints,
    built_plugin,
    each_musl,
    hooked,
    run_hooked,
)
from tests.support.toolchains import compile_guest

FAREWELL = "atexit\ndestructor\n"
OUTPUT_CASES = re.findall(r"CASE\((output_\w+)\)", (PLUGINS / "library_host.c").read_text())


def line(number):
    return f"line {number} of the plugin\n"


def host(isa, musl, folder, options="", link="pie"):
    program = compile_guest("plugins/library_host.c", isa, link=link)
    return hooked(program, built_plugin("library_user.c", isa, musl=musl), folder, options)


@each_musl
@every_engine
@pytest.mark.parametrize("link", ["pie", pytest.param("static", marks=pytest.mark.full)])
def test_threads_children_vectors_and_functions(engine, isa, musl, link, tmp_path):
    program = host(isa, musl, tmp_path, link=link)
    assert_prints(run_hooked(engine, program, *(f"-{case}" for case in OUTPUT_CASES)), "ok\n")


@each_musl
@every_engine
def test_output_is_written_once_and_whole(engine, isa, musl, tmp_path):
    program = host(isa, musl, tmp_path, ",farewell=yes")
    expected = {
        "output_of_children": line(1) + line(2) + FAREWELL + line(3) + line(4) + FAREWELL,
        "output_before_execve": line(1) + "after\n" + FAREWELL,
        "output_before_close": line(1),
        "output_of_the_last_thread": line(1) + FAREWELL,
    }
    for case, text in expected.items():
        assert_prints(run_hooked(engine, program, case), text)

    lines = run_hooked(engine, program, "output_of_threads").stdout.decode().splitlines(True)
    assert sorted(lines[:-2]) == sorted(map(line, range(600)))
    stopped = run_hooked(engine, program, "output_before_stopping")
    assert (stopped.signal, stopped.stdout.decode()) == (signal.SIGABRT, line(1))


@each_musl
@every_engine
@pytest.mark.parametrize(
    "source",
    [
        "machine_state.c",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in ("threads.c", "signals.c", "processes.c", "faults.c", "unwinding.cc")
        ),
    ],
)
def test_guests_notice_nothing(source, engine, isa, musl, tmp_path):
    program = compile_guest(source, isa, flags=("-O2", "-funwind-tables"))
    protected = hooked(program, built_plugin("library_user.c", isa, musl=musl), tmp_path)
    arguments = (f"-{case}" for case in cases_set_aside(source, engine, isa))
    assert_prints(run_hooked(engine, protected, *arguments), "ok\n")


@each_musl
def test_a_go_program(isa, musl, tmp_path):
    script = tmp_path / "a.sh"
    script.write_text("if true;then\necho 'hi'|cat\nfi\n" * 20)
    root = current_debian(isa)
    program = root / "usr/bin/shfmt"
    expected = stock_qemu(isa, "-L", root, program, script).stdout.decode()
    plugin = built_plugin("library_user.c", isa, musl=musl)
    protected = hooked(program, plugin, tmp_path, sysroot=root)
    engine = "native" if isa == host_isa() else "qemu"
    assert expected
    assert_prints(run_hooked(engine, protected, "a.sh", sysroot=root), expected)


@pytest.mark.full
@every_engine
@pytest.mark.parametrize("defense", ["aslr", "fine-aslr", "shadow-stack"])
def test_on_top_of_another_defense(defense, engine, isa, tmp_path):
    program = compile_guest("machine_state.c", isa, link="static-pie", libc="musl")
    protected = tmp_path / "out"
    rewrite(
        program, f"{defense}+syscall-hook:plugin={built_plugin('library_user.c', isa)}", protected
    )
    assert_prints(
        run_hooked(engine, protected, "across_a_system_call", "across_a_thread_switch"), "ok\n"
    )


IN_TURN = """
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static void* nothing(void* unused) { return NULL; }
int main(void) {
  pthread_t thread;
  for (int i = 0; i < 3; i++) pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, 0);
  if (vfork() == 0) _exit(0);
  wait(NULL);
}
"""


def test_verify_does_not_hold_the_librarys_upkeep_against_a_plugin(tmp_path):
    (tmp_path / "in_turn.c").write_text(IN_TURN)
    program = compile_guest(tmp_path / "in_turn.c", host_isa())
    plugin = built_plugin(ROOT / "tests/bench/libc_plugin.c", host_isa())
    run = lab("verify", "--defense", f"syscall-hook:plugin={plugin}", program)
    assert run.returncode == 0, run.stdout
