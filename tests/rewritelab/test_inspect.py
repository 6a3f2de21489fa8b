"""`inspect` tells the truth about the file that `rewrite` writes."""

import json
import shutil
import subprocess

import pytest

from rewritelab.inspection.comparison import inspect
from rewritelab.inspection.listing import Listing
from rewritelab.isa.elf import read_elf
from rewritelab.rewriters import parse_defense, rewrite
from rewritelab.rewriters.manifest import read_manifest
from tests.support.commands import assert_one_line_error, lab
from tests.support.schema import assert_described
from tests.support.toolchains import compile_guest
from tests.support.victims import notepad

EXPLAINED = {
    "relocate": [],
    "canary": ["canary: puts", "canary: stops"],
    "shadow-stack": ["shadow stack: copies", "shadow stack: stops"],
    "shadow-stack:on-return=overwrite": ["shadow stack: replaces"],
    "shadow-stack:kind=traditional": ["shadow stack: pushes", "shadow stack: stops"],
    "rerandomize": ["re-randomization: tells", "re-randomization: lets"],
    "mardu": ["shadow stack: copies", "re-randomization: lets"],
}


@pytest.mark.parametrize("defense", EXPLAINED)
def test_every_byte_of_every_body_is_shown_as_rewrite_writes_it(isa, defense, tmp_path):
    program, spec = notepad(isa), parse_defense(defense)
    rewrite(program, defense, tmp_path / "out")
    original, written = Listing(read_elf(program)), read_elf(tmp_path / "out")
    listing, explanations = Listing(written), set()
    for function in read_manifest(written).functions:
        rows = inspect(program, hex(function.address), spec).rows
        span = range(function.address, function.address + function.size)
        before = sorted(row.before.address for row in rows if row.before)
        assert set(before) >= {line.address for line in original.lines(span)}
        assert len(before) == len(set(before)) > 0
        body = range(function.moved_address, function.moved_address + function.moved_size)
        shown = [line for row in rows for line in row.after if line.address in body]
        actual = list(listing.lines(body))
        assert [(line.address, line.text.split(" <")[0]) for line in shown] == [
            (line.address, line.text.split(" <")[0]) for line in actual
        ]
        for row in rows:
            assert row.before or row.explanation, row
            if row.role == "copied":
                assert [original.bytes_of(row.before)] == [*map(listing.bytes_of, row.after)]
        explanations |= {row.explanation for row in rows}
    for start in EXPLAINED[defense]:
        assert any(text.startswith(start) for text in explanations)


def test_the_command_shows_both_sides(isa, tmp_path):
    result = lab("inspect", "--defense", "shadow-stack", notepad(isa), "edit_note")
    lines = result.stdout.decode().splitlines()
    assert result.returncode == 0
    assert lines[0].startswith("edit_note at 0x")
    assert ["before", "after"] in [line.split() for line in lines]
    assert any("; shadow stack: copies the return address" in line for line in lines)
    assert any("<read_word>" in line for line in lines)
    document = json.loads(lab("inspect", "--defense", "mardu", "--json", "-", notepad(isa)).stdout)
    assert_described(document)
    assert document["results"][0]["function"] == "main"


def test_a_hook_marks_the_system_calls(isa):
    found = inspect(notepad(isa), "read", parse_defense("syscall-allowlist"))
    marked = [row.before.text.split()[0] for row in found.rows if row.explanation]
    assert marked == [isa.syscall_mnemonic]
    assert {row.role for row in found.rows} == {"stays"}


@pytest.mark.one_isa
def test_a_stripped_dynamic_program_takes_an_address(isa, tmp_path):
    flags = ("-O2", "-fvisibility=hidden")  # or riscv64's linker exports main
    built = compile_guest("debugging/steered.c", isa, link="pie", flags=flags)
    program = shutil.copy(built, tmp_path)
    [main] = (each for each in read_elf(tmp_path / "steered").symbols if each.name == "main")
    subprocess.run([f"{isa.triple}-strip", program], check=True)
    assert_one_line_error(lab("inspect", program, "main"), 2, "no function 'main'", "address")
    found = inspect(tmp_path / "steered", hex(main.address + 4), parse_defense("canary"))
    assert found.address == main.address
    assert any(row.explanation.startswith("canary") for row in found.rows)


@pytest.mark.one_isa
def test_bad_input(isa, tmp_path):
    program = notepad(isa)
    assert_one_line_error(lab("inspect", program, "edit_not"), 2, "did you mean 'edit_note'")
    assert_one_line_error(lab("inspect", program, "0x999999"), 2, "no function at 0x999999")
    assert_one_line_error(lab("inspect", "--defense", "nothing", program), 2, "unknown defense")
    rewrite(program, "canary", tmp_path / "out")
    assert_one_line_error(lab("inspect", tmp_path / "out"), 2, "name the original")
