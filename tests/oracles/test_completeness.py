"""verify under syscall-hook: every call is accounted for, and a missed one is never equivalent."""

import json
import re
import shutil
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.oracles.completeness import Bypass, Unhooked
from rewritelab.oracles.hook import Hook, Part
from rewritelab.oracles.verification import verify, verify_defense, verify_file
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from tests.support.commands import lab
from tests.support.debian import debian_root
from tests.support.toolchains import compile_guest

HERE = Path(__file__).parent
HOOK = "syscall-hook"
FULL = pytest.mark.full

pytestmark = pytest.mark.usefixtures("work")


def caller(isa, link="pie", libc="glibc"):
    return compile_guest(HERE / "caller.c", isa, link=link, libc=libc)


def guest_of(program, *arguments, **options):
    options.setdefault("sysroot", find_sysroot(read_elf(program).isa, None))
    return Guest(program, tuple(map(str, arguments)), **options)


def judge(program, *arguments, defense=HOOK, engine="unicorn", **options):
    return verify_defense(find_engine(engine), guest_of(program, *arguments, **options), defense)


@cache
def call_numbers(isa):
    command = [f"{isa.triple}-gcc", "-E", "-dM", "-include", "sys/syscall.h", "-xc", "/dev/null"]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)\n", macros)
    # The generic table gives these two in other words.
    return {"newfstatat": 79, "riscv_flush_icache": 259} | {name: int(n) for name, n in found}


def meddling(isa, does, call=None):
    """The SPEC for meddler.c."""
    number = f",number={call_numbers(isa)[call]}" if call else ""
    return f"{HOOK}:plugin={cached_plugin([HERE / 'meddler.c'], isa)},does={does}{number}"


def assert_complete(result):
    assert result.verdict == "equivalent", (result.reason, result.divergence)
    assert result.original.status == 0, result.original.stderr
    assert result.compared == "syscalls"
    found = result.completeness
    assert (found.checked, found.bypassed, found.bypasses) == (True, 0, ())
    assert found.hooked > 0


@pytest.mark.parametrize(
    ("link", "libc"), [("static", "glibc"), ("pie", "glibc"), ("static", "musl"), ("pie", "musl")]
)
def test_a_sound_hook_is_equivalent_and_complete(link, libc, isa):
    options = {"sysroot": debian_root(isa, "musl-dev")} if libc == "musl" else {}
    result = judge(caller(isa, link, libc), "varied", **options)
    assert_complete(result)
    assert (result.completeness.unhooked, result.unprotected, result.notes) == ((), {}, ())
    coverage = result.coverage
    assert (coverage.unit, coverage.protected_share) == ("sites", None)
    assert 10 <= coverage.executed <= coverage.protected
    assert (coverage.executed < coverage.protected) == (link == "static")


@pytest.mark.parametrize(
    "other",
    [
        "aslr",
        "mardu",
        pytest.param("shadow-stack", marks=FULL),
        *(
            pytest.param(name, marks=FULL)
            for name in ("relocate", "fine-aslr", "xom", "rerandomize", "rerandomize:trigger=io")
        ),
    ],
)
def test_stacks(other, isa):
    result = judge(caller(isa), "varied", defense=f"{other}+{HOOK}")
    assert_complete(result)
    assert result.coverage.unit == ("sites" if other == "aslr" else "functions")


@pytest.mark.parametrize("link", ["static", "pie"])
def test_the_hook_sees_the_calls_that_the_emulator_sees(link, isa, tmp_path):
    program, file = caller(isa, link), tmp_path / "hooked"
    rewrite(program, meddling(isa, "list"), file)
    seen = verify_file(find_engine("unicorn"), guest_of(program, "varied"), file).rewritten
    hook, numbers, made = Hook.of(read_elf(file)), call_numbers(isa), Counter()
    for tally in seen.record.tallies:
        if hook.part_at(tally.site) is Part.PERFORMER or tally.memory == "[vdso]":
            made[tally.name] += tally.calls
    assert {"clock_gettime", "getppid", "getuid", "mmap", "rt_sigreturn"} <= made.keys()
    listed = Counter(map(int, seen.stderr.split()))
    assert listed == {numbers[name]: count for name, count in made.items()}


def test_a_site_that_the_hook_misses_is_a_bypass(isa, tmp_path):
    program, file = caller(isa, "static", "musl"), tmp_path / "hooked"
    function = next(symbol for symbol in read_elf(program).symbols if symbol.name == "getgid")
    sites = rewrite(program, HOOK, file).modules[0].manifest.functions
    (site,) = (s.address for s in sites if 0 <= s.address - function.address < function.size)
    data, table = file.read_bytes(), read_elf(file).section(".rewritelab.tables.hook")
    at = data.index(site.to_bytes(8, "little"), table.offset)
    file.write_bytes(data[:at] + bytes(8) + data[at + 8 :])
    for compare in ("outputs", "syscalls"):
        result = verify_file(find_engine("unicorn"), guest_of(program), file, compare=compare)
        assert result.verdict == "not-applied", result.reason
        assert result.completeness.bypasses == (Bypass("getgid", 1, str(program), site, "getgid"),)


def test_code_on_a_stack_is_a_bypass(isa):
    """Its call is one that the comparison of system calls leaves out."""
    result = judge(caller(isa), "stack")
    assert (result.verdict, result.completeness.bypassed) == ("not-applied", 3), result.reason
    (bypass,) = result.completeness.bypasses
    assert (bypass.call, bypass.count) == ("sched_yield", 3)
    assert "memfd:stack" in bypass.module
    assert bypass.address % 4096 in (3, 4)


