"""Under syscall-hook, programs that we did not write are equivalent, and no call is missed."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import HOST_ROOT
from rewritelab.oracles.verification import verify_defense
from tests.corpus.inputs import write_inputs
from tests.corpus.test_corpus import FULL, csmith_program, debian_guest, each_command
from tests.emu.test_runtimes import compile_go
from tests.support.cache import cached
from tests.support.debian import busybox
from tests.support.engines import every_engine
from tests.support.guests import current_debian
from tests.support.toolchains import with_local_loader

GO = Path(__file__).with_name("goroutines.go")


def judged(engine, guest, stdin=b"", defense="syscall-hook"):
    result = verify_defense(find_engine(engine), guest, defense, stdin)
    said = result.rewritten and result.rewritten.stderr
    assert result.verdict == "equivalent", (result.reason, result.divergence, said)
    assert result.original.status == 0, result.original.stderr
    if engine == "unicorn":
        assert result.compared == "syscalls", result.notes
        assert (result.completeness.bypassed, result.completeness.unhooked) == (0, ())
        assert result.completeness.hooked >= result.coverage.executed > 0
    return result


def past_the_loader(engine, guest):
    """The native engine would run the sysroot's loader as a command, before the hook."""
    if engine != "native" or guest.sysroot in (None, HOST_ROOT):
        return guest
    elf = read_elf(guest.program)
    if not elf.interpreter:
        return guest
    program = with_local_loader(guest.program, guest.sysroot, guest.directory)
    libraries = {"LD_LIBRARY_PATH": str(guest.sysroot / "usr/lib" / elf.isa.triple)}
    guest = replace(guest, known_as=guest.program, environment={**FIXED_ENVIRONMENT, **libraries})
    return replace(guest, program=program, sysroot=None)


def goroutines(isa, stripped):
    def build(folder):
        compile_go(isa, folder / "symbols", GO)
        strip = [f"{isa.triple}-strip", "-o", folder / "stripped", folder / "symbols"]
        subprocess.run(strip, check=True)

    folder = cached("guests", (isa.name, GO.read_bytes()), build)
    return folder / ("stripped" if stripped else "symbols")


@every_engine
@each_command
@pytest.mark.one_isa
def test_debian(package, command, engine, isa, tmp_path):
    guest = past_the_loader(engine, debian_guest(package, command, isa, tmp_path))
    judged(engine, guest, write_inputs(tmp_path))


@every_engine
def test_a_static_shell(engine, isa, tmp_path):
    guest = Guest(busybox(isa), ("sh", "script.sh"), directory=tmp_path, limits=Limits(120))
    judged(engine, guest, write_inputs(tmp_path)[:400])


@every_engine
def test_debians_stripped_static_go(engine, isa, tmp_path):
    program = current_debian(isa) / "usr/bin/shfmt"
    assert not read_elf(program).interpreter and not read_elf(program).symbols
    guest = Guest(program, ("-i", "4"), directory=tmp_path, limits=Limits(120))
    judged(engine, guest, b"if true;then\necho 'hi'|cat\nfi\n" * 20)


@FULL
@every_engine
@pytest.mark.parametrize("stripped", [False, True], ids=["symbols", "stripped"])
def test_goroutines_preemption_and_exec(stripped, engine, isa, tmp_path):
    # qemu-user executes none but the host's programs.
    child = ("/bin/echo", "2100000") if engine == "qemu" else ("/proc/self/exe",)
    program = goroutines(isa, stripped)
    result = judged(engine, Guest(program, child, directory=tmp_path, limits=Limits(120)))
    assert b"the child said: 2100000" in result.rewritten.stdout


@FULL
@pytest.mark.parametrize("seed", range(3, 23))
def test_csmith(seed, isa):
    judged("unicorn", Guest(csmith_program(seed, isa), ("1",), limits=Limits(seconds=90)))
