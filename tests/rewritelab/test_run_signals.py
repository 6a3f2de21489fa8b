"""Signals sent to `run` reach the guest, once, and no way of ending leaves a process behind."""

import fcntl
import os
import signal
import termios

import pytest

from tests.support.commands import lab
from tests.support.engines import each_engine_once
from tests.support.running import behave, eventually, processes_in, running


@each_engine_once
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_handler_gets_the_signal_while_it_waits(engine, number):
    with running("--engine", engine, behave(), "catch", int(number)) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.stdout.readline() == b"caught\n"
        assert process.communicate(b"still here") == (b"still here", b"")
        assert process.returncode == 0


@each_engine_once
def test_a_handler_gets_the_signal_while_it_computes(engine):
    with running("--engine", engine, behave(), "catch-spinning", int(signal.SIGHUP)) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == signal.SIGHUP


@pytest.fixture
def terminal():
    """The master side, and options that make the other side a controlling terminal."""
    master, other = os.openpty()
    yield master, {"stdin": other, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    os.close(master)
    os.close(other)


@each_engine_once
def test_ctrl_c_arrives_once(engine, terminal):
    master, options = terminal
    with running("--engine", engine, behave(), "catch", int(signal.SIGINT), **options) as process:
        assert process.stdout.readline() == b"ready\n"
        os.write(master, b"\x03")
        assert process.stdout.readline() == b"caught\n"
        os.write(master, b"typed\n\x04")
        assert process.communicate() == (b"typed\n", b"")


@each_engine_once
def test_ctrl_c_leaves_no_process(engine, terminal, tmp_path):
    master, options = terminal
    arguments = ("--engine", engine, behave(), "daemon-and-spin")
    with running(*arguments, cwd=tmp_path, **options) as process:
        assert process.stdout.readline() == b"ready\n"
        assert len(processes_in(tmp_path)) > 1
        os.write(master, b"\x03")
        assert (process.wait(30), process.stderr.read()) == (128 + signal.SIGINT, b"")
    assert processes_in(tmp_path) == []


@each_engine_once
def test_a_daemon_ends_with_the_run(engine, tmp_path):
    assert lab("run", "--engine", engine, behave(), "daemon", cwd=tmp_path).returncode == 0
    assert processes_in(tmp_path) == []


@each_engine_once
def test_killing_the_lab_kills_the_guest(engine, tmp_path):
    with running("--engine", engine, behave(), "spin", cwd=tmp_path) as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
    assert eventually(lambda: processes_in(tmp_path) == [])


@each_engine_once
def test_an_ignored_signal_stays_ignored(engine):
    def as_nohup_does():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    arguments = ("run", "--engine", engine, behave(), "raise", int(signal.SIGHUP))
    assert lab(*arguments, preexec_fn=as_nohup_does).returncode == 0
