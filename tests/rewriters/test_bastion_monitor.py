"""Under `bastion:monitor=ptrace` a program is checked from outside, and is otherwise as it was."""

import os
import select
import shutil
import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import ISAS, find_isa, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.oracles.verification import verify, verify_defense
from rewritelab.rewriters import rewrite
from tests.support.guests import assert_passes
from tests.support.machines import boot
from tests.support.plugins import run_hooked
from tests.support.toolchains import compile_guest, cross_sysroot

SPEC = "bastion:monitor=ptrace"
CANNOT_RUN = b"rewritelab cannot run this program: bastion:monitor=ptrace: "
STOPPED = b"rewritelab: CHECK: bastion: call-type: fchmodat: "
# Only on x86_64 can the monitor undo what such a signal does to a traced thread.
X86_ONLY = "-an_ignored_signal_interrupts_nothing"
LEFT_OUT = () if host_isa().name == "x86_64" else (X86_ONLY,)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    @cache
    def build(link="static", spec=SPEC):
        folder = tmp_path_factory.mktemp("watched")
        program = compile_guest("monitoring/watched.c", host_isa(), link=link)
        shutil.copy(program, folder / "unprotected")
        rewrite(program, spec, folder / "watched")
        return folder / "watched"

    return build


def run(*command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, timeout=60, check=False)


@pytest.mark.parametrize(
    ("link", "spec"),
    [
        ("static", SPEC),
        ("pie", SPEC),
        ("pie", f"aslr+{SPEC}"),
        # The calls that start the monitor and stop the program are guarded too.
        ("static", f"{SPEC},calls=default/read/write/close/dup3/prctl/rt_sigaction/tgkill"),
    ],
)
def test_only_stray_calls_are_stopped(watched, link, spec):
    program = watched(link, spec)
    result = run(program, *LEFT_OUT, folder=program.parent)
    assert (result.returncode, result.stdout) == (0, b"ok\n"), result.stderr
    lines = result.stderr.splitlines()
    assert [line.startswith(STOPPED) for line in lines[:5]] == [True] * 5, lines
    assert all(b"through another ABI" in line for line in lines[5:])


@pytest.mark.parametrize(("link", "other"), [("pie", "shadow-stack"), ("static", "mardu")])
def test_the_calls_of_a_stacked_defense_raise_no_alarm(watched, link, other):
    program = watched(link, f"{other}+{SPEC}")
    cases = (
        "job_control",
        "no_child_is_lost_when_its_parent_dies",
        "an_executed_program_is_not_checked",
    )
    result = run(program, *cases, folder=program.parent)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"ok\n", b"")


def test_the_code_is_left_as_it_is(watched):
    ours, theirs = read_elf(watched()), read_elf(watched().with_name("unprotected"))
    assert ours.contents(ours.section(".text")) == theirs.contents(theirs.section(".text"))
    assert not ours.section(".rewritelab.text.hook")


def test_it_may_be_started_through_its_loader(watched):
    program = watched("pie")
    loader = read_elf(program.with_name("unprotected")).interpreter
    result = run(loader, program, "stray_calls", "job_control", folder=program.parent)
    assert (result.returncode, result.stdout) == (0, b"ok\n"), result.stderr


@pytest.fixture
def waiting(watched):
    """A program that has closed its stdout and waits for a byte, and a handle on its monitor."""
    with subprocess.Popen([watched(), "--wait"], stdin=-1, stdout=-1) as process:
        own, parent, monitor = map(int, process.stdout.read().split())
        assert (own, parent) == (process.pid, os.getpid()) and monitor != 0
        handle = os.pidfd_open(monitor)
        yield process, handle
        os.close(handle)


def test_the_status_is_the_programs_and_the_monitor_ends_with_it(waiting):
    process, monitor = waiting
    process.communicate(b"\x2a", timeout=10)
    assert process.returncode == 42
    assert select.select([monitor], [], [], 10)[0]


def test_the_program_dies_with_its_monitor(waiting):
    process, monitor = waiting
    signal.pidfd_send_signal(monitor, signal.SIGKILL)
    assert process.wait(10) == -signal.SIGKILL


