"""The peak memory of a native process whose pages may have many aliases.

The resident size counts a page once for each alias. This adds up private pages, shared pages
counted once, page tables and the kernel's record of each mapping. Pages of files are left out.
"""

import os
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

MAPPING_SIZE = 192
"""Of a vm_area_struct, as Dang's thesis counts it."""
LOOKS = 25


class Footprint(NamedTuple):
    private: int = 0
    shared: int = 0
    tables: int = 0
    mappings: int = 0

    @property
    def total(self):
        return self.private + self.shared + self.tables + MAPPING_SIZE * self.mappings


def look(folder, earlier):
    text = (folder / "smaps_rollup").read_text() + (folder / "status").read_text()
    private, shared, tables = (
        int(re.search(rf"^{name}:\s*(\d+) kB", text, re.MULTILINE)[1]) << 10
        for name in ("Pss_Anon", "Pss_Shmem", "VmPTE")
    )
    # A shared page that has no alias for now is in no process's count, but it is still there.
    shared = max(shared, earlier.shared)
    return Footprint(private, shared, tables, (folder / "maps").read_bytes().count(b"\n"))


def peak_footprint(command, seconds, **options):
    """Stops the command for a look at even steps of its CPU time, which is about `seconds`."""
    looks = [Footprint()]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **streams, **options) as child:
        folder, due = Path(f"/proc/{child.pid}"), 0
        while child.poll() is None:
            spent = int((folder / "schedstat").read_text().split()[0]) / 1e9
            if spent >= due:
                due = spent + seconds / LOOKS
                os.kill(child.pid, signal.SIGSTOP)
                state = os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if state.si_code == os.CLD_STOPPED:
                    try:
                        looks.append(look(folder, looks[-1]))
                    finally:
                        os.kill(child.pid, signal.SIGCONT)
            time.sleep(seconds / LOOKS / 2)
    assert child.returncode == 0, command
    return max(looks, key=lambda each: each.total)
