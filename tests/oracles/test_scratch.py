"""The user's files come to no harm, and each run starts from the same ones."""

import os

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FileChange, Guest
from rewritelab.isa import host_isa
from rewritelab.isa.errors import BadInput
from rewritelab.oracles import landlock, scratch, trees
from rewritelab.oracles.verification import verify_defense
from tests.support.debian import busybox


@pytest.fixture(params=["qemu", "native"])
def host_engine(request):
    return request.param


@pytest.fixture
def outside(work):
    file = work.parent / "elsewhere/file"
    file.parent.mkdir()
    file.write_text("mine\n")
    return file


@pytest.fixture
def huge(work):
    with open(work / "huge", "wb") as file:
        file.truncate(scratch.MAX_COPIED_BYTES + 1)


@pytest.fixture
def unconfined(monkeypatch):
    monkeypatch.setattr(landlock, "can_confine", lambda: False)


def assert_appended_once(result, real):
    assert result.verdict == "equivalent", result.reason
    assert result.rewritten.stdout.startswith(b"mine\nmore\nfirst line")
    assert {path: f.content for path, f in result.rewritten.files.items()} == {
        str(real): b"mine\nmore\n"
    }
    assert real.read_text() == "mine\n"


def test_the_second_run_does_not_see_the_writes_of_the_first(judge, work, engine):
    assert_appended_once(judge(engine, "append", "notes"), work / "notes")
    assert judge(engine, "remove", "notes").rewritten.status == 0
    assert (work / "notes").exists()


@pytest.mark.parametrize("confined", [True, False])
@pytest.mark.parametrize("way", ["absolute", "relative", "link", "link-to-folder"])
def test_a_named_file_elsewhere_is_copied_too(judge, work, outside, way, confined, request):
    if not confined:
        request.getfixturevalue("unconfined")
    (work / "link").symlink_to(outside)
    (work / "folder").symlink_to(outside.parent)
    word = {
        "absolute": outside,
        "relative": "../elsewhere/file",
        "link": "link",
        "link-to-folder": "folder/file",
    }[way]
    assert_appended_once(judge("native", "append", word), outside)


def test_a_new_file_at_an_absolute_path_is_compared(judge, outside, host_engine):
    new = outside.with_name("new")
    assert judge(host_engine, "content", new).divergence.path == str(new)
    assert not new.exists()


def test_paths_are_found_inside_options(work, outside, tmp_path):
    words = [f"of={outside}", f"-o{outside}", "/pattern/d", "/bin/sh", "/", "", "x" * 5000]
    plan = scratch.Scratch(tmp_path / "space", work, words, confined=False)
    copy = plan.directory.parent / "elsewhere/file"
    assert plan.arguments == (f"of={copy}", f"-o{copy}", *words[2:])


def test_a_write_that_no_argument_names_is_refused_or_disclosed(work, outside, host_engine):
    guest = Guest(busybox(host_isa()), ("sh", "-c", f"echo more >>{outside}"))
    result = verify_defense(find_engine(host_engine), guest, "none")
    if landlock.can_confine():
        assert (result.verdict, outside.read_text()) == ("untestable", "mine\n")
    else:
        assert "reached the real files" in result.notes[0]


def test_a_large_directory_is_copied_only_where_named(judge, work, huge):
    if landlock.can_confine():
        result = judge("native", "append", "notes")
        assert_appended_once(result, work / "notes")
        assert "64 MiB" in result.notes[-1]
    else:
        with pytest.raises(BadInput, match="64 MiB"):
            judge("native", "append", "notes")


def test_without_landlock_a_large_directory_is_refused(judge, huge, unconfined):
    with pytest.raises(BadInput, match="64 MiB"):
        judge("native", "same")


def test_without_landlock_the_risk_is_stated(judge, unconfined):
    assert "reached the real files" in judge("native", "same").notes[0]


def test_odd_entries_do_not_stop_the_copy(judge, work):
    os.mkfifo(work / "pipe")
    (work / "loop").symlink_to("loop")
    (work / os.fsdecode(b"\xff\n")).write_text("")
    (work / "locked").mkdir(mode=0o500)
    result = judge("native", "same", "loop/x")
    assert (result.verdict, result.original.files) == ("equivalent", {})


def test_the_temporary_folder_may_lie_in_the_working_directory(judge, work, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(work))
    assert_appended_once(judge("native", "append", "notes"), work / "notes")
    assert [path.name for path in work.iterdir()] == ["notes"]


def test_a_crowd_of_links_outlasts_a_run_but_no_change_does(tmp_path):
    top, crowd = tmp_path / "top", tmp_path / "top/crowd"
    folder = trees.Entry(FileChange("directory", 0o755, b""), 10**9)
    tree = {
        top: folder,
        crowd: folder,
        crowd / "file": trees.Entry(FileChange("file", 0o644, b"a")),
    }
    tree |= {crowd / str(n): trees.link_to(tmp_path / str(n)) for n in range(50)}

    def read():
        return trees.read_tree(top, trees.Budget(100, 100), ours=True)

    trees.replace_tree(top, tree)
    os.link(crowd / "9", tmp_path / "witness", follow_symlinks=False)
    for name in "123":
        (crowd / name).unlink()
    (crowd / "1").symlink_to("elsewhere")
    (crowd / "2").mkdir()
    os.mkfifo(crowd / "pipe")
    (crowd / "file").write_text("b")
    crowd.chmod(0o500)
    trees.replace_tree(top, tree, read())
    assert read() == tree
    assert (crowd / "9").lstat().st_nlink == 2


def test_a_guest_cannot_fill_the_disk(judge, engine):
    result = judge(engine, "fill", output=1 << 16)
    assert result.verdict == "untestable"
    assert "limit" in result.reason
    assert "time limit" not in result.reason
