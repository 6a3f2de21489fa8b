"""One change of layout beside a start, natively: .venv/bin/python -m tests.bench.rerandomizing"""

import tempfile
from pathlib import Path

from rewritelab.isa import host_isa
from rewritelab.rewriters import rewrite
from tests.bench.defenses import natively
from tests.bench.harness import (
    Spread,
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
)
from tests.bench.programs import real_programs

CHANGES = 100
# Each row writes and then reads, which is one change under trigger=io and none under trigger=fork.
SQL = f"""select count(writefile('byte', value) + length(readfile('byte')))
          from generate_series(1, {CHANGES})"""


def main():
    options = parse_options(__doc__, ["sqlite3"])
    isa = host_isa()
    root, jobs = real_programs(isa)
    with tempfile.TemporaryDirectory() as name:
        programs = {"plain": jobs["sqlite3"][0]}
        for defense in ("rerandomize:trigger=io", "rerandomize:trigger=fork", "mardu"):
            programs[defense] = Path(name, defense.replace(":", "-"))
            rewrite(programs["plain"], defense, programs[defense], sysroot=root)
        commands = {
            key: [*natively(isa, root, path), path, ":memory:", SQL if "=" in key else "select 1"]
            for key, path in programs.items()
        }
        plain, changing, steady, mardu = take_turns(commands, 3 * options.rounds, cwd=name).values()
    change = Spread(tuple(time / CHANGES for time in seconds(changing, steady).values))
    print_heading("one change of sqlite3's layout; target: under 2 starts", "relative to", "ratio")
    print_row("a millisecond", Spread(tuple(1000 * time for time in change.values)))
    print_row("a start under mardu", ratio(change, seconds(mardu)))
    print_row("a start of the plain program", ratio(change, seconds(plain)))


if __name__ == "__main__":
    main()
