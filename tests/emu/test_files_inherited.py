"""Descriptors that the guest inherits from the host: pipes, files and terminals."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
import time

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.session import Session
from rewritelab.isa import host_isa
from tests.support.commands import REWRITELAB
from tests.support.debian import busybox
from tests.support.shell import shell, shell_guest


def command(script):
    return [REWRITELAB, "run", "--clear-env", busybox(host_isa()), "sh", "-c", script]


@pytest.mark.parametrize("piece", [7, 3000, 70000])
def test_the_pieces_in_which_input_comes_do_not_show(piece, tmp_path):
    data = bytes(range(250)) * (piece // 20 + 1)
    script = "dd bs=50000 2>&1 >copy | head -2; date +%s%N; cksum copy"
    with Session(find_engine("unicorn"), shell_guest(script, tmp_path)) as session:
        for start in range(0, len(data), piece):
            session.send(data[start : start + piece])
            time.sleep(0.002)
        seen = session.finish()
    assert seen.stdout.startswith(f"{len(data) // 50000}+1 records in".encode())
    assert seen.stdout == shell(script, tmp_path, stdin=data).stdout


@pytest.mark.parametrize(
    ("script", "turns"),
    [
        ("exec awk '{ print $0 $0; fflush() }'", 400),
        ("cat | while read word; do echo $word$word; done", 1000),
    ],
)
def test_a_dialogue(script, turns, tmp_path):
    guest = shell_guest(script, tmp_path)
    with Session(find_engine("unicorn"), guest) as session:
        for number in range(turns):  # a pause at each would pass the time limit
            session.send(b"%d\n" % number)
            assert session.recvuntil(b"\n") == b"%d%d\n" % (number, number)
        assert session.finish().status == 0


def test_silent_input_stops_nobody_else(tmp_path):
    guest = shell_guest("(sleep 0.1; echo awake) & read line; echo $line", tmp_path)
    with Session(find_engine("unicorn"), guest) as session:
        assert session.recvuntil(b"\n") == b"awake\n"
        session.send(b"late\n")
        assert session.finish().stdout == b"awake\nlate\n"


def test_closing_stdout_is_seen_at_once(tmp_path):
    with Session(find_engine("unicorn"), shell_guest("exec >&-; read line", tmp_path)) as session:
        with pytest.raises(EOFError):
            session.recv(1)
        session.send(b"\n")
        assert session.finish().status == 0


def test_unread_input_is_left_for_the_next_program():
    reader, writer = os.pipe()
    os.write(writer, b"first\nsecond\n")
    os.close(writer)
    assert subprocess.check_output(command("read x; echo $x"), stdin=reader) == b"first\n"
    assert os.read(reader, 99) == b"second\n"
    os.close(reader)


def test_a_reader_that_leaves_causes_sigpipe():
    with subprocess.Popen(command("exec yes"), stdout=subprocess.PIPE) as process:
        assert process.stdout.read(2) == b"y\n"
        process.stdout.close()
        assert process.wait(60) in (128 + signal.SIGPIPE, -signal.SIGPIPE)


def test_redirected_files_share_their_position(tmp_path):
    (tmp_path / "in").write_text("skip\none\ntwo\n")
    (tmp_path / "out").write_text("before\n")
    script = (
        "read x; echo $x; test -f /dev/stdin && stat -Lc %s /dev/stdin; echo end >> /dev/stdout"
    )
    with open(tmp_path / "in", "rb", 0) as source, open(tmp_path / "out", "ab") as sink:
        source.seek(5)
        subprocess.run(command(script), stdin=source, stdout=sink, check=True, timeout=60)
        assert source.read() == b"two\n"
    assert (tmp_path / "out").read_text() == "before\none\n13\nend\n"


def test_a_terminal_stays_a_terminal():
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    os.write(ours, b"typed\n")
    script = "test -t 0 && ! test -t 1 && tty; stty size; read x < /dev/tty; echo $x; stty -echo"
    output = subprocess.check_output(command(script), stdin=theirs, timeout=60)
    assert output == b"/dev/pts/0\n31 97\ntyped\n"
    assert not termios.tcgetattr(theirs)[3] & termios.ECHO
    os.close(ours)
    os.close(theirs)


def test_small_reads_see_what_the_host_changed_before_it_spoke(tmp_path):
    (tmp_path / "data").write_text("one\nold\n")
    script = "exec 3<data; read a <&3; echo $a; read go; read b <&3; echo $b"
    with Session(find_engine("unicorn"), shell_guest(script, tmp_path)) as session:
        assert session.recvuntil(b"\n") == b"one\n"
        (tmp_path / "data").write_text("one\nnew\n")
        session.send(b"go\n")
        assert session.finish().stdout == b"one\nnew\n"
