"""How the matrix scales, and its engines side by side: .venv/bin/python -m tests.bench.matrix"""

import json
import sys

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
from tests.support.commands import REWRITELAB

MANY_CELLS = """
import sys
from rewritelab.cells import passed, plan, run_cells

isa, count = sys.argv[1], int(sys.argv[2])
cells = [cell for seed in range(count // 2) for cell in
         plan([isa], ["stack-smash"], ["none", "canary"], seed=seed)]
results = run_cells(cells)
assert passed(results)
"""


def wall(samples):
    return Spread(tuple(sample.wall for sample in samples))


def default_matrix(isas, *options):
    return [REWRITELAB, "matrix", *(f"--isa={isa}" for isa in isas), *options, "--json", "-"]


def jobs(options):
    commands = {n: default_matrix(options.isa, f"--jobs={n}") for n in (1, 2)}
    measure(commands[2])  # fills the cache
    one, two = take_turns(commands, options.rounds).values()
    assert len({json.dumps(json.loads(run.output)["results"]) for run in one + two}) == 1
    faster = ratio(wall(one), wall(two))
    print_heading(
        "The default matrix, warm; target: 1.7", "1 job, s", "2 jobs, s", "ratio", "target"
    )
    print_row(wall(one), wall(two), faster, verdict(faster.median >= 1.7))


def size(options):
    print_heading("Cells of one attack, under many seeds", "cells", "s", "peak, MiB")
    for count in (1000, 10_000):
        run = measure([sys.executable, "-c", MANY_CELLS, options.isa[0], count])
        print_row(count, f"{run.wall:.1f}", f"{run.memory / 2**20:.1f}")


def engines(options):
    """qemu-user cannot test some cells, which then cost it nothing. Both sides leave those out."""
    from rewritelab.isa import ISAS
    from rewritelab.rewriters import parse_defense
    from rewritelab.selection import SLOW, default_attacks, default_defenses

    both = [d for d in default_defenses() if not any(map(parse_defense(d).needs_on, ISAS))]
    chosen = [f"--defense={d}" for d in both if all(d != slow for _, slow in SLOW)]
    chosen += [f"--attack={attack}" for attack in default_attacks()]
    commands = {
        e: default_matrix(options.isa, *chosen, f"--engine={e}") for e in ("unicorn", "qemu")
    }
    measure(commands["unicorn"])
    ours, theirs = take_turns(commands, options.rounds).values()
    faster = ratio(wall(theirs), wall(ours))
    print_heading("The same cells; target: 5", "unicorn, s", "qemu-user, s", "ratio", "target")
    print_row(wall(ours), wall(theirs), faster, verdict(faster.median >= 5))


def main():
    parts = {part.__name__: part for part in (jobs, size, engines)}
    options = parse_options(__doc__, parts)
    for name in options.part:
        parts[name](options)


if __name__ == "__main__":
    main()
