"""Debian's stripped busybox keeps working under a shadow stack, in the lab and outside it."""

import gzip
import hashlib
import json
import random

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import ISAS, host_isa
from rewritelab.oracles.verification import verify_file
from rewritelab.rewriters import rewrite
from tests.support.commands import lab, natively, stock_qemu
from tests.support.debian import busybox

NUMBERS = random.Random(1).sample(range(1_000_000), 2000)
LINES = [f"{number} line\n".encode() for number in NUMBERS]
TEXT = b"".join(LINES)

# Python works out each answer, so two runs that fail alike cannot pass.
JOBS = {
    "sha256sum": ([], f"{hashlib.sha256(TEXT).hexdigest()}  -\n".encode()),
    "sort": ([], b"".join(sorted(LINES))),
    "awk": (["{ sum += $1 } END { print sum }"], f"{sum(NUMBERS)}\n".encode()),
    "sed": ([r"s/l\(i*\)ne$/<\1>/"], TEXT.replace(b"line", b"<i>")),
    "gzip": (["-c"], TEXT),
}


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    made = {}

    def get(isa):
        if isa not in made:
            made[isa] = tmp_path_factory.mktemp("protected") / "busybox"
            rewrite(busybox(isa), "shadow-stack", made[isa])
        return made[isa]

    return get


def assert_right_answer(applet, stdout):
    assert (gzip.decompress(stdout) if applet == "gzip" else stdout) == JOBS[applet][1]


@pytest.mark.parametrize("applet", JOBS)
def test_equivalent_with_nearly_all_instructions_protected(protected, work, isa, applet):
    guest = Guest(busybox(isa), (applet, *JOBS[applet][0]))
    result = verify_file(find_engine("unicorn"), guest, protected(isa), TEXT)
    assert result.verdict == "equivalent", (result.reason, result.differences)
    assert result.coverage.protected_share >= 0.95
    assert_right_answer(applet, result.rewritten.stdout)


def test_the_command_rewrites_and_compares_written_files(work, isa):
    (work / "text").write_bytes(TEXT)
    process = lab(
        "verify", "--defense", "shadow-stack", "--json", "-", busybox(isa), "gzip", "text"
    )
    (result,) = json.loads(process.stdout)["results"]
    assert (process.returncode, result["verdict"]) == (0, "equivalent"), result
    assert result["coverage"]["protected_share"] >= 0.95
    assert result["rewritten"]["files"] == [str(work / "text"), str(work / "text.gz")]
    assert sorted(path.name for path in work.iterdir()) == ["notes", "text"]


@pytest.mark.parametrize("applet", JOBS)
def test_runs_under_stock_qemu(protected, isa, applet):
    process = stock_qemu(isa, protected(isa), applet, *JOBS[applet][0], stdin=TEXT, env={})
    assert (process.returncode, process.stderr) == (0, b"")
    assert_right_answer(applet, process.stdout)


@pytest.mark.parametrize("applet", JOBS)
def test_runs_natively(protected, applet):
    process = natively(protected(host_isa()), applet, *JOBS[applet][0], stdin=TEXT, env={})
    assert (process.returncode, process.stderr) == (0, b"")
    assert_right_answer(applet, process.stdout)


@pytest.mark.parametrize(
    ("engine", "target"), [*(("qemu", isa) for isa in ISAS), ("native", host_isa())], ids=str
)
def test_host_engines_compare_the_compressed_file(protected, work, engine, target):
    (work / "text").write_bytes(TEXT)
    guest = Guest(busybox(target), ("gzip", "text"))
    result = verify_file(find_engine(engine), guest, protected(target))
    assert result.verdict == "equivalent", (result.reason, result.differences)
    assert gzip.decompress(result.rewritten.files[str(work / "text.gz")].content) == TEXT
    assert sorted(path.name for path in work.iterdir()) == ["notes", "text"]
