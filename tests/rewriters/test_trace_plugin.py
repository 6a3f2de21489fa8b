"""The plugin trace, judged by strace and by the emulator's own record of calls."""

import os
import pty
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from rewritelab.emu.guest import Recording
from rewritelab.isa import compiler, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.rewriters.syscall_hook.embedding import performing_offsets
from tests.support.cache import ROOT
from tests.support.commands import assert_one_line_error, lab, natively
from tests.support.debian import busybox
from tests.support.engines import each_engine_once, every_engine
from tests.support.running import eventually
from tests.support.tracing import LINE, guest, hooked, lines_of, run_in_place


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """Gives a copy, in a folder of the test's, of a guest that is rewritten only once."""
    made = {}

    def copy(name, folder, isa=None, options=""):
        key = (name, isa or host_isa(), options)
        if key not in made:
            program = guest(*key[:2])
            made[key] = hooked(program, tmp_path_factory.mktemp(name), f"plugin=trace{options}")
        return Path(shutil.copy(made[key], folder))

    return copy


def comparable(text):
    """Without what differs from run to run, and the calls that strace cannot see."""
    masks = [
        (r"0x[0-9a-f]{6,}", "ADDRESS"),
        (r'^getrandom\("[^"]*"', "getrandom(BYTES"),
        (r"^((?:getp?pid|gettid|set_tid_address)\(.*\)) += \d+", r"\1 = PID"),
        (r"^((?:tg|t)?kill|rt_sigqueueinfo)\((\d+, )+", r"\1(PID, "),
        (r"si_pid=\d+", "si_pid=PID"),
        (r"\b(f_bfree|f_bavail|f_ffree|uptime|\w+ram|procs)=\d+|loads=\[.*?\]", "CHANGING"),
        (r"^(.*ADDRESS.*\)) += ", r"\1 = "),
    ]
    for pattern, mask in masks:
        text = re.sub(pattern, mask, text, flags=re.MULTILINE)
    return [line for line in text.splitlines() if not line.endswith("(vDSO)")]


def assert_as_strace(program, arguments, folder):
    """Both run from the same path, and neither's log is in the working directory."""
    work = folder / "work"
    work.mkdir()
    (work / "input").write_text("pear\napple\n\tfig\n" * 20)
    ours = hooked(Path(program), folder, "plugin=trace,output=../ours")
    path = folder / Path(program).name
    options = {"cwd": work, "env": {"PATH": "/usr/bin", "LC_ALL": "C"}}
    shutil.copy(program, path)
    expected = natively("strace", "-o", "../theirs", path, *arguments, **options)
    ours.replace(path)
    seen = natively(path, *arguments, **options)
    assert (seen.returncode, seen.stdout) == (expected.returncode, expected.stdout)
    assert seen.stderr == re.sub(rb"strace: .*\n", b"", expected.stderr)
    started, *theirs = comparable((folder / "theirs").read_text())
    assert started.startswith("execve(")
    assert comparable((folder / "ours").read_text()) == theirs


def test_calls_of_many_kinds_read_as_in_strace(tmp_path):
    assert_as_strace(guest("calls", host_isa()), (), tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "cat input missing",
        "ls -a . /dev/null",
        "sort --parallel=1 input",
        "tar -cf /dev/null --numeric-owner input",
        "sed s/a/b/ input",
        "find . -name input",
        "gzip -c input",
        "dd if=input of=/dev/null bs=7 status=none",
        "sleep 0.001",
        "uname -a",
    ],
)
def test_debian_programs_read_as_in_strace(command, tmp_path):
    name, *arguments = command.split()
    assert_as_strace(shutil.which(name), arguments, tmp_path)


def test_the_table_has_every_call_of_linux(isa):
    table = (ROOT / "rewriters/syscall_hook/plugins/calls/list.inc").read_text()
    header = compiler.library_headers(isa)[2] / "asm/unistd_64.h"
    names = set(re.findall(r"#define __NR_(\w+)", header.read_text()))
    assert len(names) > 300
    assert names - set(re.findall(r"^CALL\((\w+),", table, re.MULTILINE)) == set()


