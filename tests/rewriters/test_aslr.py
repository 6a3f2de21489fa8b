"""The whole image moves to a random base, and the program cannot tell."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import Refusal
from rewritelab.oracles.verification import verify_defense
from rewritelab.rewriters import read_manifest, rewrite
from tests.corpus.test_corpus import SAMPLE
from tests.rewriters.test_toolchains import Build, compiled
from tests.support.commands import lab, natively
from tests.support.debian import debian_root
from tests.support.rewriting import assert_passes, engines_for, rewritten
from tests.support.toolchains import compile_guest

SOURCE = "rewriting/whereabouts.c"
BUILDS = {
    "glibc": {"link": "pie"},
    "musl": {"libc": "musl", "link": "pie"},
    "musl-static": {"libc": "musl", "link": "static-pie"},
}


def parse(output):
    facts = defaultdict(list)
    for key, value in (line.split(" ", 1) for line in output.decode().splitlines()):
        facts[key].append(value)
    return facts


def whereabouts(engine, program, seed=0):
    elf = read_elf(program)
    sysroot = debian_root(elf.isa, "musl-dev") if "musl" in (elf.interpreter or "") else None
    seen = run_guest(find_engine(engine), Guest(program, seed=seed, sysroot=sysroot))
    assert (seen.status, seen.stderr) == (0, b""), (engine, seen)
    return parse(seen.stdout)


def check_moves(program, defense, engines, folder):
    output = rewritten(program, defense, folder)
    for engine in engines:
        fixed = whereabouts(engine, program)
        runs = [whereabouts(engine, output, seed) for seed in range(3)]
        assert len({run["base"][0] for run in (fixed, *runs)}) == 4, engine
        if fixed["loader"] != ["0"]:
            assert len({run["loader"][0] for run in (fixed, *runs)}) == 4, engine
        assert len({run["libc"][0] for run in runs}) > 1, engine
        for run in runs:
            assert (run["offsets"], run["exe"]) == (fixed["offsets"], [str(output)])
            # All but the launcher's last page lies in the image, and that page moves too.
            base = int(run["base"][0], 16)
            apart = [m for m in run["mapping"] if not 0 <= int(m, 16) - base < 1 << 30]
            assert len(apart) == 1, engine
        assert not set(runs[0]["mapping"]) & {*runs[1]["mapping"], *fixed["mapping"]}


@pytest.mark.parametrize("build", BUILDS)
def test_everything_moves_and_offsets_stay(build, isa, tmp_path):
    # The kernel knows no sysroot in which to find musl's loader.
    engines = [name for name in engines_for(isa) if (name, build) != ("native", "musl")]
    check_moves(compile_guest(SOURCE, isa, **BUILDS[build]), "aslr", engines, tmp_path)


def test_static_glibc_with_large_pages(tmp_path):
    flags = ("-O2", "-Wl,-z,max-page-size=0x200000")
    program = compile_guest(SOURCE, host_isa(), link="static-pie", flags=flags)
    check_moves(program, "aslr", engines_for(host_isa()), tmp_path)
    assert int(whereabouts("native", tmp_path / "whereabouts.aslr")["base"][0], 16) % 0x200000 == 0


@pytest.mark.parametrize("other", ["shadow-stack", "mardu"])
@pytest.mark.one_isa
def test_it_stacks(other, isa, tmp_path):
    program = compile_guest(SOURCE, isa, link="pie")
    check_moves(program, f"aslr+{other}", engines_for(isa), tmp_path)
    both, alone, rest = (
        read_manifest(read_elf(rewritten(program, defense, tmp_path)))
        for defense in (f"aslr+{other}", "aslr", other)
    )
    assert (both.defense, both.functions) == (f"aslr+{other}", rest.functions)
    assert both.entropy_bits == pytest.approx(alone.entropy_bits + (rest.entropy_bits or 0))


def test_the_base_follows_the_seed(isa, tmp_path):
    output = rewritten(compile_guest(SOURCE, isa, **BUILDS["musl-static"]), "aslr", tmp_path)
    bases = [int(whereabouts("unicorn", output, seed)["base"][0], 16) for seed in range(20)]
    assert int(whereabouts("unicorn", output, 5)["base"][0], 16) == bases[5]
    varying = sum(len({base >> bit & 1 for base in bases}) == 2 for bit in range(64))
    assert 0 <= varying - read_manifest(read_elf(output)).entropy_bits < 1


def test_exceptions_threads_and_libraries_found_by_origin(isa, tmp_path):
    flags = "-O2 -mbranch-protection=standard" if isa.name == "aarch64" else "-O2"
    built = compiled(Build(isa.name, "clang", "pie", flags))
    shutil.copytree(built, tmp_path, symlinks=True, dirs_exist_ok=True)
    rewrite(built / "linked", "aslr", tmp_path / "linked")
    for engine in engines_for(isa):
        # qemu-user 7.2 misaligns a handler's stack on x86_64.
        aside = ["-cancellation_unwinds_the_library"] if engine == "qemu" else []
        assert_passes(engine, tmp_path / "linked", *aside)


def test_a_real_program_is_equivalent_and_its_libraries_are_not_claimed(isa):
    root = debian_root(isa, *SAMPLE)
    guest = Guest(root / "usr/bin/lua5.4", ("-e", "print(('x'):rep(9))"), sysroot=root)
    result = verify_defense(find_engine("unicorn"), guest, "aslr")
    assert (result.verdict, result.compared) == ("equivalent", "syscalls"), result.reason
    assert 0.2 < result.coverage.protected_share < 0.9
    assert any(Path(path).name == "libc.so.6" for path in result.unprotected)


def test_a_loader_run_as_a_command_starts_it_in_place(tmp_path):
    output = rewritten(compile_guest(SOURCE, host_isa(), link="pie"), "aslr", tmp_path)
    run = natively(read_elf(output).interpreter, output)
    assert run.stderr == b"" and parse(run.stdout)["offsets"]


def test_verify_says_so_where_an_engine_does_that():
    root = debian_root(host_isa(), *SAMPLE)
    guest = Guest(root / "usr/bin/lua5.4", ("-v",), sysroot=root)
    native, qemu = (verify_defense(find_engine(e), guest, "aslr") for e in ("native", "qemu"))
    assert (native.verdict, qemu.verdict) == ("untestable", "equivalent")
    assert "aslr cannot act" in native.reason


def test_a_missing_or_false_loader_is_named(tmp_path):
    flags = ("-Wl,--dynamic-linker=./loader",)
    output = rewritten(compile_guest(SOURCE, host_isa(), link="pie", flags=flags), "aslr", tmp_path)
    for words in (b"cannot open the dynamic loader", b"this is no dynamic loader:"):
        run = natively(output, cwd=tmp_path)
        assert run.returncode == 127 and run.stderr.endswith(words + b" ./loader\n")
        (tmp_path / "loader").write_bytes(bytes(100))


@pytest.mark.parametrize("defense", ["aslr", "aslr+shadow-stack"])
def test_refusals(defense, tmp_path):
    def build(link):
        return compile_guest(SOURCE, host_isa(), link=link)

    cases = {
        "fixed-address": build("dynamic"),
        "is a library": build("shared"),
        "already rewritten": rewritten(build("pie"), "aslr", tmp_path),
    }
    for reason, program in cases.items():
        with pytest.raises(Refusal, match=reason):
            rewrite(program, defense, tmp_path / "out")
    assert not list(tmp_path.glob("out*"))


def test_the_command_reports_the_entropy(tmp_path):
    program = compile_guest(SOURCE, host_isa(), link="pie")
    report = tmp_path / "report.json"
    run = lab("rewrite", "--defense", "aslr", "-o", tmp_path / "out", "--json", report, program)
    bits = json.loads(report.read_text())["results"][0]["entropy_bits"]
    assert bits > 29 and f"{bits}  bits of entropy" in run.stdout.decode()
