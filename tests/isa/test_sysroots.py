import os
from pathlib import Path

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.errors import BadInput
from rewritelab.isa.sysroots import find_sysroot, resolve_inside


def test_the_order_of_lookup(isa, tmp_path, monkeypatch):
    monkeypatch.setenv("QEMU_LD_PREFIX", str(tmp_path))
    assert find_sysroot(isa, Path("given")) == Path("given")
    assert find_sysroot(isa) == tmp_path
    monkeypatch.setenv("QEMU_LD_PREFIX", str(tmp_path / "missing"))
    with pytest.raises(BadInput, match="QEMU_LD_PREFIX"):
        find_sysroot(isa)
    monkeypatch.delenv("QEMU_LD_PREFIX")
    cross = Path("/usr", isa.triple)
    assert find_sysroot(isa) in ((cross, Path("/")) if isa == host_isa() else (cross,))


def test_links_stay_inside(tmp_path):
    (tmp_path / "usr/lib").mkdir(parents=True)
    os.symlink("usr/lib", tmp_path / "lib")
    os.symlink("/lib/../lib/real", tmp_path / "usr/lib/loader")
    os.symlink("loop", tmp_path / "loop")
    assert resolve_inside(tmp_path, "/../../lib/loader") == tmp_path / "usr/lib/real"
    assert resolve_inside(tmp_path, "/loop") == tmp_path / "loop"
