"""#! scripts, and guests that execute what cannot run."""

import errno
import shutil

import pytest

from rewritelab.isa import ISAS
from tests.support.commands import assert_one_line_error, lab
from tests.support.engines import every_engine
from tests.support.guests import current_debian
from tests.support.running import behave


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@every_engine
def test_the_interpreter_comes_from_the_sysroot(engine, isa, tmp_path):
    script(tmp_path / "greet", '#!/bin/sh -e\necho "$0 $1"\nfalse\necho unreached\n')
    options = ("--engine", engine, "--sysroot", current_debian(isa), "--json", "result.json")
    result = lab("run", "--clear-env", *options, "./greet", "two words", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (1, b"./greet two words\n", b"")
    assert f'"isa": "{isa}"' in (tmp_path / "result.json").read_text()


def test_a_script_may_interpret_a_script(tmp_path):
    inner = script(tmp_path / "inner", f"#! {behave()}  arguments \n")
    outer = script(tmp_path / "outer", f"#!{inner} one option")
    words = [behave(), "arguments", inner, "one option", outer, "last"]
    assert lab("run", outer, "last").stdout.decode().splitlines() == list(map(str, words))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/no/such\n", "/no/such"),
        ("#!\n", "first line"),
        ("#!/bin/sh\r\n", r"\r"),
        ("#!./bad", "deep"),
    ],
)
def test_a_bad_first_line(text, cause, tmp_path):
    script(tmp_path / "bad", text)
    assert_one_line_error(lab("run", "bad", cwd=tmp_path), 125, "bad", cause)


def test_a_sysroot_without_the_interpreter(tmp_path):
    result = lab("run", "--sysroot", tmp_path, script(tmp_path / "job", "#!/bin/sh\n"))
    assert_one_line_error(result, 125, "/bin/sh", "rewritelab sysroot")


def test_executing_what_cannot_run_gives_the_errno_and_the_remedy(isa, tmp_path):
    shutil.copy(behave(ISAS[ISAS.index(isa) - 1]), tmp_path / "foreign")
    for path, number in (("./foreign", errno.ENOEXEC), ("/usr/bin/no-such", errno.ENOENT)):
        result = lab("run", behave(isa), "execute", path, cwd=tmp_path)
        assert_one_line_error(result, number, path, f"rewritelab sysroot --isa {isa}")