@pytest.mark.parametrize("subject", ["calls", "busybox"])
def test_the_calls_are_those_that_the_emulator_saw(isa, subject, traced, tmp_path):
    if subject == "calls":
        program, arguments = traced("calls", tmp_path, isa), ()
    else:
        program, arguments = hooked(busybox(isa), tmp_path, "plugin=trace"), ("ls", "-l", ".")
    seen = run_in_place("unicorn", program, *arguments, name=subject, recording=Recording())
    sites = performing_offsets(read_elf(program))
    made = [call.name for call in seen.record.calls if call.site.offset in sites]
    lines = [line for line in lines_of(seen.stderr) if not line.endswith("(vDSO)")]
    shown = [name for line in lines if (name := LINE.fullmatch(line)["name"])]
    assert len(shown) > 10
    assert shown == [name.replace("syscall_1000", "syscall_0x3e8") for name in made]


@every_engine
def test_arguments_on_every_isa(engine, isa, traced, tmp_path):
    seen = run_in_place(engine, traced("calls", tmp_path, isa))
    lines = lines_of(seen.stderr)
    for expected in [
        'openat(AT_FDCWD, "file", O_RDWR|O_CREAT|O_EXCL|O_CLOEXEC, 0644) = 3',
        'openat(AT_FDCWD, "folder", O_RDONLY|O_DIRECTORY) = 4',
        "openat(AT_FDCWD, 0x10, O_RDONLY) = -1 EFAULT (Bad address)",
        "fstat(3, {st_mode=S_IFREG|S_ISVTX|0750, st_size=7, ...}) = 0",
        'readv(3, [{iov_base="netw", iov_len=4}, {iov_base="o\\n", iov_len=9}], 2) = 6',
        "epoll_pwait(5, [{events=EPOLLOUT, data={u32=7, u64=7}}], 4, 0, NULL, 8) = 1",
        (
            "syscall_0x3e8(0x1, 0x2, 0x3, 0, 0xffffffffffffffff, 0x6)"
            " = -1 ENOSYS (Function not implemented)"
        ),
    ]:
        assert expected in lines
    assert any(re.match(r"rt_sigaction\(SIGUSR1, NULL, .*sa_mask=\[HUP\]", x) for x in lines)
    assert any(line.startswith("rt_sigreturn({mask=[]}) = ") for line in lines)
    assert (seen.status, lines[-2:]) == (3, ["exit_group(3) = ?", "+++ exited with 3 +++"])


@every_engine
def test_lines_are_whole_in_a_crowd(engine, isa, traced, tmp_path):
    lines = lines_of(run_in_place(engine, traced("lives", tmp_path, isa), "crowd").stderr)
    offsets = {}
    for line in lines:
        if found := re.match(r"\[pid +(\d+)\] lseek\(-1, (\d+),", line):
            offsets.setdefault(found[1], []).append(int(found[2]))
    assert list(offsets.values()) == [list(range(200))] * 8
    assert Counter(re.findall(r"exited with (\d)", "".join(lines))) == {"7": 4, "0": 5}
    assert not lines[0].startswith("[pid")