@FULL
def test_a_bypass_is_seen_after_the_record_is_full():
    result = judge(caller(host_isa()), "many")
    assert not result.rewritten.record.whole
    assert (result.verdict, result.completeness.bypassed) == ("not-applied", 3)


def test_a_bypass_in_text_json_and_junit(work):
    outputs = ("--json", "out.json", "--junit", "out.xml")
    run = lab("verify", "--defense", HOOK, *outputs, caller(host_isa()), "stack")
    (result,) = json.loads((work / "out.json").read_text())["results"]
    (bypass,) = result["completeness"]["bypasses"]
    words = f"sched_yield at {bypass['address']:#x} in {bypass['module']}"
    assert (run.returncode, result["verdict"]) == (1, "not-applied")
    assert f"bypass      {words}, 3 times" in run.stdout.decode()
    assert words in ElementTree.parse(work / "out.xml").find(".//failure").get("message")


def test_a_file_that_was_not_rewritten_is_unhooked(isa, work):
    other = Path(shutil.copy(caller(isa, "static"), work / "other"))
    result = judge(caller(isa), "execute", other)
    assert_complete(result)
    (unhooked,) = result.completeness.unhooked
    assert unhooked == Unhooked(str(other), unhooked.count) and unhooked.count >= 5


def test_a_short_case_of_a_switch_in_a_stripped_library_is_hooked(isa):
    program, root = caller(isa, libc="musl"), debian_root(isa, "musl-dev")
    assert_complete(judge(program, "spawn", "/proc/self/exe", sysroot=root))


def test_a_program_that_executes_itself_stays_hooked(isa):
    result = judge(caller(isa), "execute", "/proc/self/exe")
    assert_complete(result)
    assert result.completeness.unhooked == ()
    assert judge(caller(isa), "execute", "/proc/self/exe", "stack").completeness.bypassed == 3


@pytest.mark.parametrize("engine", ["qemu", "native"])
def test_other_engines_say_that_they_did_not_check(engine):
    words = ("verify", "--defense", HOOK, "--engine", engine)
    run = lab(*words, "--json", "out.json", caller(host_isa(), "static"))
    assert run.returncode == 0, run.stdout
    assert b"completeness was not checked" in run.stdout
    (result,) = json.loads(Path("out.json").read_text())["results"]
    assert (result["completeness"]["checked"], result["completeness"]["bypassed"]) == (False, None)


@pytest.mark.parametrize(
    ("does", "call", "place", "function"),
    [
        ("drop", "getpid", "system call getpid", "ask_unheeded"),
        ("twice", "getpid", "system call", "main"),
        ("lie", "getgid", "stdout", None),
    ],
)
def test_a_plugin_that_meddles_is_different(does, call, place, function, isa):
    result = judge(caller(isa, "static"), defense=meddling(isa, does, call))
    assert result.verdict == "different", result.reason
    assert result.divergence.place.startswith(place)
    assert not function or function in [c.function for c in result.divergence.location.callers]


@pytest.mark.parametrize("call", ["getpid", "openat", "read"])
def test_a_plugin_may_make_a_call_itself(call, isa):
    assert_complete(judge(caller(isa), defense=meddling(isa, "itself", call)))


def test_the_plugins_output_is_set_aside_and_no_other_file(engine, work):
    program, spec = caller(host_isa(), "static"), meddling(host_isa(), "log")
    result = judge(program, defense=f"{spec},output=log", engine=engine)
    assert result.verdict == "equivalent", (result.reason, result.divergence)
    assert any("the plugin's output, log," in note for note in result.notes)
    assert judge(program, defense=spec, engine=engine).divergence.path == str(work / "unnamed")
    assert [path.name for path in work.iterdir()] == ["notes"]


@pytest.mark.parametrize(
    ("plugin", "verdict"),
    [
        ("trace,output=calls", "equivalent"),
        ("trace", "different"),
        ("fault,network=1,seed=1", "equivalent"),
        ("fault,fd=1,log=failures", "different"),
    ],
)
def test_the_labs_plugins(plugin, verdict):
    arguments = ("execute", "/proc/self/exe", "varied")
    result = judge(caller(host_isa()), *arguments, defense=f"{HOOK}:plugin={plugin}")
    assert result.verdict == verdict, (result.reason, result.divergence)
    assert result.completeness.bypassed == 0


@pytest.mark.parametrize("options", ["", ",variants=none/aslr"])
def test_mvx_is_judged_by_outputs_and_completeness(options):
    guest, spec = guest_of(caller(host_isa())), f"{HOOK}:plugin=mvx{options}"
    (usual,), (strict,) = (
        verify([find_engine("unicorn")], guest, spec, compare=how) for how in (None, "syscalls")
    )
    assert (usual.verdict, usual.compared) == ("equivalent", "outputs"), usual.reason
    assert (usual.completeness.bypassed, strict.verdict) == (0, "untestable")


def test_rewrite_speaks_of_sites(tmp_path):
    for link, words in (("static", rb"hooks (\d+) of the program's \1 "), ("pie", rb"at load")):
        run = lab("rewrite", "--defense", HOOK, "-o", tmp_path / link, caller(host_isa(), link))
        assert re.search(words, run.stdout) and b"function" not in run.stdout, run.stdout
