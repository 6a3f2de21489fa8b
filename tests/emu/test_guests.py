"""Runs every self-checking guest in tests/guests/ on every engine and ISA.

The native run shows that a guest describes real Linux. Our own engine is excused from nothing.
"""

import re

import pytest

from rewritelab.isa import host_isa
from tests.emu.differences import DIFFERENCES, cases_set_aside
from tests.support.engines import every_engine
from tests.support.guests import assert_passes
from tests.support.toolchains import GUESTS, compile_guest

SOURCES = sorted(path.name for pattern in ("*.c", "*.cc") for path in GUESTS.glob(pattern))

OPTIMIZED = ("-O2", "-funwind-tables")
LARGE_PAGES = (*OPTIMIZED, "-Wl,-z,max-page-size=65536")
BUILDS = {
    "glibc": {},
    "musl": {"libc": "musl"},
    "musl-static-pie": {"libc": "musl", "link": "static-pie"},
    "musl-static-pie-64k": {"libc": "musl", "link": "static-pie", "flags": LARGE_PAGES},
    "glibc-16k": {"flags": (*OPTIMIZED, "-Wl,-z,max-page-size=16384")},
}
OTHER_BUILDS = [
    ("loading.c", "musl"),
    ("loading.c", "musl-static-pie"),
    ("loading.c", "musl-static-pie-64k"),
    ("loading.c", "glibc-16k"),
    ("signals.c", "musl"),
    ("threads.c", "musl"),
    ("executing.c", "musl-static-pie"),
]


def check(program, source, engine, isa, directory, **options):
    arguments = tuple(f"-{case}" for case in cases_set_aside(source, engine, isa))
    assert_passes(program, engine, directory, arguments, **options)


@every_engine
@pytest.mark.parametrize(("source", "build"), [(name, "glibc") for name in SOURCES] + OTHER_BUILDS)
def test_guest(source, build, engine, isa, tmp_path):
    program = compile_guest(source, isa, **{"flags": OPTIMIZED, **BUILDS[build]})
    check(program, source, engine, isa, tmp_path)


def test_every_known_difference_names_a_real_case():
    for difference in DIFFERENCES:
        cases = re.findall(r"CASE\((\w+)\)", (GUESTS / difference.source).read_text())
        assert set(difference.cases) <= set(cases)
        assert difference.engine != "unicorn"


def test_a_failed_check_is_seen(tmp_path):
    program = compile_guest("loading.c", host_isa(), flags=OPTIMIZED)
    with pytest.raises(AssertionError, match="FAILED stack_layout"):
        check(program, "loading.c", "native", host_isa(), tmp_path, environment={"TZ": "CET"})
