"""Our engine beside qemu-user: .venv/bin/python -m tests.bench.emulator"""

import random
import tempfile
from pathlib import Path

from tests.bench.harness import (
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)
from tests.support.commands import REWRITELAB
from tests.support.debian import busybox

AWK = "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) } BEGIN { print f(26) }"


def real_programs(isa):
    box = busybox(isa)
    yield "busybox sha256sum", [box, "sha256sum", *["table.txt"] * 16]
    yield "busybox gzip", [box, "gzip", "-c", "table.txt"]
    yield "busybox awk", [box, "awk", AWK]


def computing(options, folder):
    title = "CPU-bound programs, whole command; target: within 3× of qemu-user"
    print_heading(title, "ISA", "work", "ours, s", "qemu-user, s", "ratio", "target")
    draw = random.Random(1)
    lines = (f"{draw.randrange(4096):x} {draw.randrange(10**6)}\n" for _ in range(400_000))
    (folder / "table.txt").write_text("".join(lines))
    for isa in options.isa:
        for name, words in real_programs(isa):
            commands = {"ours": [REWRITELAB, "run", *words], "qemu": [f"qemu-{isa}", *words]}
            ours, theirs = take_turns(commands, options.rounds, cwd=folder).values()
            assert len({sample.output for sample in ours + theirs}) == 1, f"{name}: outputs differ"
            slower = ratio(seconds(ours), seconds(theirs))
            times = (f"{seconds(samples).median:.2f}" for samples in (ours, theirs))
            print_row(isa, name, *times, slower, verdict(slower.median <= 3))


PARTS = {"computing": computing}


def main():
    options = parse_options(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as folder:
        for part in options.part:
            PARTS[part](options, Path(folder))


if __name__ == "__main__":
    main()
