"""Rust programs, from Debian's compiler."""

import subprocess

import pytest

from tests.support.cache import cached
from tests.support.debian import debian_root, debian_tool
from tests.support.rewriting import assert_passes, engines_for, rewriting_defenses, rewritten
from tests.support.toolchains import GUESTS

SOURCE = GUESTS / "rewriting/panics.rs"
BUILDS = [
    "-Copt-level=0 -Cstrip=debuginfo",
    "-Copt-level=3 -Cstrip=symbols -Clto",
    "-Copt-level=s -Cstrip=symbols -Crelocation-model=static -Ctarget-feature=+crt-static",
]


def compiled(isa, options):
    def build(folder):
        library = debian_root(isa, "libstd-rust-dev") / "usr"
        [target] = (library / "lib/rustlib").glob("*-linux-gnu")
        command = [*debian_tool("rustc", "rustc"), "--edition=2021", SOURCE, *options.split()]
        command += [f"--sysroot={library}", f"--target={target.name}", f"-Clinker={isa.triple}-gcc"]
        subprocess.run(command, cwd=folder, check=True)

    return cached("rust", (isa.name, options, SOURCE.read_bytes()), build) / SOURCE.stem


@pytest.mark.full
@pytest.mark.parametrize("defense", rewriting_defenses())
@pytest.mark.parametrize("options", BUILDS)
def test_panics_threads_and_backtraces(options, defense, isa, tmp_path):
    output = rewritten(compiled(isa, options), defense, tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output)
