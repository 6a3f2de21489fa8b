"""A `brop` cell on unicorn beside the same on qemu-user: .venv/bin/python -m tests.bench.brop"""

import json
import sys
from pathlib import Path

from tests.bench.harness import (
    measure,
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)

TARGET = 5


def cell(isa, defense, engine):
    lab = Path(sys.executable).with_name("rewritelab")
    chosen = ["--isa", isa.name, "--defense", defense, "--engine", engine]
    return [lab, "attack", "brop", *chosen, "--json", "-"]


def compare(isa, defense, rounds):
    commands = {engine: cell(isa, defense, engine) for engine in ("unicorn", "qemu")}
    measure(commands["unicorn"])  # builds the victim
    ours, theirs = take_turns(commands, rounds).values()
    for sample in ours + theirs:
        assert json.loads(sample.output)["results"][0]["verdict"] == "succeeded"
    faster = ratio(seconds(theirs), seconds(ours))
    print_row(isa, seconds(ours), seconds(theirs), faster, verdict(faster.median >= TARGET))


def main():
    options = parse_options(__doc__, ["none", "fine-aslr"])
    for defense in options.part:
        title = f"brop against {defense}, with both controls; target: {TARGET} times as fast"
        print_heading(title, "ISA", "unicorn, s", "qemu-user, s", "ratio", "target")
        for isa in options.isa:
            compare(isa, defense, options.rounds)


if __name__ == "__main__":
    main()
