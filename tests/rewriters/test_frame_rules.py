"""Following the code gives the rules that compilers wrote down, and few are missing."""

import subprocess
from collections import namedtuple
from functools import lru_cache

import pytest

from rewritelab.isa import find_isa
from rewritelab.isa.elf import read_elf
from rewritelab.rewriters import _engine
from tests.corpus.test_corpus import PROGRAMS
from tests.support.debian import busybox, debian_root
from tests.support.guests import current_debian
from tests.support.toolchains import compile_guest

UNKNOWN, ABOVE_STACK_POINTER, ABOVE_FRAME_POINTER, OUTERMOST = range(4)
IN_ITS_REGISTER, NOT_KEPT = range(2)
Rule = namedtuple("Rule", "kind distance return_address frame_pointer")
Place = namedtuple("Place", "address is_syscall stated followed chosen")


@lru_cache(maxsize=2)
def places_in(file):
    rows = _engine.frame_opinions(file.read_bytes())
    return [Place(address, kind, *map(Rule._make, rules)) for address, kind, *rules in rows]


def finds_caller(rule):
    return rule.kind in (ABOVE_STACK_POINTER, ABOVE_FRAME_POINTER)


def contradict(stated, followed):
    """To have lost the frame pointer ends a walk, and is never wrong."""
    if not (finds_caller(stated) and finds_caller(followed)):
        return False
    return followed not in (stated, stated._replace(frame_pointer=NOT_KEPT))


def disputes_in(file):
    return [each for each in places_in(file) if contradict(each.stated, each.followed)]


def assert_sound(file):
    assert disputes_in(file) == [], file
    return assert_few_are_missing(file)


def assert_few_are_missing(file):
    places = [each for each in places_in(file) if not contradict(each.stated, each.followed)]
    unknown = [each for each in places if each.chosen.kind == UNKNOWN]
    assert sum(each.is_syscall for each in unknown) <= 1, file  # swapcontext's
    # The allowance is for assembly, such as the loader's lazy binding.
    assert len(unknown) <= 20 + len(places) / 500, file
    return sum(finds_caller(each.stated) and each.stated == each.followed for each in places)


@pytest.mark.one_isa
def test_debians_libraries(isa):
    libraries = current_debian(isa) / "usr/lib" / isa.triple
    assert assert_sound(libraries / "libc.so.6") > 13_000
    assert assert_sound(libraries / "libstdc++.so.6") > 15_000
    assert assert_sound(*libraries.glob("ld-linux*")) > 1_000


def test_files_with_few_tables_or_none(isa):
    musl = debian_root(isa, "musl-dev") / f"usr/lib/{isa.name}-linux-musl/libc.so"
    for file in (musl, busybox(isa)):
        assert_sound(file)
        assert sum(each.stated.kind == UNKNOWN for each in places_in(file)) > 5_000


def assert_needs_no_tables(isa, flags, folder):
    """Without its tables and symbols, a file gets the rules that those gave."""
    flags = (*flags, "-fasynchronous-unwind-tables")
    program = compile_guest("policy/callers.c", isa, link="pie", flags=flags)
    removed = ["-R", ".eh_frame", "-R", ".eh_frame_hdr"]
    subprocess.run([f"{isa.triple}-strip", *removed, "-o", folder / "bare", program], check=True)
    stated = {each.address: each.stated for each in places_in(program) if finds_caller(each.stated)}
    bare = [each for each in places_in(folder / "bare") if each.address in stated]
    assert all(each.stated.kind == UNKNOWN for each in bare)
    for each in bare:
        given, found = stated[each.address], each.chosen
        if given.frame_pointer == IN_ITS_REGISTER:  # a helper may have saved it all the same
            found = found._replace(frame_pointer=IN_ITS_REGISTER)
        if found.kind != given.kind and finds_caller(found):  # either register may be the base
            found = found._replace(kind=given.kind, distance=given.distance)
        assert not contradict(given, found), hex(each.address)
    assert sum(finds_caller(each.chosen) for each in bare) > 0.95 * len(stated) > 100


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_a_program_without_its_tables(level, isa, tmp_path):
    assert_needs_no_tables(isa, [level], tmp_path)


def test_frames_that_a_helper_builds(tmp_path):
    assert_needs_no_tables(find_isa("riscv64"), ["-Os", "-msave-restore"], tmp_path)


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_where_stacks_begin(libc, isa):
    program = compile_guest("policy/callers.c", isa, libc=libc)
    symbols = {each.name: each.address for each in read_elf(program).symbols}

    def first_after(name, *, is_syscall):
        later = (each for each in places_in(program) if each.address >= symbols[name])
        return next(each for each in later if each.is_syscall == is_syscall)

    assert finds_caller(first_after("vfork", is_syscall=True).chosen)
    cloning = first_after("__clone", is_syscall=True)
    assert finds_caller(cloning.chosen)
    in_child = next(each for each in places_in(program) if each.address > cloning.address)
    assert in_child.chosen.kind == OUTERMOST


@pytest.mark.full
def test_the_corpus(isa):
    root = debian_root(isa, *PROGRAMS)
    files = [*root.glob("usr/bin/*"), *root.glob(f"usr/lib/{isa.triple}/*.so*")]
    files = [
        file for file in files if not file.is_symlink() and file.read_bytes()[:4] == b"\x7fELF"
    ]
    agreed, disputes = 0, []
    for file in files:
        agreed += assert_few_are_missing(file)
        disputes += disputes_in(file)
    assert agreed > 500_000
    # Tables can be wrong too: those of libmvec's assembly, and gcc's after a loop of stack probes.
    assert len(disputes) < agreed / 5_000
    for each in disputes:
        same_caller = each.stated[:-1] == each.followed[:-1]
        assert same_caller or each.chosen.kind == UNKNOWN, each
