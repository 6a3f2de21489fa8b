"""Debian's stripped busybox gives the same bytes under `run` as under stock qemu-user."""

import random

import pytest

from tests.support.commands import lab, stock_qemu
from tests.support.debian import busybox

JOBS = {
    "sha256sum": ["sha256sum", "table.txt", "-"],
    "sort": ["sort", "-k2,2n", "-k1,1r"],
    "awk": ["awk", '{ s[$1] += $2 / 7 } END { for (k in s) printf "%s %.9g\\n", k, s[k] }'],
    "sed": ["sed", "-E", r"s/([a-f]+) ([0-9])/\2-\1/; /7$/d", "table.txt"],
    "gzip": ["gzip", "-9", "-c", "table.txt"],
    "failing": ["sort", "missing.txt"],
}


@pytest.mark.parametrize("job", JOBS)
def test_same_as_qemu_user(job, isa, tmp_path):
    draw = random.Random(1)
    lines = (f"{draw.randrange(4096):x} {draw.randrange(10**6)}\n" for _ in range(3000))
    table = "".join(lines).encode()
    (tmp_path / "table.txt").write_bytes(table)
    theirs = stock_qemu(isa, busybox(isa), *JOBS[job], stdin=table, cwd=tmp_path)
    ours = lab("run", busybox(isa), *JOBS[job], stdin=table, cwd=tmp_path)
    assert (theirs.returncode == 0) == (job != "failing") == bool(theirs.stdout)
    assert (ours.returncode, ours.stderr) == (theirs.returncode, theirs.stderr)
    assert ours.stdout == theirs.stdout