def test_it_does_not_start_if_the_monitor_cannot_attach(watched, tmp_path):
    result = run("strace", "-o", "/dev/null", watched(), "--wait", folder=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (127, b"", 1)
    assert result.stderr.startswith(CANNOT_RUN + b"the monitor may not trace it")


def test_it_cannot_hide_its_memory_from_a_monitor_without_privileges(watched, tmp_path):
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    result = run(*unprivileged, watched(), "--stray", folder=tmp_path)
    assert result.returncode == -signal.SIGABRT and result.stderr.startswith(STOPPED)
    result = run(*unprivileged, watched(), "--hide", folder=tmp_path)
    assert result.returncode == 127 and result.stderr.startswith(CANNOT_RUN + b"it has closed")


def test_it_does_not_go_on_with_another_version_of_a_library(tmp_path):
    def library(*flags):
        flags = (*flags, "-Wl,-soname,library.so")
        built = compile_guest("hooking/library.c", host_isa(), link="shared", flags=flags)
        return shutil.copy(built, tmp_path / "library.so")

    linking = ["-Wl,--no-as-needed,-rpath,$ORIGIN", library("-O2"), "-o", tmp_path / "program"]
    subprocess.run(["cc", "-xc", "-", "-xnone", *linking], input=b"int main() {}", check=True)
    rewrite(tmp_path / "program", SPEC, tmp_path / "guarded")
    assert run("./guarded", folder=tmp_path).returncode == 0
    library("-O0")
    result = run("./guarded", folder=tmp_path)
    assert result.returncode == 127 and result.stderr.startswith(CANNOT_RUN)
    assert result.stderr.endswith(b"another version of library.so\n")


@pytest.mark.parametrize("source", ["signals.c", "threads.c", "processes.c", "executing.c"])
def test_guests_that_check_the_kernel_pass(source, tmp_path):
    rewrite(compile_guest(source, host_isa()), SPEC, tmp_path / "guest")
    (tmp_path / "work").mkdir()
    # A pidfd tells of a traced child's end a moment before a wait can.
    assert_passes(tmp_path / "guest", "native", tmp_path / "work", ("-process_descriptors",))


@pytest.mark.parametrize("isa", ISAS, ids=str)
@pytest.mark.one_isa
def test_engines_without_ptrace_say_so(isa, tmp_path):
    program, output = compile_guest("monitoring/watched.c", isa), tmp_path / "watched"
    rewrite(program, SPEC, output)
    engines = [find_engine(name) for name in ("unicorn", "qemu")]
    for engine in engines:
        seen = run_hooked(engine.name, output, "--wait")
        assert (seen.status, seen.stdout, seen.stderr.count(b"\n")) == (127, b"", 1)
        assert seen.stderr.startswith(CANNOT_RUN + b"there is no ptrace here")
    for result in verify(engines, Guest(program, ("--wait",)), output):
        assert result.verdict == "untestable" and "call-monitor" in result.reason


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("sh", ("-c", "seq 500 | sort -r | head -3; (exit 3) & wait $!; echo $?; exec echo end")),
        ("sort", ("--parallel=2", "-n")),
    ],
)
def test_real_programs_are_equivalent(name, arguments):
    lines = "".join(f"{number * 7919 % 150001}\n" for number in range(150000)).encode()
    guest = Guest(Path(shutil.which(name)), arguments)
    result = verify_defense(find_engine("native"), guest, SPEC, lines)
    assert result.verdict == "equivalent", result.reason


@pytest.mark.full
@pytest.mark.parametrize("name", ["aarch64", "riscv64"])
def test_on_the_kernels_of_the_other_isas_and_under_yama(name, tmp_path):
    isa = find_isa(name)
    root = cross_sysroot(isa)
    libraries = [*root.glob("lib/ld-linux*"), *root.glob("lib/lib[cm].so.6")]
    files = {f"lib/{library.name}": library for library in libraries}
    for link in ("static", "pie"):
        files["work/unprotected"] = compile_guest("monitoring/watched.c", isa, link=link)
        files[link] = tmp_path / link
        rewrite(files["work/unprotected"], SPEC, files[link], sysroot=root)
    script = f"""
        echo 1 >/proc/sys/kernel/yama/ptrace_scope
        /static {X86_ONLY}; echo static: $?; /busybox rm mark
        /busybox su user -c '/pie {X86_ONLY}; echo dynamic: $?'
        echo 2 >/proc/sys/kernel/yama/ptrace_scope
        /busybox su user -c '/pie; echo forbidden: $?'
    """
    console = boot(isa, files, script, tmp_path)
    for line in ("ok\nstatic: 0\n", "ok\ndynamic: 0\n", "ptrace_scope is above 1\nforbidden: 127"):
        assert line in console, console
    assert console.count(STOPPED.decode()) == 10
