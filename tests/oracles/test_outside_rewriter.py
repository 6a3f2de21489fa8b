import json
import shutil

import pytest

from tests.support.commands import assert_one_line_error, lab

pytestmark = pytest.mark.usefixtures("work")


def verdict(*arguments):
    process = lab("verify", "--json", "-", *arguments)
    assert not process.stderr
    (result,) = json.loads(process.stdout)["results"]
    assert result["defense"] == "external"
    assert process.returncode == (result["verdict"] != "equivalent")
    return result["verdict"]


def test_its_output_is_judged_and_paths_stay_one_word(twins, work):
    program = shutil.copy(twins()[0], work / "a b;$(c) {out}")
    command = """sh -c 'echo noise; sed s/SIDE=0/SIDE=1/ "$0" >"$1"' {in} {out}"""
    assert verdict("--rewriter", command, program, "same") == "equivalent"
    assert verdict("--rewriter", command, program, "stdout") == "different"


def test_a_copy_is_not_applied(twins):
    assert verdict("--rewriter", "cp {in} {out}", twins()[0], "same") == "not-applied"


def test_a_preload_reaches_the_rewritten_side_alone(twins, work, engine):
    (work / "hook.c").write_text(
        "void _exit(int); __attribute__((destructor)) void f(void) { _exit(9); }"
    )
    script = "cp $0 $1 && test -d $4 && $3-linux-gnu-gcc -shared -fPIC hook.c -o $2/hook.so"
    command = f"sh -c '{script}' {{in}} {{out}} {{outdir}} {{isa}} {{sysroot}}"
    options = ("--rewriter", command, "--rewritten-env", "LD_PRELOAD={outdir}/hook.so")
    process = lab("verify", "--engine", engine, *options, twins(link="pie")[0], "same")
    assert process.stdout.startswith(b"different")
    assert b"original   exit status 0\n  rewritten  exit status 9" in process.stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("sh -c 'echo one >&2; echo two >&2; exit 4'", ["status 4", "one", "two"]),
        ("sh -c 'echo stuck >&2; sleep 100 & sleep 100'", ["did not end", "stuck"]),
        ("sh -c 'echo idle >&2; sleep 100 &' {out}", ["wrote nothing", "idle"]),
        ("truncate -s 0 {in}", ["wrote nothing", "{out}"]),
        ("cp notes {out}", ["wrote no program"]),
        ("./missing {in} {out}", ["cannot be started"]),
        ("tool 'open", ["split"]),
        ("", ["empty"]),
    ],
)
def test_a_broken_one_is_named_with_its_stderr(twins, work, command, words):
    shutil.copy(twins()[0], "program")
    process = lab("verify", "--timeout", "2", "--rewriter", command, "program")
    assert_one_line_error(process, 2, *words)
    assert (work / "program").read_bytes() == twins()[0].read_bytes()
