import subprocess

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Block, Guest
from rewritelab.isa.elf import read_elf
from rewritelab.oracles import modules
from rewritelab.oracles.coverage import Coverage, measure_coverage
from rewritelab.oracles.verification import verify_defense, verify_file
from rewritelab.rewriters import read_manifest
from rewritelab.rewriters.report import Function, Manifest
from tests.support.rewriting import rewritten


def block(elf, address, size, instructions, executions, module=None):
    segment = next(s for s in elf.segments if 0 <= address - s.address < s.file_size)
    offset = address - segment.address + segment.offset
    return Block(module or str(elf.path), offset, size, instructions, executions)


def test_both_ranges_of_protected_functions_count_and_nothing_else(twins):
    elf = read_elf(twins()[0])
    at = elf.entry
    functions = (
        Function(at, 16, at + 400, 32, None),
        Function(at + 16, 16, at + 432, 32, None),
        Function(at + 32, 16, 0, 0, "left"),
        Function(at + 48, 16, 0, 0, None),
    )
    profile = [
        block(elf, at, 4, 1, 1),
        block(elf, at + 400, 32, 8, 10),
        block(elf, at + 20, 4, 1, 1),  # a jump passing through: that function did not run
        block(elf, at + 32, 16, 4, 100),
        block(elf, at + 48, 8, 2, 1),
        block(elf, at + 800, 8, 2, 1000),
        block(elf, at + 432, 8, 2, 10_000, "/another/module"),
        block(elf, at, 8, 2, 7, "/loader"),
        block(elf, at, 8, 2, 7, "[vdso]"),
    ]
    coverage = measure_coverage([(elf, Manifest("x", functions))], profile, {"/loader"})
    assert coverage == Coverage(4, 3, 2, 22_484, 84)


def test_the_runtime_is_neither_protected_nor_counted(twins, tmp_path):
    elf = read_elf(rewritten(twins()[0], "relocate", tmp_path))
    manifest = read_manifest(elf)
    moved = min(f.moved_address for f in manifest.functions if f.moved_size and not f.reason)
    runtime = elf.section(".rewritelab.text").address
    profile = [block(elf, runtime, 1, 1, 1000), block(elf, moved, 1, 1, 7)]
    coverage = measure_coverage([(elf, manifest)], profile)
    assert (coverage.instructions, coverage.protected_instructions) == (7, 7)


def test_a_block_that_crosses_an_edge_is_split_by_instruction(twins, isa):
    elf = read_elf(twins(isa)[0])
    start = block(elf, elf.entry, 0, 0, 0).offset
    sizes = [i[1] for i in isa.disassembler().disasm_lite(elf.data[start : start + 64], 0, 5)]
    function = Function(elf.entry + sizes[0], sum(sizes[1:4]), 0, 0, None)
    profile = [block(elf, elf.entry, sum(sizes), 5, 2)]
    assert measure_coverage([(elf, Manifest("x", (function,)))], profile) == Coverage(
        1, 1, 1, 10, 6
    )


def test_no_defense_is_not_applied(twins, work, engine):
    result = verify_defense(find_engine(engine), Guest(twins()[0], ("same",)), "none")
    assert (result.verdict, result.coverage.protected) == ("not-applied", 0)


def test_a_rewrite_that_only_strips_is_not_applied(twins, work):
    program, _ = twins()
    subprocess.run(["strip", "-o", "stripped", program], check=True)
    result = verify_file(find_engine("native"), Guest(program, ("same",)), work / "stripped")
    assert result.verdict == "not-applied"


def test_protection_counts_only_if_it_ran(twins, work, judge, isa, monkeypatch):
    abort = next(s for s in read_elf(twins(isa)[0]).symbols if s.name == "abort")
    manifest = Manifest("x", (Function(abort.address, abort.size, 0, 0, None),))
    monkeypatch.setattr(modules, "read_manifest", lambda elf: manifest)
    idle, used = judge("unicorn", "same", isa=isa), judge("unicorn", "both-abort", isa=isa)
    assert (idle.verdict, idle.coverage.protected, idle.coverage.executed) == ("not-applied", 1, 0)
    assert (used.verdict, used.coverage.executed) == ("equivalent", 1), used.reason
    assert 0 < used.coverage.protected_share < 0.1
