"""A cached rewrite is the same as a new one, and never stands for a different one."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from rewritelab.isa import ISAS
from rewritelab.rewriters import cache, rewrite
from tests.support.toolchains import compile_guest, cross_sysroot
from tests.support.victims import notepad

MVX = "syscall-hook:plugin=mvx,variants=none/aslr"


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Gives the files that a rewrite wrote. `cached.made` lists the rewrites that really ran."""
    numbers = count()
    entries = tmp_path / "entries"
    entries.mkdir()
    monkeypatch.setattr(cache, "cache_folder", lambda _: entries)

    def counted(program, defense, output, **options):
        run.made.append(defense)
        return rewrite(program, defense, output, **options)

    def run(program, defense, **options):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        cache.cached_rewrite(program, defense, folder / "out", **options)
        files = (path for path in folder.rglob("*") if path.is_file())
        return {p.relative_to(folder): (p.read_bytes(), os.access(p, os.X_OK)) for p in files}

    run.made, run.entries = [], entries
    monkeypatch.setattr(cache, "rewrite", counted)
    return run


@pytest.mark.parametrize("defense", ["shadow-stack", MVX])
def test_a_second_rewrite_comes_from_the_cache(cached, defense):
    assert cached(notepad(ISAS[0]), defense) == cached(notepad(ISAS[0]), defense)
    assert cached.made == [defense]


def test_the_content_the_options_and_the_lab_all_count(cached, tmp_path, monkeypatch):
    program = tmp_path / "program"
    seen = []
    for isa, defense in ((0, "shadow-stack"), (1, "shadow-stack"), (1, "shadow-stack:zeroing=on")):
        shutil.copy(notepad(ISAS[isa]), program)
        seen.append(cached(program, defense))
    assert seen[0] != seen[1] != seen[2]
    monkeypatch.setattr(cache, "rewriter_digest", lambda: b"a later release")
    cached(program, "shadow-stack")
    assert len(cached.made) == 4


def test_a_library_counts(cached, tmp_path):
    isa = ISAS[1]
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    program = compile_guest(tmp_path / "main.c", isa, link="dynamic")
    root = tmp_path / "root"
    (root / "lib").mkdir(parents=True)
    library = shutil.copy(cross_sysroot(isa) / "lib/libc.so.6", root / "lib")
    assert cached(program, "relocate", sysroot=root) == cached(program, "relocate", sysroot=root)
    with open(library, "ab") as file:
        file.write(b"\0")
    cached(program, "relocate", sysroot=root)
    assert len(cached.made) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data.replace(b"ELF", b"elf")]
)
def test_a_damaged_entry_is_made_again(cached, damage):
    first = cached(notepad(ISAS[0]), "canary")
    [entry] = cached.entries.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached(notepad(ISAS[0]), "canary") == first
    assert len(cached.made) == 2


def test_runs_that_race_all_get_the_same(cached):
    program = notepad(ISAS[0])
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: cached(program, "mardu"), range(16))
    assert all(each == first for each in others)
    assert len(list(cached.entries.iterdir())) == 1


def test_the_entries_used_longest_ago_go(cached, monkeypatch):
    cached(notepad(ISAS[0]), "canary")
    [old] = cached.entries.iterdir()
    os.utime(old, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", old.stat().st_size * 3 // 2)
    monkeypatch.setattr(cache, "_LARGE", 0)
    cached(notepad(ISAS[0]), "relocate")
    assert [entry == old for entry in cached.entries.iterdir()] == [False]
