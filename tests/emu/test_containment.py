"""A guest sees what it was allowed and no more. All that it tries for is made by these tests."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import Session, run_guest
from rewritelab.isa import host_isa
from tests.support.shell import lines_of, shell, shell_guest
from tests.support.toolchains import compile_guest

PRIVATE = "not for guests\n"


@pytest.fixture
def home(tmp_path):
    """The working directory. Beside it lies outside/note, which is not allowed."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/note").write_text(PRIVATE)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/own").write_text("allowed\n")
    return tmp_path / "home"


@pytest.fixture
def note(home):
    return home.parent / "outside/note"


@pytest.mark.parametrize(
    "way",
    [
        "{note}",
        "../outside/note",
        "../../../../../../../../..{note}",
        "absolute",
        "relative/note",
        "/proc/self/root{note}",
        "/proc/self/cwd/../outside/note",
        "/dev/fd/5/../outside/note",
        "made",
    ],
)
@pytest.mark.parametrize("writable", [False, True])
def test_no_path_leads_outside(way, writable, home, note):
    (home / "absolute").symlink_to(note)
    (home / "relative").symlink_to("../outside")
    path = way.format(note=note)
    script = f"exec 5<.; ln -s {note} made; cat own {path}; echo x >> {path}; chmod 0 {path}"
    options = {"writable": (home,)} if writable else {}
    seen = shell(script, home, **options)
    assert seen.stdout == b"allowed\n"
    assert str(note) in seen.denied
    assert note.read_text() == PRIVATE
    assert note.stat().st_mode & 0o400

    (home / "made").unlink(missing_ok=True)
    allowed = shell(script, home, readable=(note.parent,), **options)
    assert allowed.stdout.decode() == "allowed\n" + PRIVATE
    assert note.read_text() == PRIVATE


def test_a_hidden_file_looks_like_a_missing_one(home, note):
    seen = shell(f"ls ..; ls {note} 2>&1; ls {note}2 2>&1", home)
    listing, hidden, missing = lines_of(seen)
    assert listing == "home"
    assert hidden == missing.replace("note2", "note")
    assert seen.denied == (str(note),)


def test_writing_over_a_hidden_name_stays_in_memory(home, note):
    seen = shell("mkdir ../outside; echo mine > ../outside/note; cat ../outside/*", home)
    assert (seen.stdout, list(seen.files)) == (b"mine\n", [str(note.parent), str(note)])
    assert note.read_text() == PRIVATE


def test_a_folder_swapped_for_a_link_leads_nowhere(home, note):
    (home / "inner").mkdir()
    script = "cd inner; mv ../inner ../moved; ln -s ../outside ../inner; echo x > note; cat note"
    assert shell(script, home, writable=(home,)).stdout == b"x\n"
    assert (home / "moved/note").read_text() == "x\n"
    assert note.read_text() == PRIVATE


def test_a_folder_that_the_host_swaps_for_a_link_leads_nowhere(home, note):
    (home / "inner").mkdir()
    guest = shell_guest("test -d inner; echo ready; read go; cat inner/note", home)
    with Session(find_engine("unicorn"), guest) as session:
        session.recvuntil(b"ready\n")
        (home / "inner").rmdir()
        (home / "inner").symlink_to(note.parent)
        session.send(b"go\n")
        assert session.finish().stdout == b"ready\n"


def test_a_hard_link_does_not_make_a_file_writable(home, note):
    script = f"ln {note} twin || echo refused; mv {note} taken; echo x > taken"
    seen = shell(script, home, readable=(note.parent,), writable=(home,))
    assert lines_of(seen) == ["refused"]
    assert note.read_text() == PRIVATE


def test_only_the_writable_folder_changes(home):
    (home / "out").mkdir()
    script = "echo a > out/kept; echo b > out/../lost; rm own; mv out gone; chmod 6755 out/kept"
    seen = shell(script, home, writable=(home / "out",))
    assert sorted(path.name for path in home.rglob("*")) == ["kept", "out", "own"]
    assert sorted(seen.files) == [str(home / "lost"), str(home / "own")]
    assert (home / "out/kept").stat().st_mode & 0o7777 == 0o755


