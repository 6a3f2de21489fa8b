import json
import random
import shutil
import subprocess

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.rewriters import parse_defense, rewrite
from rewritelab.rewriters.call_policy.calls import argument_counts, call_numbers
from tests.support.commands import assert_one_line_error, lab, natively
from tests.support.guarding import abuser, distance, guarded, outcome
from tests.support.rewriting import assert_passes, engines_for
from tests.support.toolchains import GUESTS, compile_guest

ALLOWLIST = "syscall-allowlist"


def test_a_call_that_no_reachable_code_makes_stops_the_program(isa, tmp_path):
    program = abuser(isa)
    output, policy = guarded(program, ALLOWLIST, tmp_path)
    assert {"mprotect", "getppid"} <= set(policy.allowed)
    assert not {"fchmod", "ptrace", "setuid"} & set(policy.allowed)
    assert "execve" in set(policy.loaders) - set(policy.allowed)
    for engine in engines_for(isa):
        assert outcome(engine, output) == "reached"
        assert outcome(engine, output, "call", distance(program, "mprotect")) == "reached"
        for call in ("fchmod", "execve"):
            assert outcome(engine, program, "call", distance(program, call)) == "reached"
            line = outcome(engine, output, "call", distance(program, call))
            assert line == f"{ALLOWLIST}: {call}: no reachable code makes this call"


def test_the_user_may_allow_more(tmp_path):
    program = abuser(host_isa())
    output, _ = guarded(program, f"{ALLOWLIST}:allow=fchmod/open", tmp_path)
    assert outcome("native", output, "call", distance(program, "fchmod")) == "reached"
    assert "fchown" in outcome("native", output, "call", distance(program, "fchown"))


def test_a_number_that_is_not_known_opens_its_site_alone(isa, tmp_path):
    program = abuser(isa, "-DANY_NUMBER")
    output, policy = guarded(program, ALLOWLIST, tmp_path)
    assert [site.function for site in policy.open_sites] == ["syscall"]
    assert outcome("unicorn", output, "number", str(call_numbers(isa)["fchmod"])) == "reached"
    assert "fchmod" in outcome("unicorn", output, "call", distance(program, "fchmod"))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_numbers_are_followed_through_parameters_and_branches(isa, level, tmp_path):
    program = compile_guest("guarding/ways.c", isa, libc="musl", flags=(level,))
    output, policy = guarded(program, ALLOWLIST, tmp_path)
    # Without optimization the three meet in memory, and the site is left open.
    is_open = "syscall" in {site.function for site in policy.open_sites}
    assert (level == "-O0" and is_open) or {"getsid", "listen"} <= set(policy.allowed)
    assert_passes("unicorn", output)


@pytest.mark.parametrize("defense", [ALLOWLIST, "bastion"])
def test_code_that_is_loaded_later_brings_its_own_calls(isa, defense, tmp_path):
    program = compile_guest("guarding/loading.c", isa, link="pie")
    library = compile_guest("guarding/loading.c", isa, link="shared", flags=("-O2", "-DLIBRARY"))
    shutil.copy(library, tmp_path / "later.so")
    output, policy = guarded(program, defense, tmp_path)
    assert "fchmod" not in policy.allowed and policy.lookers == ("loading",)
    assert outcome("qemu", output, "./later.so") == "reached"
    assert outcome("qemu", output) == "reached"


def test_a_preloaded_library_may_stand_in_for_a_wrapper(tmp_path):
    source = tmp_path / "preloaded.c"
    source.write_text(
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n"
        "int mprotect(void* at, long size, int how) {\n"
        '  return ((int (*)(void*, long, int))dlsym(RTLD_NEXT, "mprotect"))(at, size, how | 2); }'
    )
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", tmp_path / "p.so"], check=True)
    output, _ = guarded(abuser(host_isa()), "bastion", tmp_path)
    seen = natively(output, env={"LD_PRELOAD": str(tmp_path / "p.so")})
    assert (seen.returncode, seen.stdout, seen.stderr) == (0, b"reached\n", b"")


