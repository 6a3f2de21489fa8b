"""The handle on a running guest."""

import os
import signal
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rewritelab
from rewritelab.isa import host_isa
from rewritelab.isa.compiler import cached_program
from tests.support.debian import busybox
from tests.support.engines import each_engine_once, every_engine
from tests.support.manual import ADDER


@pytest.fixture(scope="module")
def adder():
    return cached_program([ADDER], host_isa())


def box(*arguments, **options):
    return rewritelab.process([busybox(host_isa()), *arguments], **options)


@every_engine
def test_a_dialogue(engine, isa):
    with rewritelab.process(cached_program([ADDER], isa), "you", engine=engine) as guest:
        assert guest.recv(1) == b"h"
        assert guest.recvn(4) == b"ello"
        assert guest.recvuntil([b"you", b" "], drop=True) == b","
        assert guest.recvline(keepends=False) == b"you"
        assert guest.sendafter("> ", "4") == b"> "
        assert guest.poll() is None
        guest.sendline(b"0")
        assert guest.sendlineafter(b"> ", b"2") == b"40\n> "
        guest.send(b"x")
        assert guest.recvall() == b"42\n> "
        for call in (guest.recv, guest.recvline, lambda: guest.send(b"1")):
            with pytest.raises(EOFError):
                call()
    assert (guest.poll(), guest.result.stderr) == (1, b"not a number\n")
    assert guest.result.stdout == b"hello, you\n> 40\n> 42\n> "


@each_engine_once
def test_a_timeout_loses_nothing_and_closing_kills(adder, engine):
    descriptors = len(os.listdir("/proc/self/fd"))
    with rewritelab.process(adder, engine=engine) as guest:
        guest.recvuntil(b"wor")
        assert guest.recvn(100, timeout=0.02) == guest.recvuntil(b"never", timeout=0) == b""
        assert guest.recvn(5) == b"ld\n> "
        assert (guest.recv(timeout=0.02), guest.wait(0.02)) == (b"", None)
        with pytest.raises(rewritelab.BadInput, match="still runs"):
            _ = guest.result
    assert (guest.poll(), guest.result.signal) == (-signal.SIGKILL, signal.SIGKILL)
    assert len(os.listdir("/proc/self/fd")) == descriptors


@each_engine_once
def test_the_time_limit_ends_a_guest_that_waits(adder, engine):
    with rewritelab.process(adder, engine=engine, timeout=0.1) as guest:
        with pytest.raises(EOFError, match="time limit of 0.1 s"):
            guest.recvuntil(b"never")
        assert guest.result.exit_code == 124


def test_what_came_before_the_end_can_still_be_read(adder):
    with rewritelab.process(adder, merge_stderr=True) as guest:
        guest.send("x")
        assert guest.wait() == 1
        with pytest.raises(EOFError):
            guest.recvn(1000)
        assert guest.clean() == b"hello, world\n> not a number\n"


@pytest.mark.parametrize("terminal", [True, False])
def test_stdout_is_a_terminal_unless_told_otherwise(terminal):
    with box("sh", "-c", "test -t 1", terminal=terminal) as guest:
        assert guest.wait() == (0 if terminal else 1)


def test_every_byte_passes_and_neither_side_blocks_the_other():
    data = bytes(range(256)) * 1200
    with box("cat") as guest:
        guest.send(data + b"\nlast")
        guest.sendline("\xff")
        guest.send("\u20ac")
        guest.shutdown()
        assert guest.recvuntil(b"\nlast") == data + b"\nlast"
        assert [guest.recvline(), guest.recvline()] == [b"\xff\n", "\u20ac".encode()]


@settings(max_examples=25)
@given(st.lists(st.text("ab", min_size=1, max_size=4), max_size=6), st.text("ab", max_size=4))
def test_a_delimiter_is_found_however_it_arrives(pieces, delimiter):
    whole = "".join(pieces) + delimiter
    with box("cat", engine="native") as guest:
        for piece in (*pieces, delimiter):
            guest.send(piece)
        assert guest.recvuntil(delimiter, drop=True).decode() == whole[: whole.find(delimiter)]


def test_a_native_guest_leaves_our_other_children_their_aslr(adder):
    def personality():
        return subprocess.check_output(["cat", "/proc/self/personality"])

    before = personality()
    with rewritelab.process(adder, engine="native"):
        assert personality() == before
