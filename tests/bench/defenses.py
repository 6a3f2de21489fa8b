"""What a defense costs, with libraries rewritten: .venv/bin/python -m tests.bench.defenses"""

import statistics
import tempfile
from functools import cache
from pathlib import Path

from rewritelab.bench.defenses import executed_instructions
from rewritelab.bench.designs import DESIGNS
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import resolve_inside
from rewritelab.rewriters import rewrite
from tests.bench.harness import parse_options, print_heading, print_row, ratio, seconds, take_turns
from tests.bench.programs import qemu, real_programs, write_table

MARDU_IN_STEPS = ("mardu:shadow-stack=off,entry-check=off", "mardu:entry-check=off", "mardu")


def natively(isa, root, program):
    loader = resolve_inside(root, read_elf(program).interpreter)
    return [loader, "--library-path", f"{program}.libs:{root}/usr/lib/{isa.triple}"]


def slowdown(prefix, pair, arguments, rounds, folder):
    commands = {program: [*prefix(program), program, *arguments] for program in pair}
    plain, defended = take_turns(commands, rounds, cwd=folder).values()
    assert len({sample.output for sample in plain + defended}) == 1, "the outputs differ"
    return ratio(seconds(defended), seconds(plain))


def instructions(program, arguments, root, folder):
    guest = Guest(program, tuple(arguments), directory=folder, sysroot=root, profile=True)
    return executed_instructions(run_guest(find_engine("unicorn"), guest))


plain_instructions = cache(instructions)


def compare(isa, defense, rounds, folder):
    root, jobs = real_programs(isa)
    native = []
    for name, (program, *arguments) in jobs.items():
        pair = (program, folder / name)
        rewrite(program, defense, pair[1], sysroot=root)
        if isa == host_isa():
            native.append(
                slowdown(lambda p: natively(isa, root, p), pair, arguments, 3 * rounds, folder)
            )
        emulated = slowdown(lambda _: qemu(isa, root), pair, arguments, rounds, folder)
        before, after = (
            plain_instructions(program, tuple(arguments), root, folder),
            instructions(pair[1], arguments, root, folder),
        )
        print_row(isa, name, native[-1] if native else "", emulated, f"{after / before:.2f}")
    if native:
        mean = statistics.geometric_mean(spread.median for spread in native)
        print_row(isa, "geometric mean", f"{mean:.3g}", "", "")


def main():
    options = parse_options(__doc__, [*DESIGNS, "relocate", *MARDU_IN_STEPS])
    with tempfile.TemporaryDirectory() as name:
        write_table(Path(name))
        for defense in options.part:
            title = f"{defense}, relative to the plain program; target: 1.25 natively"
            print_heading(title, "ISA", "work", "native", "qemu-user", "instructions")
            for isa in options.isa:
                compare(isa, defense, options.rounds, Path(name))


if __name__ == "__main__":
    main()
