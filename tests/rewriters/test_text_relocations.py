"""After text relocations glibc's loader resets the protection of pages, and a defense's too."""

import struct

import pytest

from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import Refusal
from tests.support.rewriting import assert_passes, engines_for, rewritten
from tests.support.toolchains import compile_guest

TRADITIONAL = "shadow-stack:kind=traditional"
ENTRY = struct.Struct("<qQ")
DT_DEBUG, DT_TEXTREL, DT_FLAGS = 21, 22, 30
DF_TEXTREL, DF_BIND_NOW = 4, 8


def built(isa, *flags):
    flags = ("-O2", "-Wl,-z,notext,-z,now", *flags)
    return compile_guest("rewriting/text_relocation.c", isa, link="pie", flags=flags)


@pytest.mark.parametrize("defense", ["fine-aslr", "xom", "mardu"])
@pytest.mark.one_isa
def test_a_defense_that_the_loader_would_undo_is_refused(defense, isa, tmp_path):
    with pytest.raises(Refusal, match="a text relocation"):
        rewritten(built(isa), defense, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_shadow_stack_is_refused_only_if_it_hides_in_code(isa, tmp_path):
    assert_passes("qemu", rewritten(built(isa), "shadow-stack", tmp_path))
    if isa.has_hidden_register:
        assert_passes("qemu", rewritten(built(isa), TRADITIONAL, tmp_path))
    else:
        with pytest.raises(Refusal, match="a text relocation"):
            rewritten(built(isa), TRADITIONAL, tmp_path)


@pytest.mark.one_isa
def test_a_file_that_only_claims_to_have_them_is_protected(isa, tmp_path):
    """GNU ld writes such files for Rust on riscv64."""
    elf = read_elf(built(isa, "-DIN_DATA"))
    table = claiming = elf.contents(elf.section(".dynamic"))
    for old, new in (
        ((DT_DEBUG, 0), (DT_TEXTREL, 0)),
        ((DT_FLAGS, DF_BIND_NOW), (DT_FLAGS, DF_BIND_NOW | DF_TEXTREL)),
    ):
        assert claiming.count(ENTRY.pack(*old)) == 1
        claiming = claiming.replace(ENTRY.pack(*old), ENTRY.pack(*new))
    program = tmp_path / "claiming"
    program.write_bytes(elf.data.replace(table, claiming))
    program.chmod(0o755)
    output = rewritten(program, "fine-aslr", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output)