def test_a_library_that_has_changed_is_not_run_under_the_old_policy(tmp_path):
    def build_library(body):
        (tmp_path / "part.c").write_text(f"int part(void) {{ return {body}; }}")
        command = [
            "gcc",
            "-shared",
            "-fPIC",
            "-Wl,-soname,libpart.so",
            "part.c",
            "-o",
            "libpart.so",
        ]
        subprocess.run(command, cwd=tmp_path, check=True)

    build_library(0)
    (tmp_path / "main.c").write_text("int part(void); int main(void) { return part(); }")
    command = ["gcc", "main.c", "-L.", "-lpart", "-Wl,-rpath,$ORIGIN", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    output, _ = guarded(tmp_path / "main", ALLOWLIST, tmp_path)
    assert natively(output).returncode == 0
    build_library(1)
    seen = natively(output)
    assert (seen.returncode, seen.stderr.count(b"\n")) == (127, 1)
    assert b"libpart.so is not the file" in seen.stderr


@pytest.mark.parametrize("others", ["aslr", "shadow-stack", "mardu"])
def test_it_stacks(isa, others, tmp_path):
    program = compile_guest("guarding/ways.c", isa, libc="musl", link="static-pie")
    assert_passes("unicorn", guarded(program, f"{others}+{ALLOWLIST}", tmp_path)[0])


def test_the_policy_can_be_reviewed(tmp_path):
    arguments = ("rewrite", "--defense", ALLOWLIST, "-o", tmp_path / "out")
    text = lab(*arguments, "--policy", "-", abuser(host_isa())).stdout.decode()
    assert ["getppid", "getppid"] in [line.split() for line in text.splitlines()]
    seen = lab(*arguments, "--policy", tmp_path / "policy", "--json", "-", abuser(host_isa()))
    [result] = json.loads(seen.stdout)["results"]
    assert f"{len(result['policy']['allowed'])}  of " in text
    assert text.endswith((tmp_path / "policy").read_text())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--defense", "shadow-stack", "--policy", "-"], "has no policy"),
        (["--defense", ALLOWLIST, "--policy", "out"], "two outputs"),
        (["--defense", ALLOWLIST, "--policy", "program"], "program"),
        (["--defense", ALLOWLIST, "--policy", "-", "--json", "-"], "stdout"),
        (["--defense", ALLOWLIST, "--policy", "no/folder"], "no/folder"),
        (["--defense", f"{ALLOWLIST}:allow=fchmdo"], "fchmod"),
        (["--defense", f"{ALLOWLIST}+bastion"], "keep one"),
        (["--defense", f"syscall-hook+{ALLOWLIST}"], "keep one"),
        (["--defense", "bastion:from=source"], "rewritelab build"),
    ],
)
def test_bad_input_writes_nothing(arguments, words, tmp_path):
    shutil.copy(abuser(host_isa()), tmp_path / "program")
    assert_one_line_error(
        lab("rewrite", *arguments, "-o", "out", "program", cwd=tmp_path), 2, words
    )
    assert [path.name for path in tmp_path.iterdir()] == ["program"]


def test_names_in_any_order_are_one_defense():
    assert parse_defense(f"{ALLOWLIST}:allow=open/kill/open").canonical.endswith("=kill/open")
    assert parse_defense(f"{ALLOWLIST}:allow=none").canonical == ALLOWLIST


def test_calls_have_their_numbers_and_arguments(isa):
    macros = subprocess.run(
        [f"{isa.triple}-gcc", "-dM", "-E", "-include", "sys/syscall.h", GUESTS / "check.h"],
        capture_output=True,
        check=True,
        text=True,
    ).stdout
    theirs = [line.split()[1:] for line in macros.splitlines() if " __NR_" in line]
    plain = {name[5:]: int(rest[0]) for name, *rest in theirs if rest[0].isdigit()}
    shared = plain.keys() & call_numbers(isa).keys()
    assert len(shared) > 280 and all(call_numbers(isa)[name] == plain[name] for name in shared)
    counts = {"fork": 0, "execve": 3, "mmap": 6, "accept4": 4, "sendmsg": 3, "setuid": 1}
    assert {name: argument_counts()[name] for name in counts} == counts


def test_damaged_files_never_crash_the_analysis(isa, tmp_path):
    original = compile_guest("guarding/ways.c", isa, libc="musl", link="static-pie").read_bytes()
    chance, outcomes = random.Random(1), set()
    for _ in range(30):
        data = bytearray(original)
        region = chance.choice([range(600), range(len(data)), range(len(data) - 1500, len(data))])
        for _ in range(chance.choice([1, 8, 300])):
            data[chance.choice(region)] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        try:
            outcomes.add(bool(rewrite(tmp_path / "damaged", "bastion", tmp_path / "out")))
        except (BadInput, Refusal):
            outcomes.add(False)
    assert outcomes == {True, False}
