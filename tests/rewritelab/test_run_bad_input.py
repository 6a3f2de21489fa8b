"""What `run` cannot start gets one line and code 125, whichever engine was asked."""

import os
import shutil
import struct

import pytest

from rewritelab.isa import ISAS, host_isa
from tests.support.commands import assert_one_line_error, lab
from tests.support.engines import each_engine_once
from tests.support.running import behave

FOREIGN = next(isa for isa in ISAS if isa != host_isa())


def patched(offset, layout, value):
    def change(data):
        data = bytearray(data)
        struct.pack_into(layout, data, offset, value)
        return data

    return change


DAMAGE = {
    "empty": lambda data: b"",
    "not an ELF file": lambda data: b"some text\n",
    "truncated ELF file: the header": lambda data: data[:40],
    "truncated ELF file: a segment": lambda data: data[: len(data) // 2],
    "32-bit": patched(4, "B", 1),
    "big-endian": patched(5, "B", 2),
    "object file": patched(16, "H", 1),
    "unknown ISA": patched(18, "H", 21),
    "entry point": patched(24, "Q", 8),
    "program header table": patched(32, "Q", 2**64 - 8),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_program(cause, tmp_path):
    program, report = tmp_path / "program", tmp_path / "report.json"
    program.write_bytes(DAMAGE[cause](behave().read_bytes()))
    program.chmod(0o755)
    assert_one_line_error(lab("run", "--json", report, program), 125, str(program), cause)
    assert not report.exists()


@each_engine_once
def test_what_is_no_file(engine, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("missing", "no such file"), (".", "folder"), ("pipe", "not a regular")):
        assert_one_line_error(lab("run", "--engine", engine, name, cwd=tmp_path), 125, name, cause)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--engine", "qemo"], ["'qemo'", "'qemu'"]),
        (["--tracer"], ["--tracer", "--trace"]),
        (["--env", "NAME"], ["NAME=VALUE"]),
        (["--timeout", "nan"], ["--timeout", "seconds"]),
        (["--timeout", "0"], ["--timeout", "seconds"]),
        (["--max-memory", "lots"], ["--max-memory", "512M"]),
        (["--seed", "-1"], ["--seed"]),
        (["--sysroot", "/no/such"], ["--sysroot", "/no/such"]),
        (["--writable", "/no/such"], ["--writable", "/no/such"]),
        (["--json", "/no/such/report"], ["/no/such", "does not exist"]),
    ],
    ids=lambda words: "=".join(words),
)
def test_a_bad_option(options, words):
    assert_one_line_error(lab("run", *options, behave(), "arguments"), 125, *words)


def test_no_program():
    assert_one_line_error(lab("run"), 125, "PROGRAM")


def test_the_report_would_replace_the_program(tmp_path):
    program = shutil.copy(behave(), tmp_path)
    assert_one_line_error(lab("run", "--json", program, program, "arguments"), 125, "overwrite")
    assert (tmp_path / "behave").read_bytes() == behave().read_bytes()


def test_an_engine_that_cannot_run_it(tmp_path):
    result = lab("run", "--engine", "native", behave(FOREIGN))
    assert_one_line_error(result, 125, FOREIGN.name, "--engine")
    result = lab("run", "--engine", "qemu", behave(), env={"PATH": str(tmp_path)})
    assert_one_line_error(result, 125, "apt-get install qemu-user")
    shutil.copyfile(behave(), tmp_path / "plain")
    assert_one_line_error(lab("run", "--engine", "qemu", tmp_path / "plain"), 125, "chmod +x")


@each_engine_once
def test_a_library_or_a_missing_loader(engine, tmp_path):
    library = behave(link="shared")
    assert_one_line_error(lab("run", "--engine", engine, library), 125, "shared library")
    result = lab("run", "--engine", engine, "--sysroot", tmp_path, behave(link="pie"))
    assert_one_line_error(result, 125, "loader", str(tmp_path), "--sysroot")
