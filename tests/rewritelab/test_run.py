"""`run` stands in for the program: arguments, environment, streams, files and exit codes."""

import json
import os
import shlex
import shutil
import signal

from tests.support.commands import lab
from tests.support.engines import each_engine_once, every_engine
from tests.support.running import behave, running


def run(engine, *arguments, options=(), isa=None, **keywords):
    return lab("run", "--engine", engine, *options, behave(isa), *arguments, **keywords)


@every_engine
def test_the_exit_code_is_the_status_or_the_signal(engine, isa, tmp_path):
    result = run(engine, "exit", "77", isa=isa)
    assert (result.returncode, result.stdout, result.stderr) == (77, b"", b"")
    result = run(engine, "crash", "8", isa=isa, cwd=tmp_path)
    assert result.returncode == 128 + signal.SIGSEGV
    assert b"killed by SIGSEGV" in result.stderr


@each_engine_once
def test_all_after_the_program_belongs_to_the_guest(engine):
    words = [b"arguments", b"--help", b"--", b"", b"two words", b"\xff", b"--engine"]
    result = lab("run", "--engine", engine, "./behave", *words, cwd=behave().parent)
    assert result.stdout.split(b"\n") == [b"./behave", *words, b""]


@each_engine_once
def test_the_environment_is_inherited_to_the_letter(engine):
    ours = {b"PATH": os.environb[b"PATH"], b"ODD": b"a=b,c \xff", b"OLD": b"1", b"EMPTY": b""}
    options = ["--env", "OLD=2", "--env", "LD_PRELOAD=/no/such.so"]
    result = run(engine, "environment", options=options, env=ours)
    expected = ours | {b"OLD": b"2", b"LD_PRELOAD": b"/no/such.so"}
    assert dict(line.split(b"=", 1) for line in result.stdout.splitlines()) == expected
    assert result.stderr == b""
    assert run(engine, "environment", options=["--clear-env", "--env", "A=1"]).stdout == b"A=1\n"


@each_engine_once
def test_streams_flow_while_the_guest_runs(engine):
    with running("--engine", engine, behave(), "copy") as process:
        for line in (b"first\n", b"second\n"):
            process.stdin.write(line)
            assert process.stdout.readline() == line
        data = bytes(range(256)) * 4000
        assert process.communicate(data) == (data, b"")
    assert run(engine, "complain", stdin=b"sorry").stderr == b"sorry"


@each_engine_once
def test_a_terminal_stays_a_terminal(engine):
    master, terminal = os.openpty()
    with running("--engine", engine, behave(), "terminals", stdin=terminal, stderr=terminal) as one:
        assert one.stdout.read() == b"101\n"
    os.close(master)
    os.close(terminal)


@each_engine_once
def test_other_descriptors_are_inherited(engine, tmp_path):
    (tmp_path / "third").write_text("by descriptor")
    with open(tmp_path / "third") as file:
        result = run(engine, "copy", str(file.fileno()), pass_fds=[file.fileno()])
    assert result.stdout == b"by descriptor"


@each_engine_once
def test_a_closed_stdin_is_not_filled_by_the_lab(engine):
    result = run(engine, "copy", preexec_fn=lambda: os.close(0))
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@each_engine_once
def test_a_closed_pipe_ends_the_guest_quietly(engine):
    with running("--engine", engine, behave(), "flood") as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (128 + signal.SIGPIPE, b"")


@every_engine
def test_json_on_stdout_is_alone_there(engine, isa):
    result = run(engine, "copy", isa=isa, options=["--json", "-", "--seed", "5"], stdin=b"words")
    document = json.loads(result.stdout)
    assert result.stderr == b"words"
    assert (document["format"], document["command"], document["seed"]) == (1, "run", 5)
    expected = {"program": str(behave(isa)), "isa": isa.name, "engine": engine}
    expected |= {"status": 0, "signal": None, "files": []}
    assert document["results"][0].items() >= expected.items()


def test_json_in_a_file_names_the_signal_and_the_unsupported_calls(tmp_path):
    report = tmp_path / "report.json"
    assert run("unicorn", "raise", "15", options=["--json", report]).returncode == 143
    (result,) = json.loads(report.read_text())["results"]
    assert (result["status"], result["signal"]) == (None, 15)
    said = run("unicorn", "unknown-call", options=["--json", report]).stderr
    assert any(
        "1000" in name for name in json.loads(report.read_text())["results"][0]["unsupported"]
    )
    assert b"1000" in said


@every_engine
def test_trace_prints_decoded_calls(engine, isa):
    result = run(engine, "read", "no-such-file", isa=isa, options=["--trace"])
    (line,) = (line for line in result.stderr.splitlines() if line.count(b"openat("))
    assert b'"no-such-file"' in line and b"O_RDONLY" in line
    assert b"exit_group(1)" in result.stderr and result.stdout == b""


def advised_flags(result):
    return shlex.split(result.stderr.decode().rpartition(" with ")[2])


def test_a_discarded_write_is_named_with_the_flag_that_keeps_it(tmp_path):
    folder = tmp_path / "two words"
    folder.mkdir()
    options = ["--json", "-"]
    result = run("unicorn", "write", "out", options=options, stdin=b"text", cwd=folder)
    assert result.returncode == 0 and not (folder / "out").exists()
    assert json.loads(result.stdout)["results"][0]["files"] == [str(folder / "out")]
    assert advised_flags(result) == ["--writable", str(folder)]
    result = run(
        "unicorn", "write", "out", options=advised_flags(result), stdin=b"text", cwd=folder
    )
    assert ((folder / "out").read_text(), result.stderr) == ("text", b"")


def test_a_denied_path_is_named_with_the_flag_that_allows_it(tmp_path):
    for name in ("work", "private"):
        (tmp_path / name).mkdir()
    secret = tmp_path / "private/\x1b[31m"
    secret.write_text("secret")
    result = run("unicorn", "read", secret, cwd=tmp_path / "work")
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"\x1b" not in result.stderr
    assert advised_flags(result) == ["--readable", str(secret.parent)]
    result = run("unicorn", "read", secret, options=advised_flags(result), cwd=tmp_path / "work")
    assert (result.stdout, result.stderr) == (b"secret", b"")


def test_our_engine_needs_no_execute_permission(tmp_path):
    shutil.copyfile(behave(), tmp_path / "plain")
    assert lab("run", tmp_path / "plain", "exit", "3").returncode == 3


def test_a_plain_start_imports_nothing_heavy():
    said = lab("run", behave(), "exit", "0", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "rewritelab.emu.foreground" in imported
    assert not imported & {"capstone", "click", "rich", "rewritelab.rewriters", "subprocess"}
