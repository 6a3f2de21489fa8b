"""What the comparison of system calls holds against a rewrite, and what it sets aside."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from rewritelab.cli.verify import command
from rewritelab.cli.verify_report import as_json, as_text
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import host_isa
from rewritelab.oracles.set_aside import UNRECORDED
from rewritelab.oracles.verification import verify_defense, verify_file
from tests.support.debian import debian_root
from tests.support.toolchains import compile_guest, cross_sysroot

HERE = Path(__file__).parent
UNICORN = find_engine("unicorn")


@pytest.fixture
def with_runtime(work, tmp_path):
    def run(mode, isa=None, seed=1):
        program = compile_guest(HERE / "runtime_twin.c", isa or host_isa(), flags=("-O2", "-w"))
        twin = tmp_path / "twin"
        twin.write_bytes(program.read_bytes().replace(b"SIDE=0", b"SIDE=1"))
        return verify_file(UNICORN, Guest(program, (mode,), seed=seed), twin, compare="syscalls")

    return run


@pytest.mark.parametrize("mode", ["behalf", "busy", "child"])
def test_a_runtimes_own_calls_are_set_aside(with_runtime, mode, isa):
    result = with_runtime(mode, isa)
    assert (result.verdict, result.notes) == ("equivalent", ()), as_text(result)


@pytest.mark.parametrize(
    ("mode", "sign"),
    [
        ("stray-write", r'\| write\(3</dev/null>, "x", 1\) = 1'),
        ("stray-file", r'\| openat\(AT_FDCWD, "stray", O_WRONLY\|O_CREAT, 0600\)'),
        ("stray-signal", r"\| (kill\(thread 1, SIGWINCH\)|getpid)"),
        ("stray-close", r"\| close\(0<stdin>\)"),
        ("stray-ignore", r"\| rt_sigaction\(SIGPIPE, SIG_IGN"),
        ("behalf-changed", r'"a", 1\) = 1 \| write.*"b"'),
        ("behalf-doubled", r"^getppid.* \| write"),
        ("behalf-dropped", r"^getppid.* \| nanosleep"),
        ("child-wrong", r'"a", 1\) = 1 \| write.*"b".* thread 1\.1$'),
        ("threads-wrong", r'^1 of write.*"\\x11.* \| 1 of write.*"c.* all threads together$'),
    ],
)
def test_a_call_is_not_excused_by_where_it_was_made(with_runtime, mode, sign):
    result = with_runtime(mode)
    assert result.verdict == "different", as_text(result)
    found = result.divergence
    assert re.search(sign, f"{found.original} | {found.rewritten} {found.place}"), as_text(result)


@pytest.mark.parametrize("mode", ["threads", "timer", "pointer"])
def test_calls_that_vary_are_pooled(with_runtime, mode):
    result = with_runtime(mode)
    assert result.verdict == "equivalent", as_text(result)
    assert "in any order" in result.notes[0]
    assert ('write("/dev/null")' in result.notes[0]) == (mode != "threads")


@pytest.mark.parametrize("seeds", [2, pytest.param(100, marks=pytest.mark.full)])
def test_threads_raise_no_alarm(with_runtime, seeds, isa):
    for seed in range(2, 2 + seeds):
        assert with_runtime("threads", isa, seed).verdict == "equivalent", seed


def test_added_readings_do_not_change_the_clock_or_the_random_bytes(with_runtime, isa):
    result = with_runtime("sources", isa)
    assert result.verdict == "equivalent", as_text(result)
    assert result.original.stdout == result.rewritten.stdout != b""


@pytest.mark.parametrize(("mode", "words"), [("needs-a-call", "bpf"), ("mapping", "addresses")])
def test_what_is_no_fault_of_the_rewrite_is_untestable(with_runtime, mode, words):
    result = with_runtime(mode)
    assert result.verdict == "untestable"
    assert words in result.reason


@pytest.mark.full
def test_a_full_record_is_named(with_runtime):
    result = with_runtime("many")
    assert result.verdict == "equivalent"
    assert "first 250,000 system calls" in result.notes[0]


@pytest.mark.parametrize(
    ("source", "link"), [("loader", "pie"), ("maps", "pie"), ("maps", "static")]
)
def test_a_program_that_lists_its_modules_is_not_different(source, link, work):
    program = compile_guest(HERE / "own_paths.c", host_isa(), link=link)
    guest = Guest(program, (source,), sysroot=cross_sysroot(host_isa()))
    result = verify_defense(UNICORN, guest, "relocate")
    assert result.verdict == "untestable", as_text(result)
    assert "its own modules" in result.reason


@pytest.mark.parametrize(
    ("arguments", "caller"),
    [
        (["stdout"], "main"),
        (["stderr"], "main"),
        (["content", "notes"], "put"),
        (["status"], "exit"),
    ],
    ids=["stdout", "stderr", "file", "status"],
)
def test_a_difference_in_the_outputs_is_located(judge, arguments, caller, isa):
    result = judge("unicorn", *arguments, isa=isa)
    location = as_json(result)["divergence"]["location"]
    assert location["module"] == result.program
    assert re.search("write|_exit|_Exit", location["function"])
    assert caller in [each["function"] for each in location["callers"]], as_text(result)


@pytest.mark.parametrize(
    ("options", "verdict", "compared"),
    [
        ("--defense relocate", "equivalent", "syscalls"),
        ("--defense relocate --compare outputs", "equivalent", "outputs"),
        ("--defense relocate --engine qemu", "equivalent", "outputs"),
        ("--defense relocate --engine qemu --compare syscalls", "untestable", "syscalls"),
        ("--rewritten {twin}", "equivalent", "outputs"),
        ("--rewritten {twin} --compare syscalls", "equivalent", "syscalls"),
    ],
)
def test_the_report_says_what_was_compared(options, verdict, compared, twins, work):
    program, twin = twins()
    words = [*options.format(twin=twin).split(), "--json", "report.json", str(program), "same"]
    text = CliRunner().invoke(command, words).output
    (result,) = json.loads(Path("report.json").read_text())["results"]
    assert (result["verdict"], result["compared"]) == (verdict, compared)
    assert ("outputs only" in text) == (compared == "outputs")


def test_musl_as_the_loader_hides_no_call_of_the_program(work, tmp_path):
    isa = host_isa()
    program = compile_guest(HERE / "twin.c", isa, libc="musl", link="pie")
    twin = tmp_path / "twin"
    twin.write_bytes(program.read_bytes().replace(b"SIDE=0", b"SIDE=1"))
    guest = Guest(program, ("looks", "absent"), sysroot=debian_root(isa, "musl-dev"))
    result = verify_file(UNICORN, guest, twin, compare="syscalls")
    assert result.verdict == "different", as_text(result)
    assert result.divergence.rewritten.startswith(("access(", "faccessat("))


def test_the_manual_names_every_call_that_is_not_recorded():
    page = (HERE.parents[1] / "docs/verify.md").read_text()
    assert {name for name in UNRECORDED if f"`{name}`" not in page} == set()
