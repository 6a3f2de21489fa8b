"""`matrix` with someone else's rewriter or compiler, and with each way to link the victims."""

import json
import os
import shlex
import subprocess

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.victims.linking import LINKS
from rewritelab.isa import ISAS, host_isa
from rewritelab.oracles.outside_compiler import without_hardening
from tests.support.commands import REWRITELAB, assert_one_line_error, lab
from tests.support.manual import blocks

COPY = "cp {in} {out}"
HOST = host_isa().name


def matrix(*words, attacks=("stack-smash",), isa=HOST, code=0):
    chosen = [f"--attack={name}" for name in attacks]
    run = lab("matrix", f"--isa={isa}", *chosen, *words, "--json", "-")
    assert run.returncode == code, run
    return json.loads(run.stdout)["results"]


def endings(results):
    return [(result["verdict"], result["cause"]["kind"]) for result in results]


@pytest.fixture
def script(tmp_path):
    def write(text):
        path = tmp_path / "my tool"
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return shlex.quote(str(path))

    return write


@pytest.mark.one_isa
@pytest.mark.parametrize("link", LINKS[1:])
def test_a_copy_stops_no_attack_however_the_victim_is_linked(isa, link):
    results = matrix("--rewriter", COPY, "--victim-link", link, attacks=(), isa=isa)
    assert [(r["attack"], r["verdict"]) for r in results] == [(a, "succeeded") for a in ATTACKS]
    assert {(r["defense"], r["expected"], r["victim_link"]) for r in results} == {
        ("external", None, link)
    }


def test_brop_with_what_musl_leaves_in_the_registers():
    results = matrix("--defense=none", "--victim-link=static", attacks=["brop"], isa="x86_64")
    assert endings(results) == [("succeeded", "goal")]


def test_the_labs_own_rewriter_as_an_outside_tool():
    tool = f"{shlex.quote(str(REWRITELAB))} rewrite --defense shadow-stack -o {{out}} {{in}}"
    results = matrix("--rewriter", tool, "--defense=none", "--require-blocked=stack-smash")
    assert endings(results) == [("succeeded", "goal"), ("blocked", "check")]
    replayed = lab(*shlex.split(results[1]["replay"])[1:], "--json", "-")
    assert json.loads(replayed.stdout)["results"] == results[1:]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("echo no such section >&2; exit 3", "exit status 3; its stderr: no such section"),
        ("true", "wrote nothing"),
        ('echo text > "$2"', "wrote no program"),
        ('cp /bin/true "$2"', "the defended victim does not work"),
        ("sleep 100", "--tool-timeout of 2 s"),
    ],
)
def test_a_broken_tool_is_an_error_and_never_a_defense(script, body, said):
    [result] = matrix("--rewriter", script(body) + " {in} {out}", "--tool-timeout=2", code=1)
    assert result["verdict"] == "error"
    assert said in result["cause"]["detail"]


def test_a_rebuilt_tool_shows_at_once(script):
    words = ("--require-blocked=stack-smash", "--rewriter")
    good = script(f'{REWRITELAB} rewrite --defense canary -o "$2" "$1"') + " {in} {out}"
    assert endings(matrix(*words, good)) == [("blocked", "check")]
    weak = script('cp "$1" "$2"') + " {in} {out}"
    assert weak == good
    assert endings(matrix(*words, weak, code=1)) == [("succeeded", "goal")]


def test_stripping_is_no_defense():
    results = matrix("--rewriter", "strip {in} -o {out}", attacks=["rop", "pointer-offset"])
    assert endings(results) == [("succeeded", "goal")] * 2


def test_an_attack_is_not_aimed_by_symbols_that_no_longer_fit(script):
    tool = script(f'{REWRITELAB} build --isa {HOST} --victim notepad -O0 -o "$2" && strip "$2"')
    [result] = matrix("--rewriter", tool + " {in} {out}", code=1)
    assert result["verdict"] == "error"
    assert "keep the symbol table" in result["cause"]["detail"]


