"""What the benchmarks add to `rewritelab.bench.timing`: peak memory, options and Markdown."""

import argparse
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import partial

from rewritelab.bench import timing
from rewritelab.bench.timing import Spread, ratio, seconds
from rewritelab.isa import ISAS, find_isa

__all__ = ["Spread", "ratio", "seconds"]


@dataclass(frozen=True)
class Sample(timing.Sample[bytes]):
    memory: int
    """The peak resident size of the largest process, in bytes."""
    wall: float


def measure(command, *, keep_output=True, **options):
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak:
        # A child of ours would start with our own peak; a child of GNU time starts small.
        words = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": output if keep_output else subprocess.DEVNULL,
        }
        started = time.monotonic()
        sample = timing.timed(partial(subprocess.check_call, words, **streams, **options))
        wall = time.monotonic() - started
        output.seek(0)
        return Sample(sample.seconds, output.read(), int(peak.read()) << 10, wall)


def take_turns(commands, rounds, **options):
    """The samples of each named command."""
    runs = {name: partial(measure, command, **options) for name, command in commands.items()}
    return timing.interleave(runs, rounds)


def verdict(met):
    return "met" if met else "MISSED"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def parse_options(description, parts):
    """The options of a benchmark with these named parts. Prints what the machine is."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    parser.add_argument("--isa", action="append", type=find_isa, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    options.part, options.isa = options.part or list(parts), options.isa or ISAS
    print(f"{timing.machine()}. Medians of {options.rounds} rounds (least–most).")
    return options
