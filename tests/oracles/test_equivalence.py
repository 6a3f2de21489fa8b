import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewritelab.emu.guest import FileChange, Observation
from rewritelab.oracles.equivalence import differences, unsteady
from rewritelab.oracles.evidence import flaw_in_original, flaw_in_rewritten


def printed(stdout, **others):
    return Observation(0, stdout=stdout, **others)


@given(st.sampled_from([0, 65535, 65536, 200_000]), st.binary(), st.binary())
def test_the_offset_is_that_of_the_first_differing_byte(shared, ours, theirs):
    prefix = b"x" * shared
    found = list(differences(printed(prefix + ours), printed(prefix + theirs)))
    expected = [] if ours == theirs else [shared + len(os.path.commonprefix([ours, theirs]))]
    assert [each.offset for each in found] == expected


def test_both_sides_of_the_line_are_shown():
    (found,) = differences(printed(b"a\nsame 1\nb\n"), printed(b"a\nsame 2\nc\n"))
    assert (found.line, found.original, found.rewritten) == (2, "same 1\n", "same 2\n")


def test_a_status_is_not_the_signal_with_its_number():
    (found,) = differences(Observation(139), Observation(None, 11))
    assert (found.original, found.rewritten) == ("exit status 139", "killed by SIGSEGV")


def test_an_empty_file_is_not_no_file():
    (found,) = differences(printed(b"", files={"/a": FileChange("file", 0o644, b"")}), printed(b""))
    assert (found.path, found.rewritten) == ("/a", "not written")


def test_a_run_cut_short_differs_only_by_what_it_printed():
    original = printed(b"one\ntwo\n")
    assert not list(differences(original, Observation(None, limit="time", stdout=b"one\n")))
    (found,) = differences(original, Observation(None, limit="time", stdout=b"one\ntwo\ntwo\n"))
    assert found.offset == 8


@pytest.mark.parametrize(
    ("rewritten", "expected"), [(b"a\n299\n", True), (b"a\n123\nmore", True), (b"b\n123\n", False)]
)
def test_noise_excuses_only_its_own_line_and_later_ones(rewritten, expected):
    original, repeat = printed(b"a\n123\n"), printed(b"a\n199\n")
    (found,) = differences(original, printed(rewritten))
    assert unsteady(found, original, repeat) == expected


@pytest.mark.parametrize(
    ("status", "stderr"),
    [
        (127, b"./a: error while loading shared libraries: libz.so.1: cannot open\n"),
        (127, b"Error loading shared library libz.so.1: No such file or directory\n"),
        (1, b"./a: /lib/libc.so.6: version `GLIBC_2.38' not found (required by ./a)\n"),
        (255, b"qemu-aarch64: Could not open '/lib/ld-linux-aarch64.so.1'\n"),
        (127, b"Fatal glibc error: CPU does not support x86-64-v3\n"),
    ],
)
def test_a_loader_that_gave_up_is_no_evidence(status, stderr):
    assert "could not start" in flaw_in_original(Observation(status, stderr=stderr))


def test_a_program_that_fails_by_itself_is_evidence():
    assert flaw_in_original(Observation(1, stderr=b"grep: bad pattern\n")) is None


def test_what_the_engine_lacks_is_no_evidence():
    assert "Exec format" in flaw_in_original(Observation(0, stderr=b"sh: a: Exec format error\n"))
    assert "bpf" in flaw_in_rewritten(Observation(1, unsupported=("bpf",)), Observation(0))


def test_only_a_new_denial_excuses_the_rewrite():
    denied = Observation(1, denied=("/opt/libdefense.so",))
    assert "--readable" in flaw_in_rewritten(denied, Observation(0))
    assert flaw_in_rewritten(denied, denied) is None
