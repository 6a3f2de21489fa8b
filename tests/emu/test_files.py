"""The overlay, writable folders and the sysroot, and the report of what changed."""

import os
import stat

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FileChange, Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from rewritelab.isa.errors import BadInput
from tests.support.shell import lines_of, shell
from tests.support.toolchains import compile_guest

REMOVED = FileChange("removed", 0, b"")


def fill(folder):
    (folder / "a/b").mkdir(parents=True)
    (folder / "a/b/c").write_bytes(bytes(range(256)) * 50)
    (folder / "a/d").write_text("inner\n")
    (folder / "b").write_text("outer\n" * 2000)
    (folder / "c").symlink_to("a/b")
    return folder


def snapshot(folder):
    def describe(path):
        mode = stat.S_IMODE(path.lstat().st_mode)
        if path.is_symlink():
            return FileChange("symlink", mode, os.fsencode(os.readlink(path)))
        if path.is_dir():
            return FileChange("directory", mode, b"")
        return FileChange("file", mode, path.read_bytes())

    paths = [folder / top / name for top, below, files in os.walk(folder) for name in below + files]
    return {str(path.relative_to(folder)): describe(path) for path in paths}


def changes(seen, folder):
    return {os.path.relpath(path, folder): change for path, change in seen.files.items()}


@pytest.mark.parametrize(
    "seed", [*range(25), *(pytest.param(n, marks=pytest.mark.full) for n in range(25, 500))]
)
def test_random_calls_do_what_they_do_on_the_real_kernel(seed, tmp_path):
    program = compile_guest("tools/random_file_calls.c", host_isa())

    def run(engine, name, **options):
        guest = Guest(program, (str(seed), "1500"), directory=fill(tmp_path / name), **options)
        return run_guest(find_engine(engine), guest)

    before = snapshot(fill(tmp_path / "before"))
    real = run("native", "real")
    after = snapshot(tmp_path / "real")
    assert real.status == 0
    assert after != before

    overlaid = run("unicorn", "overlaid")
    assert lines_of(overlaid) == lines_of(real)
    assert snapshot(tmp_path / "overlaid") == before
    assert changes(overlaid, tmp_path / "overlaid") == {
        path: after.get(path, REMOVED)
        for path in before | after
        if before.get(path) != after.get(path)
    }

    written = run("unicorn", "written", writable=(tmp_path / "written",))
    assert lines_of(written) == lines_of(real)
    assert (snapshot(tmp_path / "written"), written.files) == (after, {})


@pytest.mark.parametrize("source", ["files.c", "links.c", "pipes.c", "proc.c", "sockets.c"])
def test_guests_pass_in_a_writable_folder(source, tmp_path):
    program = compile_guest(source, host_isa(), flags=("-O2", "-funwind-tables"))
    guest = Guest(program, directory=tmp_path, writable=(tmp_path,), limits=Limits(seconds=60))
    seen = run_guest(find_engine("unicorn"), guest)
    assert (seen.stdout, seen.stderr) == (b"ok\n", b"")
    assert any(tmp_path.iterdir())


def test_what_ends_as_it_began_is_no_change(tmp_path):
    script = "cp b /tmp/b; echo x > b; cat /tmp/b > b; rm /tmp/b; mv a e; mv e a; touch a/d"
    seen = shell(script, fill(tmp_path))
    assert (seen.status, seen.files) == (0, {})


def test_a_huge_sparse_file_is_reported_in_brief(tmp_path):
    def report(letter):
        script = f"echo {letter} | dd of=sparse bs=1M seek=1000000"
        return changes(shell(script, tmp_path), tmp_path)["sparse"].content

    assert report("a").startswith(b"(1048576000002 bytes")
    assert report("a") != report("b")


def test_the_sysroot_lies_over_the_host(isa, tmp_path):
    root, home = tmp_path / "root", tmp_path / "home"
    (root / "etc").mkdir(parents=True)
    (root / "etc/motd").write_text("from the sysroot\n")
    (root / "etc/link").symlink_to("/etc/motd")
    (root / "shortcut").symlink_to("../../etc")
    script = "cat /etc/link /shortcut/motd a/d; echo x >> /etc/motd; echo /etc/*"
    seen = shell(script, fill(home), isa=isa, sysroot=root)
    assert lines_of(seen) == [*["from the sysroot"] * 2, "inner", "/etc/link /etc/motd"]
    assert seen.files["/etc/motd"].content == b"from the sysroot\nx\n"
    assert (root / "etc/motd").read_text() == "from the sysroot\n"


def test_a_folder_can_be_named_through_a_link(tmp_path):
    fill(tmp_path / "data")
    (tmp_path / "home").mkdir()
    (tmp_path / "alias").symlink_to("data/a")
    seen = shell("cat ../alias/d ../data/b", tmp_path / "home", readable=(tmp_path / "alias",))
    assert (seen.stdout, seen.denied) == (b"inner\n", (str(tmp_path / "data/b"),))


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(BadInput, match="absent: no such folder"):
        shell("true", tmp_path, writable=(tmp_path / "absent",))


def test_more_folders_than_stay_open(tmp_path):
    for number in range(300):
        (tmp_path / f"{number}/inner").mkdir(parents=True)
        (tmp_path / f"{number}/inner/file").write_text(f"{number}\n")
    script = "cat */inner/file | wc -l; mv 0/inner/file 299/inner/other; cat 299/inner/*"
    assert lines_of(shell(script, tmp_path, writable=(tmp_path,))) == ["300", "299", "0"]


@pytest.mark.parametrize("writable", [False, True])
def test_numbers_order_and_times_repeat(writable, tmp_path):
    def run(names):
        for name in names:
            (tmp_path / name).touch()
        script = "echo x > new; mkdir dir; find; stat -c '%i %d' *; stat -c '%x %y %z' new dir"
        seen = shell(script, tmp_path, writable=(tmp_path,) * writable)
        for path in tmp_path.iterdir():
            path.rmdir() if path.is_dir() else path.unlink()
        return lines_of(seen)

    first = run("qaz")
    assert first[:6] == [".", "./a", "./dir", "./new", "./q", "./z"]
    assert len(set(first[6:11])) == 5
    assert run("zqa") == first
