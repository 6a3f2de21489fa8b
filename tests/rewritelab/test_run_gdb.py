"""`run --gdb`, with the real gdb-multiarch at the other end."""

import re
import shlex
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewritelab.rewriters import rewrite
from tests.support.commands import REWRITELAB, assert_one_line_error, lab, stock_qemu
from tests.support.toolchains import compile_guest


def steered(isa, link="static"):
    return compile_guest("debugging/steered.c", isa, link=link, flags=("-O0", "-g"))


@contextmanager
def served(program, *arguments):
    """The lab's process, and the command that it tells its user to run."""
    words = [REWRITELAB, "run", "--gdb", "0", "--timeout", "100", program, *arguments]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            invitation = process.stderr.readline().decode()
            assert invitation.startswith("rewritelab: waiting for: "), invitation
            yield process, shlex.split(invitation.partition("for: ")[2])
        finally:
            process.kill()


def debug(program, commands, *arguments):
    """What gdb said, what the program said, and the lab's exit code."""
    with served(program, *arguments) as (process, gdb):
        script = [word for command in commands for word in ("-ex", command)]
        session = subprocess.run(
            [*gdb, "-nx", "-batch", *script],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=100,
            check=False,
        )
        return session.stdout, process.communicate(timeout=20)[0].decode(), process.returncode


def values(transcript):
    return re.findall(r"\$\d+ = (.*)", transcript)


@contextmanager
def called(program, *arguments):
    with served(program, *arguments) as (process, gdb):
        host, port = gdb[-2].split()[-1].split(":")
        assert host == "127.0.0.1"
        with socket.create_connection((host, int(port)), timeout=20) as connection:
            yield process, connection


def send(connection, body):
    connection.sendall(b"$%s#%02x" % (body, sum(body) % 256))


def reply(connection):
    data = b""
    while not (packet := re.search(rb"\$(.*)#..$", data, re.DOTALL)):
        data += (byte := connection.recv(1))
        assert byte
    return packet[1]


def ask(connection, body):
    send(connection, body)
    return reply(connection)


@pytest.mark.parametrize("link", ["static", "pie"])
def test_breakpoints_registers_memory_and_stepping(isa, link):
    first = isa.argument_registers[0]
    commands = [
        "break *add",
        "continue",
        f"print ${first}",
        f"set ${first} = 30",
        "stepi",
        "backtrace",
        "finish",
        "print greeting",
        "set var greeting[0] = 'J'",
        "print halve(9)",
        "break halve",
        "continue",
        "finish",
        "info all-registers",
        "continue",
    ]
    said, output, code = debug(steered(isa, link), commands)
    assert values(said) == ["20", "52", '"hello, gdb"', "4.5", "2.5"], said
    assert re.search(r"#1 .* in main \(argc=1", said)
    assert "exited with code 07" in said
    assert (output.split()[:4], code) == (["Jello,", "gdb", "52", "2.5"], 7)


def test_each_single_step_lands_where_qemus_does(isa):
    """Stopping inside a block must lose neither an instruction nor a flag."""
    program = compile_guest("debugging/steered.c", isa, flags=("-O2",))
    commands = ["break *churn", "continue", "display/i $pc", *["stepi"] * 150, "continue"]
    said, output, _ = debug(program, commands)
    steps = [int(pc, 16) for pc in re.findall(r"=> (0x[0-9a-f]+)", said)]
    traced = stock_qemu(isa, "-singlestep", "-d", "exec,nochain", program, env={})
    if traced.returncode == 1:  # the option's name since QEMU 8.1
        traced = stock_qemu(isa, "-one-insn-per-tb", "-d", "exec,nochain", program, env={})
    theirs = [int(pc, 16) for pc in re.findall(rb"\[\w+/(\w+)/", traced.stderr)]
    start = theirs.index(steps[0])
    assert len(steps) >= 150
    assert steps[:100] == theirs[start : start + 100]
    assert output == traced.stdout.decode()


def test_a_watchpoint_stops_at_the_change(isa):
    said, _, code = debug(steered(isa), ["watch total", "continue", "backtrace", "detach"])
    assert "Old value = 0\nNew value = 42" in said
    assert re.search(r"#0 .*main", said)
    assert code == 7


@pytest.mark.parametrize(("mode", "number"), [("crash", signal.SIGSEGV), ("abort", signal.SIGABRT)])
def test_a_death_can_be_looked_at_first(isa, mode, number):
    said, _, code = debug(steered(isa), ["continue", "backtrace", "continue"], mode)
    assert f"received signal {number.name}" in said
    assert "main (argc=2" in said
    assert f"terminated with signal {number.name}" in said
    assert code == 128 + number


def test_each_thread_stops_at_a_breakpoint(isa):
    commands = ["break add", *["continue", "print left", "info threads"] * 3, "continue"]
    said, output, code = debug(steered(isa), commands, "threads")
    assert sorted(values(said)) == ["1", "2", "20"], said
    assert (output.split()[2], code) == ("245", 7)


@pytest.mark.one_isa
def test_breakpoints_outlive_an_exec(isa):
    said, _, code = debug(steered(isa), ["set sysroot /", "break add", *["continue"] * 2], "exec")
    assert "is executing new program" in said
    assert "add (left=20, right=22)" in said
    assert code == 7


@pytest.mark.one_isa
def test_a_defended_program_stops_in_its_moved_function(isa, tmp_path):
    rewrite(steered(isa), "shadow-stack", tmp_path / "safer")
    said, _, code = debug(tmp_path / "safer", ["break add", "continue", "backtrace", "detach"])
    assert re.search(r"#1 .* main", said), said
    assert code == 7


@pytest.mark.one_isa
def test_an_interruption_stops_a_loop_and_leaving_ends_it(isa):
    with called(steered(isa), "spin") as (process, connection):
        send(connection, b"c")
        connection.sendall(b"\x03")
        assert reply(connection).startswith(b"T02")
        connection.close()
        assert process.wait(20) == 128 + signal.SIGKILL


@pytest.mark.one_isa
def test_a_signal_ends_the_wait_for_gdb(isa):
    with served(steered(isa)) as (process, _):
        process.terminate()
        assert process.wait(20) in (128 + signal.SIGTERM, -signal.SIGTERM)


@pytest.mark.one_isa
def test_no_packet_harms_the_emulator(isa):
    starts = ["m", "p", "Z0,", "z2,", "Z2,", "Hg", "T", "qXfer:auxv:read::", "q", "M0,", "vC"]
    with called(steered(isa)) as (process, connection):

        @settings(max_examples=150)
        @given(st.sampled_from(starts), st.text("0123456789abcdef,:;=-x", max_size=40))
        def answers(start, rest):
            assert isinstance(ask(connection, (start + rest).encode()), bytes)

        answers()
        assert ask(connection, b"m0,ffffffffffffffff") == b"E01"
        connection.sendall(b"$?#00")
        assert connection.recv(1) == b"-"
        assert ask(connection, b"D") == b"OK"
        assert process.wait(20) == 7


@pytest.mark.one_isa
def test_it_refuses_a_taken_port_and_another_engine(isa):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = lab("run", "--gdb", taken.getsockname()[1], steered(isa))
    assert_one_line_error(result, 125, "in use", "another port")
    result = lab("run", "--gdb", "0", "--engine", "qemu", steered(isa))
    assert_one_line_error(result, 125, "unicorn")
