"""The whole machine state survives each kind of inserted code."""

import pytest

from rewritelab.isa.elf import read_elf
from rewritelab.rewriters import read_manifest
from tests.support.rewriting import assert_passes, engines_for, rewritten
from tests.support.toolchains import compile_guest

FAR = 8 << 20
BUILDS = {
    "near": {},
    "far-pie": {"libc": "musl", "link": "static-pie", "flags": ("-O2", f"-DFAR={FAR}")},
}
PROBES_AND_DRIVERS = 21


def probes_in(program, output):
    """What the manifest says of each probe and driver, by name."""
    functions = {each.address: each for each in read_manifest(read_elf(output)).functions}
    symbols = read_elf(program).symbols
    return {
        s.name: functions[s.address] for s in symbols if s.name.startswith(("probe_", "drive_"))
    }


@pytest.mark.parametrize("build", BUILDS)
def test_machine_state_survives(build, isa, tmp_path):
    program = compile_guest("rewriting/conformance.c", isa, **BUILDS[build])
    outputs = [rewritten(program, defense, tmp_path) for defense in ("relocate", "shadow-stack")]
    for engine in engines_for(isa):
        for each in (program, *outputs):
            assert_passes(engine, each)

    moved, checked = (probes_in(program, output) for output in outputs)
    for probes in (moved, checked):
        assert len(probes) == PROBES_AND_DRIVERS
        assert {name: f.reason for name, f in probes.items() if f.reason} == {}
    assert all(f.moved_size for f in moved.values())
    if build == "far-pie":
        assert min(abs(f.moved_address - f.address) for f in moved.values()) > FAR
    # A function also counts as protected if it needs no check, so see that the checks are there.
    unchecked = {name for name in moved if checked[name].moved_size <= moved[name].moved_size}
    assert unchecked == {"probe_leaf"}
