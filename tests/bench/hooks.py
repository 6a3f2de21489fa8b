"""What syscall-hook costs natively, and its size: .venv/bin/python -m tests.bench.hooks"""

import tempfile
from pathlib import Path

from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.rewriters import rewrite
from tests.bench.harness import (
    Spread,
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)
from tests.bench.programs import SQL, real_programs
from tests.support.commands import lab
from tests.support.toolchains import compile_guest, with_local_loader

HERE = Path(__file__).parent
STARTS = 200
JOIN = SQL.replace("i < 100000", "i < 500000")
"""Long enough for the start, which has a table of its own, not to decide the ratio."""
TRANSACTIONS = (
    "pragma synchronous = off; drop table if exists t; create table t(i, k);"
    + "insert into t values (1, hex(zeroblob(99)));" * 2500
    + "select count(*) from t;"
)
"""Each insert takes locks and writes a journal."""


def loop(isa):
    return compile_guest(HERE / "hooks.c", isa, link="pie")


def hooked(program, folder, plugin="identity", sysroot=None):
    output = folder / f"{program.name}.{Path(plugin).name}"
    rewrite(program, f"syscall-hook:plugin={plugin}", output, sysroot=sysroot)
    return output


def under_each_plugin(program, folder):
    plugin = folder / "libc-plugin"
    if not plugin.exists():
        built = lab("build", "--isa", host_isa(), "--libc", "-o", plugin, HERE / "libc_plugin.c")
        assert built.returncode == 0, built.stderr
    return {
        "identity": hooked(program, folder),
        "a plugin with libc": hooked(program, folder, plugin),
    }


def call(options, folder):
    program = loop(host_isa())
    commands = {"plain": [program, "plain"]}
    commands |= {name: [file, "plain"] for name, file in under_each_plugin(program, folder).items()}
    commands |= {
        "a seccomp filter and SIGSYS": [program, "seccomp"],
        "a trap and SIGILL": [program, "trap"],
        "a ptrace tracer": [program, "ptrace"],
    }
    times = {
        name: Spread(tuple(float(sample.output) for sample in samples))
        for name, samples in take_turns(commands, 3 * options.rounds).items()
    }
    title = "One getppid, in wall time, as the median of 501 short batches"
    print_heading(title, "hook", "ns", "added ns", "ratio", "target: 1.10")
    plain = times.pop("plain")
    print_row("none", f"{plain.median:,.1f}", "", "", "")
    for name, time in times.items():
        added = Spread(tuple(a - b for a, b in zip(time.values, plain.values, strict=True)))
        relative = ratio(time, plain)
        met = verdict(relative.median <= 1.10) if name == "identity" else ""
        print_row(name, f"{time.median:,.1f}", f"{added.median:,.1f}", relative, met)


def start(options, folder):
    program = loop(host_isa())
    files = {"none": program, **under_each_plugin(program, folder)}
    commands = {name: [program, "spawn", STARTS, file] for name, file in files.items()}
    times = {name: seconds(each) for name, each in take_turns(commands, options.rounds).items()}
    title = "Starting and ending a dynamic glibc program"
    print_heading(title, "hook", "ms", "ratio", "target: 5")
    for name, time in times.items():
        relative = ratio(time, times["none"])
        met = verdict(relative.median <= 5) if name == "identity" else ""
        print_row(name, f"{1000 * time.median / STARTS:.2f}", relative, met)


def sqlite3(options, folder):
    root, jobs = real_programs(host_isa())
    program = with_local_loader(jobs["sqlite3"][0], root, folder)
    pair = (program, hooked(program, folder, sysroot=root))
    prefix = ("env", f"LD_LIBRARY_PATH={root}/usr/lib/{host_isa().triple}")
    print_heading("sqlite3 under identity", "work", "plain, s", "ratio", "target: 1.03")
    work = {"a join in memory": (":memory:", JOIN), "2,500 transactions": ("data.db", TRANSACTIONS)}
    for name, arguments in work.items():
        commands = {file: [*prefix, file, *arguments] for file in pair}
        plain, ours = take_turns(commands, 5 * options.rounds, cwd=folder).values()
        assert len({sample.output for sample in plain + ours}) == 1, "the outputs differ"
        relative = ratio(seconds(ours), seconds(plain))
        print_row(name, seconds(plain), relative, verdict(relative.median <= 1.03))


def size(options, folder):
    print_heading("The runtime's code, without a plugin", "ISA", "KiB", "target: 50")
    for isa in options.isa:
        code = read_elf(hooked(loop(isa), folder)).section(".rewritelab.text.hook").file_size
        print_row(isa, f"{code / 1024:.1f}", verdict(code < 50 * 1024))


def main():
    parts = {part.__name__: part for part in (call, start, sqlite3, size)}
    options = parse_options(__doc__, parts)
    with tempfile.TemporaryDirectory() as name:
        for part in options.part:
            parts[part](options, Path(name))


if __name__ == "__main__":
    main()
