"""The probes find what the test guests show, and `doctor` reports it."""

import json
import os

from rewritelab.isa import ISAS, host_isa
from tests.support.commands import lab

OURS = {"execute-only", "fixed-addresses", "repeatable", "instruction-counts"}
OURS |= {"mremap-alias", "vfork", "execve", "vdso"}


def test_each_engine_has_its_own_capabilities():
    result = lab("doctor", "--json", "-")
    found = {(row["engine"], row["isa"]): row for row in json.loads(result.stdout)["results"]}
    assert result.returncode == 0
    for isa in ISAS:
        assert set(found["unicorn", isa.name]["capabilities"]) >= OURS
        assert OURS & set(found["qemu", isa.name]["capabilities"]) <= {"fixed-addresses", "vdso"}
        assert "call-monitor" not in found["unicorn", isa.name]["capabilities"]
        assert "call-monitor" not in found["qemu", isa.name]["capabilities"]
        assert (found["native", isa.name]["obstacle"] is None) == (isa == host_isa())
    native = set(found["native", host_isa().name]["capabilities"])
    assert (
        native >= {"mremap-alias", "vfork", "execve", "call-monitor"} and "repeatable" not in native
    )


def test_doctor_says_how_to_get_what_is_missing(tmp_path):
    result = lab("doctor", env=os.environ | {"PATH": str(tmp_path)})
    assert result.returncode == 0
    assert b"sudo apt-get install qemu-user" in result.stdout and b"execute-only" in result.stdout