def test_a_preloaded_library_reaches_the_defended_victim_alone(script, tmp_path):
    (tmp_path / "stop.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        '__attribute__((constructor)) void stop(void) { fputs("loaded\\n", stderr); exit(9); }'
    )
    tool = script(f'cp "$1" "$2" && gcc -shared -fPIC {tmp_path}/stop.c -o "$3/stop.so"')
    results = matrix(
        *("--rewriter", tool + " {in} {out} {outdir}", "--victim-link=dynamic", "--defense=none"),
        "--rewritten-env=LD_PRELOAD={outdir}/stop.so",
        code=1,
    )
    assert [result["verdict"] for result in results] == ["succeeded", "error"]
    assert results[1]["output"]["stderr"] == "loaded\n"


def test_the_manuals_commands():
    [commands] = blocks("outside-tools.md", "sh")
    path = f"{REWRITELAB.parent}:{os.environ['PATH']}"
    printed = subprocess.check_output(["sh", "-ec", commands], env=os.environ | {"PATH": path})
    assert printed.count(b"succeeded ?") == printed.count(b"blocked (check)") == len(ISAS)
    assert b"return-overwrite against external on aarch64: blocked (neutralized)" in printed


@pytest.mark.one_isa
@pytest.mark.parametrize("link", ["freestanding", "dynamic"])
def test_the_stack_protector_stops_only_what_a_canary_can(isa, link):
    attacks = ["stack-smash", "stack-smash-leak", "return-overwrite", "pointer-offset"]
    compiler = "{triple}-gcc -O2 -fstack-protector-all"
    results = matrix("--cc", compiler, "--victim-link", link, attacks=attacks, isa=isa)
    assert endings(results) == [("blocked", "check"), *[("succeeded", "goal")] * 3]


def test_a_miss_that_the_compiler_alone_causes_is_no_verdict():
    [result] = matrix("--cc", "{triple}-gcc", attacks=["trampoline-reuse"], isa="x86_64", code=1)
    assert (result["verdict"], result["controls"]["undefended_attack"]) == ("error", False)
    assert "--cc-control" in result["cause"]["detail"]


def test_a_wrapper_that_hardens_by_itself(script):
    wrapper = script('exec gcc "$@" -fstack-protector-all')
    assert endings(matrix("--cc", wrapper)) == [("blocked", "check")]
    assert endings(matrix("--cc", wrapper, "--cc-control", wrapper, code=1)) == [
        ("error", "control")
    ]


def test_the_plain_build_keeps_the_target_and_the_linker():
    command = "'my cc' --target=a -O2 -fsanitize=cfi -fuse-ld=lld -mbranch-protection=bti -march=b"
    kept = ["my cc", "--target=a", "-O2", "-fuse-ld=lld", "-march=b"]
    assert shlex.split(without_hardening(command))[:-2] == kept


def test_a_compiler_for_another_isa_tests_nothing():
    foreign = next(isa.name for isa in ISAS if isa.name != HOST)
    results = matrix("--cc=gcc", "--require-blocked=stack-smash", isa=foreign, code=1)
    assert endings(results) == [("untestable", "capability")]


def test_a_required_cell_that_was_not_tested_is_red_in_the_reports_too(tmp_path):
    words = ["--attack=stack-smash", "--require-blocked=stack-smash"]
    words += ["--cc=gcc -fstack-protector-all", "--json=out.json", "--junit=out.xml"]
    assert lab("matrix", *words, cwd=tmp_path).returncode == 1
    assert (tmp_path / "out.xml").read_text().count("<error ") == len(ISAS) - 1
    assert lab("merge", "out.json", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--rewriter", "no-such-tool {in} {out}"], "cannot be started"),
        (["--rewriter", "'open"], "cannot be split"),
        (["--cc", ""], "is empty"),
        (["--victim-link", "dinamic"], "did you mean 'dynamic'"),
        (["--require-blocked", "rop"], "needs a column"),
        (["--rewriter", COPY, "--require-blocked", "ropp"], "did you mean 'rop'"),
        (["--rewritten-env", "A=b"], "add --rewriter"),
        (["--cc-control", "gcc"], "add --cc"),
        (["--paper", "dang", "--rewriter", COPY], "leave --rewriter out"),
    ],
)
def test_bad_input(words, said):
    assert_one_line_error(lab("matrix", *words), 2, said)
