"""The plugin trace beside strace, natively, with both writing to a file."""

import shutil
import tempfile
from pathlib import Path

from rewritelab.rewriters import rewrite
from tests.bench import harness

JOBS = {
    "dd": ("if=/dev/zero", "of=/dev/null", "bs=512", "count=25000", "status=none"),
    "find": ("/usr/include", "-size", "+1G"),
}
TARGET = 10


def main():
    options = harness.parse_options(__doc__, JOBS)
    columns = ("job", "calls", "µs a call: plain", "trace", "strace", "times faster")
    harness.print_heading(f"Tracing; target {TARGET} times faster", *columns, "")
    for name in options.part:
        with tempfile.TemporaryDirectory() as folder:
            program, traced = Path(shutil.which(name)), Path(folder, name)
            rewrite(program, "syscall-hook:plugin=trace,output=ours", traced)
            commands = {
                "plain": [program, *JOBS[name]],
                "trace": [traced, *JOBS[name]],
                "strace": ["strace", "-o", "theirs", program, *JOBS[name]],
            }
            samples = harness.take_turns(commands, options.rounds, cwd=folder)
            calls, theirs = (Path(folder, n).read_bytes().count(b"\n") for n in ("ours", "theirs"))
        assert abs(calls - theirs) < calls / 100, "both must have traced the same calls"
        times = {key: harness.seconds(value) for key, value in samples.items()}
        faster = harness.ratio(times["strace"], times["trace"])
        each = (f"{time.median / calls * 1e6:.2f}" for time in times.values())
        harness.print_row(name, calls, *each, faster, harness.verdict(faster.median >= TARGET))


if __name__ == "__main__":
    main()
