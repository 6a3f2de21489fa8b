"""A rewrite's libraries are the ones that run, and the program cannot tell."""

import shutil
import subprocess

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.oracles import modules
from rewritelab.oracles.verification import verify, verify_defense, verify_file
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.report import Function, Manifest

MAIN = r"""
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
int answer(void), other(void);
int main(void) {
  char path[4096] = "";
  struct dirent** names;
  if (readlink("/proc/self/exe", path, sizeof path) < 0 || time(NULL) < 0) return 2;
  printf("%d %d\n%s\n", answer(), other(), path);
  *strrchr(path, '/') = 0;
  for (int i = scandir(path, &names, NULL, alphasort); i-- > 0;) puts(names[i]->d_name);
}
"""


@pytest.fixture
def build(work):
    """bin/program has two libraries of its own; out/patched brings another liba.so."""

    def run(answer, *, isa=None, own="../lib", name="patched", search=None):
        def compile_(output, text, *flags):
            (work / output).parent.mkdir(parents=True, exist_ok=True)
            command = [f"{(isa or host_isa()).triple}-gcc", "-xc", "-", "-o", output, *flags]
            subprocess.run(command, input=text.encode(), check=True)

        (work / "bin").mkdir()
        shared = ("-shared", "-fPIC")
        compile_(f"bin/{own}/liba.so", "int answer(void) { return 5; }", *shared)
        compile_(f"bin/{own}/libb.so", "int other(void) { return 7; }", *shared)
        compile_(f"out/{name}.libs/liba.so", f"int answer(void) {{ return {answer}; }}", *shared)
        link = (f"-Lbin/{own}", "-la", "-lb", "-Wl,--enable-new-dtags")
        compile_("bin/program", MAIN, *link, f"-Wl,-rpath,$ORIGIN/{own}")
        path = f"$ORIGIN/{search or name + '.libs'}:$ORIGIN/{own}"
        compile_(f"out/{name}", MAIN, *link, f"-Wl,-rpath,{path}")
        return work / "bin/program", work / "out" / name

    return run


@pytest.fixture
def manifests(monkeypatch):
    """As if `main` and `answer` had been protected."""

    def read(elf):
        found = (s for s in read_elf(elf.path).symbols if s.name in ("main", "answer"))
        return Manifest("x", tuple({Function(s.address, s.size, 0, 0, None) for s in found}))

    monkeypatch.setattr(modules, "read_manifest", read)


def judge(engine, program, rewritten, **options):
    return verify_file(find_engine(engine), Guest(program, **options), rewritten)


@pytest.mark.parametrize("layout", [{}, {"own": "program.libs", "name": "program"}], ids=str)
def test_a_fault_in_a_rewritten_library_is_seen(build, engine, layout):
    result = judge(engine, *build(6, **layout))
    assert result.verdict == "different", result.reason
    assert (result.divergence.original, result.divergence.rewritten) == ("5 7\n", "6 7\n")


def test_the_program_sees_the_same_path_and_folder(build, engine):
    result = judge(engine, *build(5))
    assert (result.verdict, result.rewritten.status) == ("equivalent", 0), result.divergence
    assert not result.rewritten.files


def test_a_sysroot_does_not_outrank_the_rewritten_libraries(build, work, engine):
    program, rewritten = build(6)
    loader = read_elf(program).interpreter
    folder = (work / "root" / loader.lstrip("/")).parent
    folder.mkdir(parents=True)
    (work / "root/lib").mkdir(exist_ok=True)
    shutil.copy(loader, folder)
    for library in (f"/lib/{host_isa().triple}/libc.so.6", work / "lib/liba.so"):
        shutil.copy(library, work / "root/lib")
    result = judge(engine, program, rewritten, sysroot=work / "root")
    assert result.divergence.rewritten == "6 7\n"


def test_coverage_sums_over_modules(build, manifests, isa):
    result = judge("unicorn", *build(5, isa=isa))
    assert (result.verdict, result.coverage.protected, result.coverage.executed) == (
        "equivalent",
        2,
        2,
    )
    reasons = {path.rpartition("/")[2][:4]: why for path, why in result.unprotected.items()}
    assert reasons == {
        "ld-l": "it is the dynamic loader",
        "libb": "it was not rewritten",
        "libc": "it was not rewritten",
    }
    counts = {}
    for block in result.rewritten.profile:
        name = block.module.rpartition("/")[2][:4]
        counts[name] = counts.get(name, 0) + block.instructions * block.executions
    assert result.coverage.instructions == sum(counts[n] for n in ("patc", "liba", "libb", "libc"))
    assert not result.notes


def test_a_library_that_was_passed_over_is_named(build, manifests, work):
    environment = {"LD_LIBRARY_PATH": str(work / "lib")}
    result = judge("unicorn", *build(5), environment=environment)
    assert result.coverage.executed == 1
    assert result.notes == (
        f"the rewritten liba.so was passed over for the original, {work}/lib/liba.so",
    )


def test_a_folder_that_unicorn_cannot_show_is_untestable(build):
    result = judge("unicorn", *build(6, search="patched.libs/../runtime"))
    assert result.verdict == "untestable"
    assert "$ORIGIN/runtime" in result.reason


def test_a_defense_covers_the_libraries(build, isa):
    program, _ = build(5, isa=isa)
    engines = [find_engine("unicorn"), find_engine("qemu")]
    counted, other = verify(engines, Guest(program), "relocate")
    assert counted.verdict == "equivalent", counted.reason
    assert counted.coverage.protected_share > 0.9
    assert list(counted.unprotected) == [read_elf(program).interpreter]
    assert not counted.notes
    assert (other.differences, other.rewritten.status) == ((), 0)


def test_a_library_that_the_rewriter_refused_is_listed_once(build, work):
    program, _ = build(5)
    rewrite(program, "relocate", work / "once")
    shutil.copy(work / "once.libs/libb.so", work / "lib")
    result = verify_defense(find_engine("unicorn"), Guest(program), "relocate")
    assert result.verdict == "equivalent", result.reason
    assert [path.rpartition("/")[2][:4] for path in result.unprotected] == ["ld-l", "libb"]
