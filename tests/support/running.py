"""For tests that talk to `rewritelab run` while it runs."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from rewritelab.isa import host_isa
from tests.support.cache import ROOT
from tests.support.commands import REWRITELAB
from tests.support.toolchains import compile_guest


def behave(isa=None, **options):
    return compile_guest(ROOT / "tests/rewritelab/behave.c", isa or host_isa(), **options)


@contextmanager
def running(*arguments, **options):
    """`rewritelab run ARGUMENTS` in a session of its own, with pipes unless `options` differ."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [REWRITELAB, "run", *map(str, arguments)]
    with subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def processes_in(folder):
    """The live processes whose working directory is `folder`, whatever their name or parent."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "cwd") == str(folder):
                found.append(int(process.name))
    return found
