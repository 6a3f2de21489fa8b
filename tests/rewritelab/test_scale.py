"""Jobs, shards and a cluster all give the same results, and an interrupted run keeps its own."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewritelab import cells, cluster_task
from rewritelab.cell_products import make_products
from rewritelab.isa.errors import LabError
from rewritelab.results.shards import choose_shard
from tests.support.commands import REWRITELAB, assert_one_line_error, lab

MATRIX = [
    *("matrix", "--attack", "stack-smash", "--attack", "return-overwrite"),
    *("--defense", "relocate", "--defense", "shadow-stack"),
]


def results_of(*arguments, **options):
    run = lab(*arguments, "--json", "-", **options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.fixture(scope="module")
def whole():
    return results_of(*MATRIX, "--jobs", "1")["results"]


def until(look, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    try:
        return [int(child) for path in lists for child in path.read_text().split()]
    except OSError:  # a thread has just ended
        return []


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.data())
def test_shards_cover_the_work_once_and_keep_groups_together(groups, data):
    count = data.draw(st.integers(1, len(set(groups))))
    work = [str(n) for n in range(len(groups))]
    shards = [choose_shard(work, k + 1, count, groups) for k in range(count)]
    assert sorted(n for shard in shards for n in shard.positions) == list(range(len(work)))
    assert all(shard.positions for shard in shards)
    assert sum(len({groups[n] for n in shard.positions}) for shard in shards) == len(set(groups))
    assert len({shard.plan for shard in shards}) == 1
    assert choose_shard([*work, "more"], 1, 1).plan != shards[0].plan


def test_merged_shards_are_the_whole_run(whole, tmp_path):
    parts = [tmp_path / f"{k}.json" for k in (1, 2)]
    for k, part in enumerate(parts, 1):
        run = lab(*MATRIX, "--shard", f"{k}/2", "--json", part)
        assert b"6 cells on unicorn, seed 1: 6 as expected." in run.stdout
    assert results_of("merge", *reversed(parts))["results"] == whole


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "1/0", "a/b", "1/13"])
def test_a_bad_shard_is_refused(shard):
    assert_one_line_error(lab(*MATRIX, "--shard", shard), 2, "shard")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_an_interruption_keeps_the_finished_cells(number, tmp_path):
    """The second cell would take minutes."""
    arguments = ["--isa", "riscv64", "--attack", "stack-smash", "--jobs", "1"]
    script = (
        "import dataclasses, rewritelab.cli, rewritelab.cli.matrix as m; plan = m.plan_pairs\n"
        "def slowed(*a, **k):\n"
        "    first, second = plan(*a, **k)\n"
        "    return [first, dataclasses.replace(second, trials=1000)]\n"
        "m.plan_pairs = slowed\n"
        "rewritelab.cli.terminal._LOG_INTERVAL = 0\n"
        "rewritelab.cli.main()"
    )
    columns = ["--defense", "canary", "--defense", "none", "--json", tmp_path / "out.json"]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", script, "matrix", *arguments, *columns],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(scratch)},
        start_new_session=True,
    ) as run:
        assert any(line.startswith(b"1/2") for line in run.stderr)
        os.killpg(run.pid, number)
        said = run.stderr.read()
    assert (run.returncode, b"kept the 1 of 2 cells" in said) == (130, True), said
    document = json.loads((tmp_path / "out.json").read_text())
    assert document["interrupted"]
    assert [(r["defense"], r["verdict"]) for r in document["results"]] == [("canary", "blocked")]
    assert not list(scratch.iterdir())


def start(cleanup, folder, *arguments):
    """With a home, a cache and a working folder of its own."""
    folder.mkdir()
    process = subprocess.Popen(
        [REWRITELAB.with_name("dask"), *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        + ["--dashboard-address", "127.0.0.1:0"],
        cwd=folder,
        env={"HOME": str(folder), "TMPDIR": str(folder), "PATH": os.devnull},
        stderr=subprocess.DEVNULL,
    )
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process


def test_a_cluster_gives_the_same_though_a_worker_is_killed(whole, tmp_path):
    note = tmp_path / "scheduler.json"
    with ExitStack() as cleanup:
        start(cleanup, tmp_path / "scheduler", "scheduler", "--port", "0", "--scheduler-file", note)
        until(lambda: note.exists() and note.read_text().endswith("}"))
        address = json.loads(note.read_text())["address"]
        worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
        doomed = start(cleanup, tmp_path / "doomed", *worker)
        command = [REWRITELAB, *MATRIX, "--scheduler", address, "--json", "-"]
        run = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        cleanup.callback(run.kill)

        def batches():
            return [pid for pid in children(doomed.pid) if b"cluster_task" in command_line(pid)]

        [batch] = until(batches)
        start(cleanup, tmp_path / "survivor", *worker)
        doomed.kill()
        output, _ = run.communicate(timeout=300)
        until(lambda: not command_line(batch))
    assert (run.returncode, json.loads(output)["results"]) == (0, whole)
    assert list((tmp_path / "survivor/.cache/rewritelab/programs").iterdir())


def test_a_worker_gets_the_products_under_their_own_path(tmp_path):
    folder = tmp_path / "products"
    products = make_products([], folder)
    (folder / "made").mkdir(parents=True)
    (folder / "made/tool.so").write_bytes(b"made")
    packed = cluster_task.pack_products(products)
    with cluster_task.unpacked(packed, folder):
        pass
    assert (folder / "made/tool.so").exists()  # the sender's own is left alone
    shutil.rmtree(folder)
    with cluster_task.unpacked(packed, folder):
        with cluster_task.unpacked(packed, folder):
            pass
        assert (folder / "made/tool.so").read_bytes() == b"made"
    assert not folder.exists()


def test_a_worker_of_another_version_gives_no_verdict(tmp_path):
    planned = cells.plan(["riscv64"], ["rop"], ["none"])
    batch = replace(cluster_task.Batch.of(planned, make_products([], tmp_path)), digest="older")
    with pytest.raises(LabError, match="another version of rewritelab"):
        cluster_task.run_batch(pickle.dumps(batch), b"")


@pytest.mark.parametrize("address", ["", "bogus://127.0.0.1:1"])
def test_a_bad_scheduler_is_one_line(address):
    run = lab(*MATRIX, "--scheduler", address)
    lines = [line for line in run.stderr.decode().splitlines() if not line.endswith(" done")]
    assert (run.returncode, len(lines), "scheduler" in lines[0]) == (2, 1, True)
