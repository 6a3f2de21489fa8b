"""What a call costs under bastion, inline and traced: .venv/bin/python -m tests.bench.monitor

These are wall times, since the monitor is no child whose CPU time a wait would give.
"""

import tempfile
import time
from pathlib import Path

from rewritelab.isa import host_isa
from rewritelab.rewriters import rewrite
from tests.bench.harness import (
    Spread,
    measure,
    parse_options,
    print_heading,
    print_row,
    ratio,
    take_turns,
)
from tests.bench.hooks import STARTS, loop

MONITORS = ("inline", "ptrace")


def guarded(folder, monitor, calls="default"):
    output = folder / f"{monitor}.{calls.replace('/', '.')}"
    rewrite(loop(host_isa()), f"bastion:monitor={monitor},calls={calls}", output)
    return output


def call(options, folder):
    commands = {"none": [loop(host_isa()), "plain"]}
    for kind, calls in (("not sensitive", "default"), ("sensitive", "default/getppid")):
        commands |= {
            f"{each}, {kind}": [guarded(folder, each, calls), "plain"] for each in MONITORS
        }
    times = {
        name: Spread(tuple(float(sample.output) for sample in samples))
        for name, samples in take_turns(commands, options.rounds).items()
    }
    print_heading("One getppid, as the median of 501 short batches", "monitor", "ns", "ratio")
    for name, each in times.items():
        print_row(name, f"{each.median:,.0f}", ratio(each, times["none"]))


def start(options, folder):
    program = loop(host_isa())
    files = {"none": program} | {each: guarded(folder, each) for each in MONITORS}
    times = {name: [] for name in files}
    for _ in range(options.rounds):
        for name, file in files.items():
            started = time.perf_counter()
            measure([program, "spawn", STARTS, file])
            times[name].append(1000 * (time.perf_counter() - started) / STARTS)
    print_heading("Starting and ending a dynamic glibc program", "monitor", "ms", "ratio")
    for name, each in times.items():
        print_row(
            name, Spread(tuple(each)), ratio(Spread(tuple(each)), Spread(tuple(times["none"])))
        )


def main():
    parts = {part.__name__: part for part in (call, start)}
    options = parse_options(__doc__, parts)
    with tempfile.TemporaryDirectory() as name:
        for part in options.part:
            parts[part](options, Path(name))


if __name__ == "__main__":
    main()
