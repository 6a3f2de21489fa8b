"""Each compiler, optimization level and kind of linking, with code that crosses modules."""

import itertools
import shutil
import subprocess
from typing import NamedTuple

import pytest

from rewritelab.isa import ISAS, find_isa
from rewritelab.rewriters import rewrite
from tests.support.cache import cached
from tests.support.rewriting import assert_passes, engines_for, rewriting_defenses
from tests.support.toolchains import GUESTS

SOURCES = GUESTS / "rewriting"
LINKS = {
    "static": ("-static", "-no-pie", "-DSTATIC"),
    "static-pie": ("-static-pie", "-fPIE", "-DSTATIC"),
    "fixed": ("-no-pie", "-fno-PIE"),
    "pie": ("-pie", "-fPIE"),
}


class Build(NamedTuple):
    isa: str
    compiler: str
    link: str
    flags: str

    def __str__(self):
        return "-".join(self).replace(" ", "")


SAMPLE = (
    Build("x86_64", "clang", "fixed", "-O3 -s -fcf-protection=full"),
    Build("x86_64", "gcc", "static", "-Os -s"),
    Build("aarch64", "clang", "pie", "-O2 -mbranch-protection=standard"),
    Build("riscv64", "gcc", "fixed", "-Os -s -msave-restore"),
)
OPTIONS = {
    "x86_64": ("-mtls-dialect=gnu2", "-fcf-protection=full -Wl,-z,ibtplt", "-mcmodel=large"),
    "aarch64": ("-mtls-dialect=trad", "-mbranch-protection=standard", "-mcmodel=tiny"),
    "riscv64": ("-msave-restore", "-mno-relax", "-mexplicit-relocs"),
}
COMMON_OPTIONS = (
    "-ftls-model=initial-exec",
    "-fno-plt -Wl,-z,now",
    "-Wl,-z,pack-relative-relocs,--hash-style=sysv,--disable-new-dtags",
    "-fstack-protector-all -fno-omit-frame-pointer -Wl,-z,noseparate-code",
)
CLANG_OPTIONS = (
    "-Oz -mllvm -enable-machine-outliner",
    "-O2 -ffunction-sections -fno-optimize-sibling-calls -fpatchable-function-entry=4,2",
)


def all_builds():
    levels = ("-O0", "-O1 -s", "-O2", "-O2 -s", "-O3 -s", "-Os -s")
    for isa in (isa.name for isa in ISAS):
        for compiler, link, level in itertools.product(("gcc", "clang"), LINKS, levels):
            # Debian 12's glibc has no start file for it.
            if (isa, link) != ("riscv64", "static-pie"):
                yield Build(isa, compiler, link, level)
        for option in (*OPTIONS[isa], *COMMON_OPTIONS):
            yield Build(isa, "gcc", "pie", f"-O2 -s {option}")
        for option in CLANG_OPTIONS:
            yield Build(isa, "clang", "pie", f"-s {option}")
    yield Build("x86_64", "clang", "pie", "-O2 -s -mretpoline")
    yield Build("x86_64", "gcc", "pie", "-O2 -s -fuse-ld=gold -Wl,--icf=safe")


def compiler_for(build, language):
    triple = find_isa(build.isa).triple
    if build.compiler == "gcc":
        return [f"{triple}-{'g++' if language == 'c++' else 'gcc'}"]
    # lld 14 cannot relax riscv64 code, which the start files ask for.
    linker = [] if build.isa == "riscv64" else ["-fuse-ld=lld"]
    return ["clang++" if language == "c++" else "clang", f"--target={triple}", *linker]


def compiled(build):
    """A folder with `linked`, its libraries in lib/, and `control_flow`."""
    flags = ["-w", "-funwind-tables", *build.flags.split()]
    if (build.isa, build.link) == ("riscv64", "static"):
        flags.append("-DNO_IFUNC")  # Debian 12's glibc does not apply them there
    program, library, plugin = (
        SOURCES / f"linked{part}.cc" for part in ("", "_library", "_plugin")
    )
    cxx, link = [*compiler_for(build, "c++"), *flags], [*LINKS[build.link], "-pthread"]
    commands = [
        [*compiler_for(build, "c"), *flags, *link, SOURCES / "control_flow.c", "-o", "control_flow"]
    ]
    if "-DSTATIC" in link:
        commands.append([*cxx, *link, program, library, "-o", "linked"])
    else:
        shared, uses = ["-shared", "-fPIC"], ["-Llib", "-llinked"]
        if "-mbranch-protection=standard" in flags:
            shared.append("-nostartfiles")  # they lack BTI, so it would not be enforced
        commands += [
            [*cxx, *shared, library, "-o", "lib/liblinked.so"],
            [*cxx, *shared, plugin, *uses, "-o", "lib/libplugin.so"],
            [*cxx, *link, program, *uses, "-Wl,-rpath,$ORIGIN/lib", "-o", "linked"],
            ["ln", "-s", "liblinked.so", "lib/libalias.so"],
            ["cp", "lib/libplugin.so", "outside.so"],
        ]

    def fill(folder):
        (folder / "lib").mkdir()
        for command in commands:
            subprocess.run(command, cwd=folder, check=True)

    texts = [path.read_bytes() for path in (GUESTS / "check.h", *sorted(SOURCES.iterdir()))]
    return cached("toolchains", (str(commands).replace(str(SOURCES), ""), texts), fill)


def check(build, name, defense, folder):
    built, first = compiled(build), folder / "first"
    first.mkdir()
    report = rewrite(built / name, defense, first / name)
    left = [module.path.name for module in report.unprotected]
    # A layout that changes cannot follow a library that may be closed again.
    excused = ("ld-", "libplugin") if defense.startswith(("rerandomize", "mardu")) else "ld-"
    assert [name for name in left if not name.startswith(excused)] == []
    for module in report.modules:
        checked = subprocess.run(["readelf", "-aW", module.output], capture_output=True, check=True)
        assert checked.stderr == b""
    moved = first.rename(folder / "moved")
    if (built / "outside.so").exists():
        shutil.copy(built / "outside.so", moved)
    for engine in engines_for(find_isa(build.isa)):
        # qemu-user 7.2 misaligns a handler's stack on x86_64, which the original does not survive.
        aside = (
            ["-cancellation_unwinds_the_library"]
            if engine == "qemu" and build.isa == "x86_64"
            else []
        )
        assert_passes(engine, moved / name, *aside)


@pytest.mark.parametrize("build", SAMPLE, ids=str)
def test_a_sample(build, tmp_path):
    check(build, "linked", "shadow-stack", tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("defense", rewriting_defenses())
@pytest.mark.parametrize("name", ["linked", "control_flow"])
@pytest.mark.parametrize("build", [*SAMPLE, *all_builds()], ids=str)
def test_every_build(build, name, defense, tmp_path):
    check(build, name, defense, tmp_path)
