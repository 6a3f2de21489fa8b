"""Debian's dynamic programs do on our engine what they do under qemu-user.

qemu-user cannot follow execve, so work that needs it is compared with the host ISA's programs, run
on the real kernel.
"""

import os
import random
import shutil
import subprocess
from functools import cache

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from tests.support.debian import debian_root
from tests.support.toolchains import GUESTS

WORK = GUESTS / "debian"
PACKAGES = ("coreutils", "dash", "lua5.4", "sqlite3", "gzip", "xz-utils", "python3", "nginx")
LIMITS = Limits(seconds=240)

COMMANDS = {
    "sort": ("sort", "--parallel=2", "-S1M", "-k2n", "words"),
    "sha256sum": ("sha256sum", "words", "-"),
    "ls": ("ls", "-gGR", "--time-style=full-iso", "tree"),
    "tac": ("tac",),
    "a-missing-file": ("wc", "words", "missing"),
    "factor": ("factor", "18446744073709551617", "600851475143"),
    "date": ("date", "-d", "2001-02-03 04:05 + 400 days", "+%c %s"),
    "lua": ("lua5.4", WORK / "work.lua"),
    "sqlite3": ("sqlite3", "-batch", "data.db", f".read {WORK / 'work.sql'}"),
    "gzip": ("gzip", "-9c", "words"),
    "xz-with-threads": ("xz", "-1", "-T3", "--block-size=50000", "-c", "words"),
    "python3": ("python3", "-B", WORK / "work.py"),
}


@cache
def words():
    choose = random.Random(1).randrange
    return "".join(f"w{choose(999)} {choose(10**6)}\n" for _ in range(20000)).encode()


def prepare(folder):
    (folder / "tree/inner").mkdir(parents=True)
    (folder / "words").write_bytes(words())
    (folder / "tree/inner/file").write_text("text\n")
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return folder


def run(engine, isa, name, *arguments, directory, stdin=b""):
    root = debian_root(isa, *PACKAGES)
    guest = Guest(
        root / "usr/bin" / name,
        tuple(map(str, arguments)),
        directory=directory,
        sysroot=root,
        readable=(WORK,),
        limits=LIMITS,
        name=name if name != "python3" else None,  # it finds its library by argv[0]
    )
    return run_guest(find_engine(engine), guest, stdin)


@pytest.mark.parametrize("work", COMMANDS)
@pytest.mark.one_isa
def test_the_same_as_under_qemu(work, isa, tmp_path):
    ours, theirs = (
        run(engine, isa, *COMMANDS[work], directory=prepare(tmp_path / engine), stdin=words())
        for engine in ("unicorn", "qemu")
    )
    assert theirs.status == (work == "a-missing-file"), theirs.stderr
    assert theirs.stdout
    assert (ours.stderr, ours.status, ours.stdout) == (theirs.stderr, theirs.status, theirs.stdout)
    assert not ours.unsupported
    for path, change in ours.files.items():
        twin = tmp_path / "qemu" / os.path.relpath(path, tmp_path / "unicorn")
        assert change.kind != "file" or change.content == twin.read_bytes()


def natively(script, directory):
    """Each of Debian's programs is started through its own loader, as the host's may be older."""
    root = debian_root(host_isa(), *PACKAGES)
    libraries = root / "usr/lib" / host_isa().triple
    (loader,) = libraries.glob("ld-linux*")
    starters = directory.parent / "starters"
    starters.mkdir()
    for program in (root / "usr/bin").iterdir():
        start = f"{loader} --library-path {libraries} --argv0 {program.name} {program}"
        (starters / program.name).write_text(f'#!/bin/sh\nexec {start} "$@"\n')
        (starters / program.name).chmod(0o755)
    return subprocess.run(
        [starters / "dash", script],
        cwd=directory,
        env={**FIXED_ENVIRONMENT, "PATH": str(starters)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=LIMITS.seconds,
        check=False,
    )


def test_a_shell_script_does_what_it_does_natively(isa, tmp_path):
    real = natively(WORK / "work.sh", prepare(tmp_path / "native"))
    assert (real.returncode, real.stderr) == (7, b"")
    ours = run("unicorn", isa, "dash", WORK / "work.sh", directory=prepare(tmp_path / "unicorn"))
    assert (ours.stderr, ours.status, ours.stdout.decode()) == (b"", 7, real.stdout.decode())
    assert {
        path: change.content for path, change in ours.files.items() if change.kind == "file"
    } == {
        str(tmp_path / "unicorn" / name): (tmp_path / "native" / name).read_bytes()
        for name in ("kept", "words.gz")
    }


def test_nginx_serves_a_page_to_another_guest(isa, tmp_path):
    shutil.copy(WORK / "nginx.conf", tmp_path)
    (tmp_path / "index.html").write_bytes(words() * 20)  # more than a socket holds
    seen = run("unicorn", isa, "dash", WORK / "serve.sh", directory=tmp_path)
    assert (seen.stderr, seen.status, seen.limit) == (b"", 0, None)
    head, page = seen.stdout.split(b"\r\n\r\n", 1)
    assert head.startswith(b"HTTP/1.1 200 OK\r\nServer: nginx")
    assert page == words() * 20
    assert b'"GET / HTTP/1.0" 200' in seen.files[str(tmp_path / "access.log")].content
