"""Under oscar a sound program runs as before, and one that touches a freed object is stopped."""

import re
import signal
import subprocess

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.verification import verify_defense
from rewritelab.rewriters import parse_defense
from tests.support.cache import ROOT
from tests.support.commands import lab
from tests.support.rewriting import assert_passes, engines_for, rewritten, run_on
from tests.support.toolchains import compile_guest
from tests.support.victims import notepad

FULL = pytest.mark.full
SHARED, PREDICTING, NAIVE = "oscar:share=6", "oscar:share=6,predict=on", "oscar:aliases=off"
USE, TWICE = "use after free", "double free"
MISTAKES = {
    **dict.fromkeys(("read", "write", "later", "moved", "resized", "kernel"), USE),
    **dict.fromkeys(("mapped-again", "thread", "child"), USE),
    "twice": TWICE,
    "inside": "invalid free, in the middle",
}


def stop_of(engine, program, *arguments):
    seen = run_on(engine, program, *map(str, arguments))
    assert seen.signal == signal.SIGABRT, (engine, arguments, seen.status, seen.stderr)
    return seen.stderr.decode().splitlines()[0].removeprefix("rewritelab: CHECK: oscar: ")


def function_at(program, line, verb):
    """The function in which the stop places a call."""
    offset = int(re.search(rf"{verb} at {re.escape(program.name)}\+(0x\w+)", line)[1], 16)
    elf = read_elf(program)
    address = offset + min(segment.address for segment in elf.segments if segment.file_size)
    return next(s.name for s in elf.symbols if s.is_function and 0 <= address - s.address < s.size)


def mistaken(isa, defense, folder, **build):
    return rewritten(compile_guest("heap/errors.c", isa, **build), defense, folder)


@pytest.mark.parametrize(
    ("defense", "libc", "link"),
    [
        ("oscar", "glibc", "pie"),
        pytest.param(SHARED, "musl", "static-pie", marks=pytest.mark.one_isa),
        pytest.param(PREDICTING, "glibc", "static", marks=pytest.mark.one_isa),
        pytest.param("oscar:share=64", "glibc", "dynamic", marks=FULL),
        pytest.param(NAIVE, "glibc", "pie", marks=FULL),
        pytest.param("aslr+oscar", "glibc", "pie", marks=FULL),
    ],
)
def test_the_allocator_keeps_its_promises(defense, libc, link, isa, tmp_path):
    program = compile_guest("heap/allocator.c", isa, libc=libc, link=link)
    output = rewritten(program, defense, tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output)


def test_the_c_librarys_own_allocator_keeps_them_too():
    assert_passes("native", compile_guest("heap/allocator.c", host_isa(), link="pie"))


@pytest.mark.parametrize("link", ["pie", "static"])
def test_a_read_of_freed_memory_is_stopped_everywhere(link, isa, tmp_path):
    program = mistaken(isa, "oscar", tmp_path, link=link)
    assert (
        run_on("unicorn", compile_guest("heap/errors.c", isa, link=link), "read", "40").status == 0
    )
    for engine in engines_for(isa):
        line = stop_of(engine, program, "read", 40)
        assert line.startswith(f"{USE} of an object of 40 bytes, "), engine
        places = [function_at(program, line, verb) for verb in ("allocated", "freed")]
        assert places == ["make_object", "free_object"], engine


@pytest.mark.one_isa
@pytest.mark.parametrize("size", [24, 5000, 70000])
def test_each_mistake_is_named(size, isa, tmp_path):
    program = mistaken(isa, "oscar", tmp_path, link="pie")
    for engine in engines_for(isa):
        for how, error in MISTAKES.items():
            assert stop_of(engine, program, how, size).startswith(
                f"{error} of an object of {size} "
            )


@pytest.mark.one_isa
def test_an_object_that_is_forgotten_still_faults(isa, tmp_path):
    line = stop_of("unicorn", mistaken(isa, "oscar", tmp_path), "long-after", 40)
    assert line == f"{USE} of an object of up to 48 bytes, freed long ago"


@pytest.mark.one_isa
def test_quarantine_lasts_until_the_whole_cell_is_free(isa, tmp_path):
    program = mistaken(isa, SHARED, tmp_path, link="pie")
    for engine in engines_for(isa):
        assert run_on(engine, program, "read", "40").status == 0
        assert stop_of(engine, program, "later", 40).startswith(f"{USE} of an object of 40 ")
        assert stop_of(engine, program, "twice", 40).startswith(f"{TWICE} of an object of 40 ")


@pytest.mark.one_isa
@pytest.mark.parametrize("link", ["pie", "static"])
def test_new_and_delete(link, isa, tmp_path):
    program = rewritten(compile_guest("heap/objects.cc", isa, link=link), "oscar", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, program)
        line = stop_of(engine, program, "dangling")
        assert line.startswith(f"{USE} of an object of 112 bytes")
        assert link == "static" or function_at(program, line, "allocated") == "make_shape"


@pytest.mark.one_isa
def test_a_programs_own_allocator(isa, tmp_path):
    plain = compile_guest("heap/pool.c", isa, link="pie", flags=("-O2", "-s", f"-I{ROOT}"))
    program = rewritten(plain, "oscar", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, plain)
        assert run_on(engine, plain, "read").status == ord("a")
        assert_passes(engine, program)
        assert stop_of(engine, program, "read").startswith(f"{USE} of an object of 100 bytes")
        assert stop_of(engine, program, "twice").startswith(f"{TWICE} of an object of 100 bytes")


def test_a_stripped_static_program_is_refused(tmp_path):
    program = compile_guest("heap/errors.c", host_isa(), link="static", flags=("-O2", "-s"))
    run = lab("rewrite", "--defense", "oscar", "-o", tmp_path / "out", program)
    assert (run.returncode, [*tmp_path.iterdir()]) == (1, [])
    assert "static and stripped" in str(run.stderr)


def test_losing_the_symbols_later_is_not_silent(tmp_path):
    program = mistaken(host_isa(), "oscar", tmp_path, link="static")
    elf = read_elf(program)
    names = elf.contents(elf.section(".strtab"))
    program.write_bytes(elf.data.replace(names, bytes(len(names))))
    seen = subprocess.run([program, "read", "8"], capture_output=True, check=False)
    assert (seen.returncode, b"lost its symbols" in seen.stderr) == (127, True)


@pytest.mark.parametrize("engine", ["unicorn", "qemu"])
def test_a_program_without_a_heap_is_not_protected(engine):
    guest = Guest(notepad(host_isa()), ("0" * 32, "1"))
    result = verify_defense(find_engine(engine), guest, "oscar", b"quit\n")
    assert (result.verdict, "malloc" in result.reason) == ("not-applied", True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("oscar:share=0", "from 1 to 64"),
        ("oscar:aliases=off,share=6", "no aliases to share"),
        ("oscar+shadow-stack", "moves the functions"),
        ("oscar+bastion", "both take the system calls"),
    ],
)
def test_what_makes_no_sense_is_refused(text, words):
    with pytest.raises(BadInput, match=words):
        parse_defense(text)


def test_the_programs_random_bytes_are_not_shifted(tmp_path):
    guest = Guest(compile_guest("heap/random.c", host_isa(), link="pie"), directory=tmp_path)
    assert verify_defense(find_engine("unicorn"), guest, "oscar").verdict == "equivalent"
