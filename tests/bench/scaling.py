"""Whole commands at ten times the size: .venv/bin/python -m tests.bench.scaling"""

import subprocess
import tempfile
from pathlib import Path

from rewritelab.bench.workloads import bundled
from rewritelab.emu.guest import Limits
from tests.bench.emulator import workload
from tests.bench.harness import (
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)
from tests.bench.rewriter import large_program
from tests.support.commands import REWRITELAB


def rewriting(isa, factor, folder):
    small = large_program(isa, 2_000_000)
    program = large_program(isa, factor * small.stat().st_size) if factor > 1 else small
    words = ["rewrite", "--defense", "shadow-stack", "-o", folder / "out", program]
    return program.stat().st_size, words


def computing(isa, factor, folder):
    return factor, ["run", bundled("parse", isa, Limits()).timed.program, 20 * factor]


def mapping(isa, factor, folder):
    return factor, ["run", "--max-mappings", 200_000, *workload(isa, "map", 10_000 * factor, 4)]


def main():
    parts = {part.__name__: part for part in (rewriting, computing, mapping)}
    options = parse_options(__doc__, parts)
    columns = ("work", "ISA", "size", "small, s", "large, s", "time", "target")
    print_heading("Ten times the size; target: 12 times the time", *columns)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.part:
            for isa in options.isa:
                jobs = dict(parts[name](isa, factor, Path(folder)) for factor in (1, 10))
                commands = {size: [REWRITELAB, *words] for size, words in jobs.items()}
                samples = take_turns(commands, options.rounds, stderr=subprocess.DEVNULL)
                small, large = map(seconds, samples.values())
                growth, slower = max(jobs) / min(jobs), ratio(large, small)
                times = (f"{each.median:.2f}" for each in (small, large))
                met = verdict(slower.median <= 1.2 * growth)
                print_row(name, isa, f"{growth:.1f}×", *times, slower, met)


if __name__ == "__main__":
    main()
