"""A warm `course check` beside one matrix cell: .venv/bin/python -m tests.bench.course"""

import tempfile
from pathlib import Path

from rewritelab.course.grading import SEEDS
from tests.bench.harness import (
    Spread,
    measure,
    parse_options,
    print_heading,
    print_row,
    ratio,
    take_turns,
    verdict,
)
from tests.bench.matrix import wall
from tests.support.commands import REWRITELAB
from tests.support.course import solve

NEAREST_CELLS = {
    "1": ("stack-smash", "relocate"),
    "2": ("stack-smash-leak", "shadow-stack"),
    "3": ("rop", "aslr"),
    "4": ("jit-rop", "fine-aslr"),
    "5": ("brop", "fine-aslr+xom"),
    "6": ("pointer-offset", "mardu"),
    "7": ("syscall-argument", "bastion"),
    "8": ("syscall-argument", "syscall-hook"),
}


def main():
    options = parse_options(__doc__, NEAREST_CELLS)
    title = f"Wall time, with {SEEDS} seeds; target: one cell for each seed"
    print_heading(title, "ISA", "lab", "check, s", "cell, s", "cells for each seed", "target")
    for isa in options.isa:
        for lab in options.part:
            attack, defense = NEAREST_CELLS[lab]
            with tempfile.TemporaryDirectory() as folder:
                measure([REWRITELAB, "course", "start", lab, folder, "--isa", isa])
                solve(Path(folder))
                commands = {
                    "check": [REWRITELAB, "course", "check", folder],
                    "cell": [REWRITELAB, "attack", attack, "--defense", defense, "--isa", isa],
                }
                take_turns(commands, 1)
                check, cell = map(wall, take_turns(commands, options.rounds).values())
            share = ratio(check, Spread(tuple(SEEDS * each for each in cell.values)))
            times = (f"{each.median:.2f}" for each in (check, cell))
            print_row(isa, lab, *times, share, verdict(share.median <= 1))


if __name__ == "__main__":
    main()