PID = r"\[pid +\d+\] "
STORIES = {
    "restart": [
        r"read\(3, 0x\w+, 1\) = \? ERESTARTSYS \(To be restarted if SA_RESTART is set\)",
        r"--- SIGALRM \{si_signo=SIGALRM, si_code=SI_KERNEL\} ---",
        r'write\(4, "x", 1\) = 1',
        r"rt_sigreturn\(.*",
        r'read\(3, "x", 1\) = 1',
    ],
    "interrupt": [r"read\(3, 0x\w+, 1\) = -1 EINTR \(Interrupted system call\)", "--- SIGALRM .*"],
    "child": [PID + r"--- SIGCHLD \{si_signo=SIGCHLD, si_code=CLD_EXITED, .* si_status=5, .*"],
    "abort": [r"tgkill\(.*SIGABRT\) = 0", "--- SIGABRT .*", r"\+\+\+ killed by SIGABRT \+\+\+"],
    "crash": [
        r"getppid\(\) = \d+",
        r"--- SIGSEGV \{si_signo=SIGSEGV, si_code=SEGV_MAPERR, si_addr=0x10\} ---",
        r"\+\+\+ killed by SIGSEGV \+\+\+",
    ],
    "kill": [r"kill\(\d+, SIGKILL\) = \?", r"\+\+\+ killed by SIGKILL \+\+\+"],
    "pipe": [r'write\(4, "x", 1\) = -1 EPIPE \(Broken pipe\)', "--- SIGPIPE .*", ".*by SIGPIPE.*"],
    "leave": [
        PID + r"exit_group\(0\) = \?",
        PID + r"read\(3, 0x\w+, 1\) = \?",
        *[PID + r"\+\+\+ exited with 0 \+\+\+"] * 2,
    ],
}


@every_engine
def test_signals_and_endings(engine, isa, traced, tmp_path):
    program = traced("lives", tmp_path, isa, ",output=log")
    for way, story in STORIES.items():
        seen = run_in_place(engine, program, way)
        text = "\n".join(lines_of((tmp_path / "log").read_text()))
        assert re.search("^" + "\n".join(story) + "$", text, re.MULTILINE), text
        deaths = re.findall(r"killed by (\w+)", text)
        assert deaths == ([signal.Signals(seen.signal).name] if seen.signal else [])
        assert text.count("getppid") == 1, "the last run's lines are gone"


@pytest.mark.parametrize("engine", ["unicorn", "native"])
def test_calls_of_the_vdso_are_marked(engine, tmp_path):
    program = hooked(guest("lives", host_isa(), link="pie"), tmp_path, "plugin=trace")
    text = run_in_place(engine, program, "clock").stderr.decode()
    assert re.search(r"clock_gettime\(CLOCK_MONOTONIC, \{tv_sec=\d+, .*= 0 \(vDSO\)\n", text)


@pytest.mark.parametrize(
    ("options", "ending", "last"),
    [
        ("", signal.SIGKILL, r"getppid\(\) += \d+\n"),
        ("", signal.SIGTERM, r"read\(3, .*\n--- SIGTERM .*\n\+\+\+ killed by SIGTERM \+\+\+\n"),
        (",waits=before", signal.SIGKILL, r"read\(3,  <unfinished \.\.\.>\n"),
    ],
)
def test_a_program_that_hangs_and_is_ended(options, ending, last, traced, tmp_path):
    program = traced("lives", tmp_path, options=f",output=log{options}")
    with subprocess.Popen([program, "hang"], cwd=tmp_path) as process:
        status = Path(f"/proc/{process.pid}/status")
        log = tmp_path / "log"
        eventually(lambda: log.exists() and "getppid" in log.read_text())
        eventually(lambda: "sleeping" in status.read_text())
        process.send_signal(ending)
    assert process.returncode == -ending
    assert re.search(last + r"\Z", log.read_text())


def test_a_terminal_shows_the_call_that_waits(traced, tmp_path):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def waits():
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return shown.endswith(b"\nread(3, ")

    with subprocess.Popen([traced("lives", tmp_path), "hang"], stderr=terminal) as process:
        waited = eventually(waits)
        process.kill()
    os.close(screen)
    os.close(terminal)
    assert waited, shown


CASES = re.findall(r"(?m)^CASE\((\w+)", (ROOT / "tests/guests/tracing/descriptors.c").read_text())


