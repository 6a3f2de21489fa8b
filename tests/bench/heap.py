"""What oscar costs in time and memory: .venv/bin/python -m tests.bench.heap"""

import statistics
import tempfile
from pathlib import Path

from rewritelab.bench.timing import geometric_mean
from rewritelab.isa import host_isa
from rewritelab.rewriters import rewrite
from tests.bench.footprint import peak_footprint
from tests.bench.harness import (
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)
from tests.bench.programs import SQL, real_programs, write_table
from tests.support.commands import REWRITELAB
from tests.support.rewriting import rewritten
from tests.support.toolchains import compile_guest, with_local_loader

NAIVE, OSCAR = "oscar:aliases=off", "oscar"
SHARING, PREDICTING = "oscar:share=6", "oscar:share=6,predict=on"
FORMS = (NAIVE, OSCAR, SHARING, PREDICTING)
LUA = """
local function f(n) return n < 2 and n or f(n - 1) + f(n - 2) end
local t, n = {}, 0
for i = 1, 10000 do
  t[i] = tostring(i * 7919 % 100003)
  for word in (t[i] .. " of " .. i):gmatch("%w+") do n = n + #word end
end
table.sort(t) print(f(30), t[5000], n)
"""
"""The other benchmarks' script keeps 100,000 strings, which is over the limit on mappings."""
ALIVE = 50_000


def workload(isa):
    return compile_guest("heap/workload.c", isa, link="pie")


def jobs(folder):
    """For each job, its command under each allocator."""
    root, real = real_programs(host_isa())
    write_table(folder)
    local = {name: with_local_loader(words[0], root, folder) for name, words in real.items()}
    work = {
        "lua": (local["lua"], "-e", LUA),
        "sqlite3": (local["sqlite3"], ":memory:", SQL),
        "gzip": (local["gzip"], *real["gzip"][1:]),
        "mixed": (with_local_loader(workload(host_isa()), root, folder), "mixed", 200_000, 6000),
    }
    start = ("env", f"LD_LIBRARY_PATH={root}/usr/lib/{host_isa().triple}")
    commands = {}
    for name, (program, *arguments) in work.items():
        commands[name] = {"glibc": [*start, program, *arguments]}
        for number, form in enumerate(FORMS):
            rewrite(program, form, folder / f"{name}.{number}", sysroot=root)
            commands[name][form] = [*start, folder / f"{name}.{number}", *arguments]
    return commands


def print_times(times):
    print_heading("CPU time relative to glibc's allocator", "job", "glibc, s", *FORMS)
    ratios = {
        job: {form: ratio(each[form], each["glibc"]) for form in FORMS}
        for job, each in times.items()
    }
    for job, each in ratios.items():
        print_row(job, times[job]["glibc"], *each.values())
    means = {form: geometric_mean([each[form] for each in ratios.values()]) for form in FORMS}
    print_row("geometric mean", "", *means.values())
    is_in_order = means[SHARING].median < means[OSCAR].median < means[NAIVE].median
    print(f"\nOscar++ ahead of Oscar ahead of naive: {verdict(is_in_order)}")


def print_memory(peaks):
    print_heading("Peak memory relative to glibc's allocator", "job", "glibc, MB", *FORMS)
    ratios = {
        job: {form: each[form].total / each["glibc"].total for form in FORMS}
        for job, each in peaks.items()
    }
    for job, each in ratios.items():
        print_row(
            job, f"{peaks[job]['glibc'].total / 1e6:.2f}", *map("{:.2f}".format, each.values())
        )
    means = {f: statistics.geometric_mean(each[f] for each in ratios.values()) for f in FORMS}
    print_row("geometric mean", "", *map("{:.2f}".format, means.values()))
    print(f"\nOscar ahead of naive: {verdict(means[OSCAR] < means[NAIVE])}")
    print(f"Oscar++LP ahead of Oscar++: {verdict(means[PREDICTING] < means[SHARING])}")
    print_heading("At those peaks", "job", "form", "private, kB", "shared", "tables", "mappings")
    for job, each in peaks.items():
        for form, peak in each.items():
            print_row(job, form, *(size // 1000 for size in peak[:3]), peak.mappings)


def native(options, folder):
    times, peaks = {}, {}
    for job, commands in jobs(folder).items():
        samples = take_turns(commands, options.rounds, cwd=folder)
        outputs = {sample.output for each in samples.values() for sample in each}
        assert len(outputs) == 1, "the outputs differ"
        times[job] = {form: seconds(each) for form, each in samples.items()}
        peaks[job] = {
            form: peak_footprint(command, times[job][form].median, cwd=folder)
            for form, command in commands.items()
        }
    print_times(times)
    print_memory(peaks)


def scale(options, folder):
    """Filling the table is cheaper than churning it, so linearity is judged after 100,000."""
    title = f"Seconds for allocations under oscar on the emulator, with {ALIVE:,} alive"
    counts = (100_000, 550_000, 1_000_000)
    columns = (*map("{:,}".format, counts), "second 450,000 over first", "target: 1.25")
    print_heading(title, "ISA", *columns)
    for isa in options.isa:
        start = [REWRITELAB, "run", rewritten(workload(isa), OSCAR, folder), "churn"]
        commands = {0: [*start, 0, 1]} | {count: [*start, count, ALIVE] for count in counts}
        empty, few, half, many = take_turns(commands, options.rounds).values()
        growth = ratio(seconds(many, half), seconds(half, few))
        times = (seconds(each, empty) for each in (few, half, many))
        print_row(isa, *times, growth, verdict(growth.median <= 1.25))


PARTS = {"native": native, "scale": scale}

if __name__ == "__main__":
    chosen = parse_options(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        for part in chosen.part:
            PARTS[part](chosen, Path(scratch))
