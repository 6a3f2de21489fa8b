"""Our engine beside qemu-user and Qiling: .venv/bin/python -m tests.bench.emulator"""

import subprocess
import tempfile
from pathlib import Path

from tests.bench.harness import (
    Spread,
    measure,
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)
from tests.bench.programs import qemu, real_programs, write_table
from tests.bench.qiling_peer import qiling
from tests.support.commands import REWRITELAB
from tests.support.debian import busybox
from tests.support.toolchains import compile_guest

OURS = [REWRITELAB, "run"]
AWK = "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) } BEGIN { print f(26) }"


def workload(isa, *arguments):
    return [compile_guest(Path(__file__).with_name("workloads.c"), isa), *arguments]


def computing(options, folder):
    title = "CPU-bound programs, whole command; target: within 3× of qemu-user"
    print_heading(title, "ISA", "work", "ours, s", "qemu-user, s", "ratio", "target")
    write_table(folder)
    for isa in options.isa:
        root, jobs = real_programs(isa)
        jobs |= {
            "busybox sha256sum": [busybox(isa), "sha256sum", *["table.txt"] * 8],
            "busybox awk": [busybox(isa), "awk", AWK],
        }
        for name, words in jobs.items():
            commands = {"ours": [*OURS, "--sysroot", root, *words]}
            commands["qemu"] = [*qemu(isa, root), *words]
            ours, theirs = take_turns(commands, options.rounds, cwd=folder).values()
            assert len({sample.output for sample in ours + theirs}) == 1, f"{name}: outputs differ"
            slower = ratio(seconds(ours), seconds(theirs))
            times = (f"{seconds(samples).median:.2f}" for samples in (ours, theirs))
            print_row(isa, name, *times, slower, verdict(slower.median <= 3))


def works(command):
    try:
        return measure(command, stderr=subprocess.DEVNULL).output == b"hello\n"
    except subprocess.CalledProcessError:
        return False


def runners(isa, *arguments):
    """Qiling is left out where it cannot run the program."""
    found = {"ours": OURS, "qemu-user": [f"qemu-{isa}"], "Qiling": qiling()}
    return {
        name: start
        for name, start in found.items()
        if name != "Qiling" or works([*start, *workload(isa, *arguments)])
    }


def rates(options, work, counts, targets):
    """Each runner does the work `counts[name]` times; its time for none is taken off."""
    wanted = " and ".join(f"{factor}× {name}" for name, factor in targets.items())
    columns = ("ours", "qemu-user", "Qiling", "÷ qemu-user", "÷ Qiling", "target")
    print_heading(f"{work} per second; target: {wanted}", "ISA", *columns)
    for isa in options.isa:
        starts = runners(isa, work, 1)
        commands = {
            (name, count): [*start, *workload(isa, work, count)]
            for name, start in starts.items()
            for count in (counts[name], 0)
        }
        samples = take_turns(commands, options.rounds, stderr=subprocess.DEVNULL)
        speed = {}
        for name in starts:
            times = seconds(samples[name, counts[name]], samples[name, 0])
            speed[name] = Spread(tuple(counts[name] / time for time in times.values))
        faster = {name: ratio(speed["ours"], speed[name]) for name in starts}
        met = all(faster[name].median >= targets.get(name, 0) for name in starts)
        figures = (f"{speed[name].median:,.0f}" if name in speed else "fails" for name in counts)
        print_row(isa, *figures, faster["qemu-user"], faster.get("Qiling", "-"), verdict(met))


def system_calls(options, folder):
    counts = {"ours": 3_000_000, "qemu-user": 2_000_000, "Qiling": 20_000}
    rates(options, "getpid", counts, {"qemu-user": 1, "Qiling": 10})


def forking(options, folder):
    rates(options, "fork", {"ours": 10_000, "qemu-user": 300, "Qiling": 50}, {"qemu-user": 10})


def starting(options, folder):
    title = "Hello world, whole command, in ms; target: a quarter of Qiling's time"
    print_heading(title, "ISA", "with options", "ours", "qemu-user", "Qiling", "÷ Qiling", "target")
    for isa in options.isa:
        starts = {"with options": [*OURS, "--seed", 2], **runners(isa)}
        commands = {name: [*start, *workload(isa)] for name, start in starts.items()}
        samples = take_turns(commands, options.rounds, stderr=subprocess.DEVNULL)
        times = {name: seconds(each) for name, each in samples.items()}
        figures = [f"{time.median * 1000:.0f}" for time in times.values()]
        if "Qiling" in times:
            share = ratio(times["ours"], times["Qiling"])
            print_row(isa, *figures, share, verdict(share.median <= 0.25))
        else:
            print_row(isa, *figures, "fails", "-", "-")


def mapping(options, folder):
    title = "Mappings, start-up taken off; target: 100,000 within 15× the time of 10,000"
    print_heading(title, "ISA", "10,000, ms", "100,000, ms", "ratio", "target")
    for isa in options.isa:
        start = [*OURS, "--max-mappings", 200_000]
        # One batch of 10,000 would be lost in the noise of start-up.
        batches = {0: 1, 10**4: 40, 10**5: 4}
        commands = {
            count: [*start, *workload(isa, "map", count, n)] for count, n in batches.items()
        }
        samples = take_turns(commands, options.rounds)
        times = [
            Spread(tuple(t / batches[count] for t in seconds(samples[count], samples[0]).values))
            for count in (10**4, 10**5)
        ]
        growth = ratio(times[1], times[0])
        figures = (f"{time.median * 1000:.0f}" for time in times)
        print_row(isa, *figures, growth, verdict(growth.median <= 15))


def memory(options, folder):
    title = "Peak memory of the engine's process in MB; target: 150 plus what the guest touches"
    print_heading(title, "ISA", "hello world", "4 GiB reserved", "537 MB touched", "target")
    for isa in options.isa:
        jobs = {("touch", 0): 0, ("reserve", 4): 0, ("touch", 512): 512 << 20}
        peaks = {job: measure([*OURS, *workload(isa, *job)]).memory for job in jobs}
        met = all(peaks[job] <= 150e6 + touched for job, touched in jobs.items())
        print_row(isa, *(f"{peak / 1e6:.0f}" for peak in peaks.values()), verdict(met))


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (computing, system_calls, forking, starting, mapping, memory)
}


def main():
    options = parse_options(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as folder:
        for part in options.part:
            PARTS[part](options, Path(folder))


if __name__ == "__main__":
    main()