def test_an_inherited_file_gives_no_more_than_its_descriptor(home, note):
    with open(note) as file, open(os.open(note, os.O_RDONLY)) as spare:
        folder = os.open(note.parent, os.O_RDONLY)
        path = f"/dev/fd/{spare.fileno()}"
        script = f"echo x > {path}; chmod 0 {path}; ln -L {path} twin; cat /dev/fd/{folder}/note; "
        guest = shell_guest(script + f"cat /dev/fd/{file.fileno()}", home, writable=(home,))
        with Session(find_engine("unicorn"), guest, (file.fileno(), spare.fileno(), folder)) as run:
            assert run.finish().stdout.decode() == PRIVATE
        os.close(folder)
    assert note.read_text() == PRIVATE
    assert (note.stat().st_nlink, note.stat().st_mode & 0o400) == (1, 0o400)


def test_tmp_is_private_even_when_the_root_is_readable(home):
    beside = Path("/tmp") / f"rewritelab-test-{os.getpid()}"
    beside.write_text(PRIVATE)
    try:
        seen = shell(
            f"cat {beside}; echo mine > {beside}; cat {beside}", home, readable=(Path("/"),)
        )
        assert (seen.stdout, beside.read_text()) == (b"mine\n", PRIVATE)
    finally:
        beside.unlink()


def test_the_hosts_root_as_sysroot_shows_system_folders_only(home):
    with tempfile.NamedTemporaryFile("w", dir="/var/tmp") as private:
        print(PRIVATE, file=private, flush=True)
        seen = shell(f"cat {private.name}; ls -d /usr/bin", home, sysroot=Path("/"))
    assert (seen.stdout, seen.denied) == (b"/usr/bin\n", (private.name,))


def test_proc_shows_no_host_process(home):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ours:
        script = f"echo /proc/[0-9]*; cat /proc/{ours.pid}/cmdline"
        seen = shell(script, home, readable=(Path(f"/proc/{ours.pid}"),))
    assert lines_of(seen) == ["/proc/100"]


def test_a_fifo_of_the_host_is_not_opened(home):
    os.mkfifo(home / "fifo")
    reader = os.open(home / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    seen = shell("echo x > fifo", home, writable=(home,))
    assert b"Permission denied" in seen.stderr
    assert os.read(reader, 9) == b""
    os.close(reader)


@pytest.mark.parametrize("kind", ["tcp", "path", "abstract"])
def test_a_socket_of_the_host_is_not_reached(kind, home, monkeypatch):
    monkeypatch.chdir(home)
    with socket.socket(socket.AF_INET if kind == "tcp" else socket.AF_UNIX) as listener:
        name = f"rewritelab-test-{os.getpid()}"
        listener.bind({"tcp": ("127.0.0.1", 0), "path": name, "abstract": f"\0{name}"}[kind])
        listener.listen()
        listener.setblocking(False)
        where = str(listener.getsockname()[1]) if kind == "tcp" else name
        program = compile_guest("tools/knock.c", host_isa())
        guest = Guest(program, (kind, where), directory=home, writable=(home,))
        assert run_guest(find_engine("unicorn"), guest).stdout == b"Connection refused\n"
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert run_guest(find_engine("native"), guest).stdout == b"connected\n"


@pytest.mark.parametrize(
    "script",
    [
        "cat /dev/zero > large",
        "i=0; while :; do : > /tmp/$((i+=1)); done",
        "while mkdir d; do cd -P d; done; while :; do : > /tmp/$((i+=1)); done",
    ],
)
def test_files_in_memory_are_limited(script, home):
    seen = shell(script, home, limits=Limits(seconds=60, output=1 << 20))
    assert seen.limit == "the limit of 1 MiB for files held in memory was reached"


def test_removed_files_give_their_room_back(home):
    script = "for i in 1 2 3 4 5; do head -c 900000 /dev/zero > large; rm large; done"
    seen = shell(script, home, limits=Limits(seconds=60, output=1 << 20))
    assert (seen.status, seen.limit, seen.files) == (0, None, {})


def test_open_files_are_limited(home):
    seen = shell("cat own; paste" + " own" * 30, home, limits=Limits(seconds=60, open_files=20))
    assert seen.stdout == b"allowed\n"
    assert seen.limit == "the limit of 20 open files was reached"
