"""`bench` beside other tools. No test depends on how long anything takes."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

from rewritelab.bench import peers
from rewritelab.bench.peers import race_engines, race_hooks, race_rewriting
from rewritelab.bench.workloads import Workload, bundled
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from tests.support.commands import lab
from tests.support.schema import assert_described


def moody(how):
    guest = Guest(cached_program([Path(__file__).with_name("moody.c")], host_isa()), (how,))
    return Workload("moody", host_isa(), guest, guest)


def test_a_users_program_through_every_part(tmp_path):
    program = shutil.copy(bundled("sort", host_isa(), Limits()).counted.program, tmp_path / "a<&b")
    parts = [f"--part={part}" for part in ("defenses", "engines", "hooks", "rewriting")]
    outputs = ["--chart", tmp_path / "chart.svg", "--json", tmp_path / "out.json"]
    run = lab("bench", *parts, "--defense", "mardu", "--rounds", 2, *outputs, program, 1)
    assert run.returncode == 0, run
    document = json.loads((tmp_path / "out.json").read_text())
    assert_described(document)
    cost, *races = document["results"]
    assert (cost["thesis"]["ratio"], cost["thesis"]["exact"]) == (1.055, False)
    assert cost["size"]["plain"] == os.path.getsize(program)
    timed = {(race["ours"], race["peer"]): race["time"] for race in races}
    assert timed.pop(("unicorn", "Qiling")) is None
    assert [*timed] == [
        ("unicorn", "qemu"),
        ("unicorn", "native"),
        ("identity", "plain"),
        ("trace", "plain"),
        ("trace", "strace"),
        ("rewrite", "objdump -d"),
    ]
    for time in timed.values():
        ratios = sorted(ours / peer for ours, peer in zip(time["ours"], time["peer"], strict=True))
        assert ratios == [time["least"], time["most"]]
    assert b"Qiling is not installed" in run.stdout
    texts = [each.text or "" for each in ElementTree.parse(tmp_path / "chart.svg").iter()]
    assert {"mardu", f"trace / strace, {host_isa()}", f"{cost['native']['ratio']:.3g}×"} <= {*texts}
    assert any("a paper's own figure" in text for text in texts)


def test_a_heap_defense_gets_a_workload_that_allocates():
    run = lab("bench", "--isa", ISAS[-1], "--defense", "oscar", "--rounds", 1, "--json", "-")
    [result] = json.loads(run.stdout)["results"]
    assert (run.returncode, result["workload"]) == (0, "objects")
    assert result["instructions"]["ratio"] > 1.1


def test_memory_is_that_of_touched_pages():
    def peak(name):
        guest = bundled(name, host_isa(), Limits()).counted
        return run_guest(find_engine("unicorn"), guest).peak_memory

    assert 3 * 4096 <= peak("calls") <= 16 * 4096 < peak("compress")


def test_a_peer_that_does_other_work_has_no_time(tmp_path):
    impostor = tmp_path / "python"
    impostor.write_text("#!/bin/sh\necho something else\n")
    impostor.chmod(0o755)
    races = {race.peer: race for race in race_engines(moody("name"), 1, str(impostor))}
    assert (races["Qiling"].times, races["Qiling"].failure) == (None, None)
    assert "differs from that of native" in races["Qiling"].note
    assert races["qemu"].times


def test_a_hook_that_changes_the_program_fails(monkeypatch):
    other = bundled("sort", host_isa(), Limits()).counted.program
    monkeypatch.setattr(peers, "rewrite", lambda _, __, output, **___: shutil.copy(other, output))
    assert all(race.failure and not race.times for race in race_hooks(moody("1"), 1))


def test_a_job_that_cannot_be_repeated_blames_nobody():
    for race in race_engines(moody("random"), 1, None):
        assert (race.times, race.failure) == (None, None)
        assert "cannot be repeated" in race.note


def test_missing_tools_are_named(monkeypatch):
    workload = moody("name")
    monkeypatch.setenv("PATH", os.devnull)
    notes = [race.note for race in (*race_hooks(workload, 1), *race_rewriting(workload, 1))]
    assert notes == [None, None, "strace is not installed", "objdump is not installed"]