@every_engine
def test_the_program_does_not_meet_the_descriptor(engine, isa, traced, tmp_path):
    seen = run_in_place(engine, traced("descriptors", tmp_path, isa, ",output=log"))
    assert (seen.status, seen.stdout, seen.stderr) == (0, b"ok\n", b"")
    text = "\n".join(lines_of((tmp_path / "log").read_text()))
    assert re.findall(r'access\w*\(.*"(\w+)", F_OK', text) == CASES


@pytest.mark.parametrize("limits", ["1024:1024", "1024:4096", "4096:4096"])
@pytest.mark.parametrize("case", CASES)
def test_each_case_from_the_start_under_each_limit(case, limits, traced, tmp_path):
    command = ("prlimit", f"--nofile={limits}")
    for program in (guest("descriptors", host_isa()), traced("descriptors", tmp_path)):
        seen = natively(*command, program, case, cwd=tmp_path)
        assert (seen.returncode, seen.stdout) == (0, b"ok\n"), seen.stderr[-500:]
    assert f'"{case}"' in "".join(lines_of(seen.stderr))


@pytest.mark.parametrize("engine", ["unicorn", "native"])
@pytest.mark.parametrize("options", ["", ",output=log"])
def test_a_hooked_program_goes_on_with_the_same_log(engine, options, traced, tmp_path):
    program = traced("lives", tmp_path, options=options)
    seen = run_in_place(engine, program, "exec", program, "abort")
    text = "\n".join(lines_of((tmp_path / "log").read_text() if options else seen.stderr))
    assert re.search(r"(?s)getppid.*\nexecve\([^\n]*\"abort\"\][^\n]*= \?\n.*getppid.*ABRT", text)
    assert "unhooked" not in text


def test_a_program_without_the_hook_is_reported_and_inherits_nothing(traced, tmp_path):
    seen = natively(traced("lives", tmp_path), "exec", "/bin/ls", "/proc/self/fd")
    *_, call, report = lines_of(seen.stderr)
    assert call.startswith('execve("/bin/ls", ["/bin/ls", "/proc/self/fd"], 0x')
    assert re.fullmatch("--- unhooked: .*/bin/ls.* ---", report)
    assert max(map(int, seen.stdout.split())) < 10


def test_a_hooked_program_started_through_a_shell_adds_to_the_file(tmp_path):
    shell = hooked(Path("/bin/sh"), tmp_path, "plugin=trace,output=log")
    natively(shell, "-c", f"echo one; /usr/bin/env {shell} -c 'echo two'; echo three", cwd=tmp_path)
    text = "\n".join(lines_of((tmp_path / "log").read_text()))
    assert re.findall(r'write\(1, "(\w+)', text) == ["one", "two", "three"]


def test_a_log_that_cannot_be_written_does_no_harm(traced, tmp_path):
    program = traced("lives", tmp_path)
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.call([program], stderr=writing) == 0
    os.close(writing)
    assert natively("sh", "-c", f"{program} 2>&-").returncode == 0
    assert natively("sh", "-c", f"{program} 2>/dev/full").returncode == 0
    assert natively("sh", "-c", f"{program} small 2>log", cwd=tmp_path).returncode == 0


@each_engine_once
def test_a_file_that_cannot_be_opened_is_one_line(engine, traced, tmp_path):
    seen = run_in_place(engine, traced("lives", tmp_path, options=",output=no/such"))
    assert (seen.status, seen.stderr.count(b"\n")) == (127, 1)
    assert b'cannot open "no/such": No such file or directory' in seen.stderr


@pytest.mark.parametrize("option", ["output=", "waits=always", "outptu=log"])
def test_bad_options_are_refused(option, tmp_path):
    spec = f"syscall-hook:plugin=trace,{option}"
    result = lab("rewrite", guest("lives", host_isa()), "--defense", spec, "-o", tmp_path / "out")
    assert_one_line_error(result, 2, option.partition("=")[0])
    assert not (tmp_path / "out").exists()
