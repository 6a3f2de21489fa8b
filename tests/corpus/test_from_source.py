"""Lua and SQLite, built through BASTION's source path, do what their plain builds do."""

import json
import shutil

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.oracles.verification import verify_file
from rewritelab.rewriters.bastion.source import build_protected
from tests.corpus.inputs import write_inputs
from tests.corpus.test_corpus import FULL
from tests.support.commands import lab
from tests.support.debian import debian_root
from tests.support.debian_sources import lua_sources, sqlite_sources
from tests.support.rewriting import engines_for
from tests.support.toolchains import GUESTS


def both_builds(sources, isa, folder, level="-O2"):
    flags = (level, *sources.flags)
    plain, output = folder / "plain", folder / "protected"
    shutil.copy(cached_program(sources.files, isa, libc=True, flags=flags), plain)
    built = build_protected(sources.files, isa, "bastion", output, libc=True, flags=flags)
    assert built.report.modules[0].policy.covers_variables
    return plain, output


def assert_same(builds, arguments, isa, folder):
    """Gives what they printed."""
    for engine in engines_for(isa):
        place = folder / engine
        place.mkdir()
        stdin = write_inputs(place)
        for name in ("system.lua", "system.sql"):
            shutil.copy(GUESTS / "debian" / name, place)
        # The other engines give commands to the host's shell.
        shell = debian_root(isa, "dash") if engine == "unicorn" else None
        guest = Guest(builds[0], arguments, directory=place, sysroot=shell, limits=Limits(240))
        compare = "syscalls" if engine == "unicorn" else "outputs"
        result = verify_file(find_engine(engine), guest, builds[1], stdin, compare)
        said = result.rewritten and result.rewritten.stderr
        assert result.verdict == "equivalent", (engine, result.reason, result.divergence, said)
        assert (result.original.status, said) == (0, b"")
        assert engine != "unicorn" or result.completeness.bypassed == 0
    return result.rewritten.stdout


def assert_lua_works(isa, level, folder):
    builds = both_builds(lua_sources(), isa, folder, level)
    arguments = ("-e", "dofile('work.lua')", "system.lua")
    assert assert_same(builds, arguments, isa, folder).endswith(b"done\n")


@FULL
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_lua(level, isa, tmp_path):
    assert_lua_works(isa, level, tmp_path)


@FULL
@pytest.mark.timeout(1500)
def test_sqlite(isa, tmp_path):
    builds = both_builds(sqlite_sources(), isa, tmp_path)
    arguments = ("-batch", "data.db", ".read work.sql", ".read system.sql")
    assert assert_same(builds, arguments, isa, tmp_path).endswith(b"done\n")


@pytest.mark.parametrize("compare", ["outputs", "syscalls"])
def test_verify_judges_a_build_against_the_plain_one(compare, tmp_path):
    source = GUESTS / "policy/callers.c"
    for name, defense in (("plain", ()), ("protected", ("--defense", "bastion"))):
        options = ("--isa", host_isa(), "--libc", "-I", GUESTS, *defense, "-o", tmp_path / name)
        built = lab("build", *options, source)
        assert built.returncode == 0, built.stderr
    options = ("--json", "-", "--compare", compare, "--rewritten", tmp_path / "protected")
    verified = lab("verify", *options, tmp_path / "plain", cwd=tmp_path)
    [result] = json.loads(verified.stdout)["results"]
    assert (result["verdict"], result["compared"]) == ("equivalent", compare), result["reason"]
    assert result["completeness"]["bypassed"] == 0 < result["completeness"]["hooked"]
    assert 0 < result["coverage"]["executed"] <= result["coverage"]["protected"]
