"""`rewrite` beside `objdump -d`: .venv/bin/python -m tests.bench.rewriter"""

import subprocess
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
from tests.support.cache import cached
from tests.support.commands import REWRITELAB
from tests.support.debian import busybox


def large_program(isa, size):
    """A stripped static program of at least `size` bytes, made of copies of libstdc++."""

    def link(folder):
        def tool(name, *arguments):
            subprocess.run([f"{isa.triple}-{name}", *arguments], cwd=folder, check=True)

        (folder / "main.cc").write_text("int main() {}\n")
        whole = ["-Wl,--force-group-allocation,--whole-archive", "-l:libstdc++.a"]
        tool("g++", "-r", *whole, "-o", "copy.o")
        # With every name local, the copies do not clash. Unique symbols must be weakened first.
        tool("objcopy", "--strip-debug", "--weaken", "copy.o")
        tool("objcopy", "--keep-global-symbol=main", "copy.o")
        # The program never runs. With libc, so many copies would overflow aarch64's GOT.
        libraries = ["-nostdlib", "-Wl,--unresolved-symbols=ignore-all,-e,main"]
        copies = 1
        while True:
            tool("g++", "-static", "-s", *libraries, "main.cc", *["copy.o"] * copies, "-o", "large")
            if (reached := (folder / "large").stat().st_size) >= size:
                return
            copies = max(copies + 1, copies * size // reached)

    return cached("bench", ("bare", isa.name, size), link) / "large"


def compare(isa, name, program, defense, rounds, output):
    commands = {
        "rewrite": [REWRITELAB, "rewrite", "--defense", defense, "-o", output, program],
        "objdump": [f"{isa.triple}-objdump", "-d", program],
        "start-up": [REWRITELAB, "rewrite", "--help"],
    }
    quiet = {"keep_output": False, "stderr": subprocess.DEVNULL}
    ours, theirs, idle = take_turns(commands, rounds, **quiet).values()
    size = program.stat().st_size
    slower = ratio(seconds(ours), seconds(theirs))
    growth = (max(run.memory for run in ours) - min(run.memory for run in idle)) / size
    times = (f"{seconds(samples).median:.2f}" for samples in (ours, theirs))
    met = verdict(slower.median <= 1 and growth <= 20)
    print_row(isa, f"{name}, {size / 1e6:.1f} MB", *times, slower, f"{growth:.1f}", met)


def main():
    options = parse_options(__doc__, ["shadow-stack", "relocate"])
    columns = ("ISA", "file", "rewrite, s", "objdump, s", "ratio", "memory ÷ size", "target")
    with tempfile.TemporaryDirectory() as folder:
        for defense in options.part:
            target = "no slower than objdump -d, and 20× the file's size in memory above start-up"
            print_heading(f"{defense}; target: {target}", *columns)
            for isa in options.isa:
                small = busybox(isa)
                large = large_program(isa, 10 * small.stat().st_size)
                for name, program in (("busybox", small), ("libstdc++ copies", large)):
                    compare(isa, name, program, defense, options.rounds, Path(folder, "out"))


if __name__ == "__main__":
    main()
