"""What benchmarks share: commands take turns, and each figure is a ratio with its spread.

Times are CPU times, user plus system, of a command and all that it waited for. A ratio is taken
within each round, so a machine that slows down slows both sides.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sample:
    seconds: float
    memory: int
    """The peak resident size of the largest process, in bytes."""
    output: bytes


@dataclass(frozen=True)
class Spread:
    values: tuple[float, ...]

    @property
    def median(self):
        return statistics.median(self.values)

    def __str__(self):
        return f"{self.median:.3g} ({min(self.values):.3g}–{max(self.values):.3g})"


def measure(command, *, keep_output=True, **options):
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak:
        # A child of ours would start with our own peak; a child of GNU time starts small.
        timed = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        stdout = output if keep_output else subprocess.DEVNULL
        process = subprocess.Popen(timed, stdin=subprocess.DEVNULL, stdout=stdout, **options)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, timed[3:])
        output.seek(0)
        return Sample(usage.ru_utime + usage.ru_stime, int(peak.read()) << 10, output.read())


def take_turns(commands, rounds, **options):
    """The samples of each named command. The order turns around in every other round."""
    samples = {name: [] for name in commands}
    for index in range(rounds):
        for name in list(commands)[:: -1 if index % 2 else 1]:
            samples[name].append(measure(commands[name], **options))
    return samples


def seconds(samples, overheads=None):
    """Their times, less the usual time of `overheads`."""
    overhead = seconds(overheads).median if overheads else 0
    return Spread(tuple(max(sample.seconds - overhead, 1e-6) for sample in samples))


def ratio(above, below):
    return Spread(tuple(a / b for a, b in zip(above.values, below.values, strict=True)))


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
    from rewritelab.isa import ISAS, find_isa

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    parser.add_argument("--isa", action="append", type=find_isa, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    options.part, options.isa = options.part or list(parts), options.isa or ISAS
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if "model name" in line), "unknown CPU")
    print(f"{model}, {os.cpu_count()} cores. Medians of {options.rounds} rounds (least–most).")
    return options
