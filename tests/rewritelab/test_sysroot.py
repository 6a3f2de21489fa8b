"""`rewritelab sysroot`, against Debian's real archive."""

import os

import pytest

from rewritelab.isa import ISAS, host_isa
from tests.support.commands import assert_one_line_error, lab

FOREIGN = next(isa for isa in reversed(ISAS) if isa != host_isa())


def test_its_programs_run_and_what_was_there_is_kept(tmp_path):
    root = tmp_path / "two words"
    kept = root / "usr/share/doc/dash/copyright"
    kept.parent.mkdir(parents=True)
    kept.write_text("mine")
    result = lab("sysroot", "--isa", FOREIGN.aliases[0], root, "dash")
    assert (result.returncode, result.stderr) == (0, b"")
    assert kept.read_text() == "mine" and not list(root.glob(".*"))
    assert not [
        path for path in root.rglob("*") if path.is_symlink() and path.readlink().is_absolute()
    ]
    for engine in ("unicorn", "qemu"):
        shell = ("--engine", engine, "--sysroot", root, root / "bin/sh")
        assert lab("run", *shell, "-c", "echo $((6 * 7))").stdout == b"42\n"
    other = lab("sysroot", "--isa", host_isa().name, root, "dash")
    assert_one_line_error(other, 2, f"sysroot for {FOREIGN}")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--isa", "riscv", "new", "dash"], "riscv64"),
        (["--isa", "riscv64", "new"], "PACKAGE"),
        (["--isa", "riscv64", "new", "dash;true"], "not the name"),
        (["--isa", "riscv64", "no/new", "dash"], "does not exist"),
        (["--isa", "riscv64", os.devnull, "dash"], "not a folder"),
        (["--isa", "riscv64", "new", "dash", "no-such-package"], "no package no-such-package"),
    ],
)
def test_bad_input_leaves_nothing(words, cause, tmp_path):
    assert_one_line_error(lab("sysroot", *words, cwd=tmp_path), 2, cause)
    assert not list(tmp_path.iterdir())


def test_a_mirror_without_the_release(tmp_path):
    environment = os.environ | {"DEBIAN_MIRROR": tmp_path.as_uri()}
    result = lab("sysroot", "--isa", "riscv64", tmp_path / "new", "dash", env=environment)
    assert_one_line_error(result, 3, "cannot read trixie")
    assert not list(tmp_path.iterdir())
