"""Plugins of each kind observe, change, replace and fail a program's calls."""

import re

import pytest

from rewritelab.isa import host_isa
from tests.support.cache import ROOT
from tests.support.commands import lab
from tests.support.debian import debian_root
from tests.support.engines import every_engine
from tests.support.plugins import assert_prints, built_plugin, each_musl, hooked, run_hooked
from tests.support.toolchains import compile_guest

SABRE_CASES = ("sabre_function", "sabre_counter", "sabre_children", "sabre_vdso")


def check_steering(plugin, engine, isa, folder, options, left_out=SABRE_CASES):
    program = compile_guest("plugins/steered.c", isa, link="pie")
    if engine == "qemu" and isa != host_isa():
        left_out = (*left_out, "executing")  # the host's kernel cannot run a foreign program
    protected = hooked(program, plugin, folder, options)
    seen = run_hooked(engine, protected, *(f"-{case}" for case in left_out), STEERING_VALUE="31")
    assert_prints(seen, "ok\n")


@every_engine
def test_without_a_library(engine, isa, tmp_path):
    check_steering(built_plugin("steering.c", isa, libc=False), engine, isa, tmp_path, ",value=31")


@each_musl
@every_engine
@pytest.mark.parametrize(
    "source",
    [
        "steering_zpoline.c",
        "steering_svc_hook.c",
        pytest.param("steering.c", marks=pytest.mark.full),
    ],
)
def test_with_a_library(source, engine, isa, musl, tmp_path):
    check_steering(built_plugin(source, isa, musl=musl), engine, isa, tmp_path, ",value=31")


@each_musl
@every_engine
def test_sabre(engine, isa, musl, tmp_path):
    plugin = built_plugin("steering_sabre.c", isa, musl=musl)
    left_out = ["sabre_vdso"] if engine == "qemu" else []  # it gives programs no vDSO
    check_steering(plugin, engine, isa, tmp_path, ",args=-v 31  'two words'", left_out)


def test_sabre_sees_a_loader_that_is_the_library_too(tmp_path):
    isa = host_isa()
    program = compile_guest("plugins/steered.c", isa, libc="musl", link="pie")
    root = debian_root(isa, "musl-dev")
    plugin = built_plugin("steering_sabre.c", isa)
    protected = hooked(program, plugin, tmp_path, ",args=-v 31 'two words'", root)
    assert_prints(run_hooked("unicorn", protected, "replaced", "option", sysroot=root), "ok\n")


FIRST_ZPOLINE = """
#include <errno.h>
#include <unistd.h>
#include "%s"
long __hook_fn(long number, long a, long b, long c, long d, long e, long f) {
  long result = 0, given[] = {a, b, c, d, e, f};
  if (steer(number, given, &result)) return result;
  result = syscall(number, given[0], b, c, d, e, f);
  return result == -1 ? -errno : result;
}
int __hook_init(void) { option_value = 31; return 0; }
"""

FIRST_SABRE = """
#include <real_syscall.h>
#include <sbr_api_defs.h>
#include "%s"
long handle(long number, long a, long b, long c, long d, long e, long f, void* frame) {
  long result = 0, given[] = {a, b, c, d, e, f};
  return steer(number, given, &result) ? result : real_syscall(number, given[0], b, c, d, e, f);
}
void loaded(bool unused) { option_value = 31; }
void sbr_init(int* argc, char*** argv, sbr_icept_reg_fn intercept, sbr_icept_vdso_callback_fn* vdso,
              sbr_sc_handler_fn* handler, sbr_post_load_fn* post_load) {
  *handler = handle;
  *post_load = loaded;
}
"""


@pytest.mark.parametrize("text", [FIRST_ZPOLINE, FIRST_SABRE], ids=["zpoline", "sabre"])
def test_the_first_form_of_an_interface(text, tmp_path):
    source = tmp_path / "plugin.c"
    source.write_text(text % (ROOT / "tests/guests/plugins/steering.h"))
    check_steering(built_plugin(source, host_isa()), "native", host_isa(), tmp_path, "")


def examples():
    return re.findall(r"```c\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)


MAKER = """
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
int main(void) { mkdirat(AT_FDCWD, "folder", 0700); perror(NULL); }
"""


def test_the_manuals_first_example(isa, tmp_path):
    (tmp_path / "deny.c").write_text(examples()[0])
    (tmp_path / "maker.c").write_text(MAKER)
    program = compile_guest(tmp_path / "maker.c", isa)
    for command in (
        ("build", "--isa", isa, "-o", "deny", "deny.c"),
        ("rewrite", "--defense", "syscall-hook:plugin=./deny", "-o", "out", program),
    ):
        run = lab(*command, cwd=tmp_path)
        assert run.returncode == 0, run.stderr
    assert lab("run", "./out", cwd=tmp_path).stderr == b"Read-only file system\n"


def test_the_manuals_second_example(tmp_path):
    (tmp_path / "count.c").write_text(examples()[1])
    plugin = built_plugin(tmp_path / "count.c", host_isa())
    program = compile_guest("plugins/steered.c", host_isa(), link="pie")
    seen = run_hooked("native", hooked(program, plugin, tmp_path), "sabre_function")
    assert re.search(rb"^[1-9]\d+ calls, \d+\.\d% failed$", seen.stderr, re.MULTILINE)
