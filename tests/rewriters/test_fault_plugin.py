"""The plugin fault."""

import errno
import gzip
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewritelab.isa import host_isa
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.syscall_hook.plugins.fault import FAMILIES, FAULT
from tests.support.cache import ROOT
from tests.support.commands import assert_one_line_error, lab, natively
from tests.support.debian import debian_root
from tests.support.guests import current_debian
from tests.support.rewriting import engines_for
from tests.support.tracing import guest, hooked, lines_of, run_in_place

TABLE = (ROOT / "rewriters/syscall_hook/plugins/fault/failures.inc").read_text()
ERRORS = {
    name: errors.split(", ")
    for name, errors in re.findall(r"(?m)^FAILS\((\w+), \w+, (.*)\)", TABLE)
}


def failing(folder, options, isa=None, before=None, **how):
    program = guest("failing", isa or host_isa(), **how)
    return hooked(program, folder, f"plugin=fault,{options}", before)


def outcomes(text):
    return {name: int(error) for name, error in map(str.split, text.decode().splitlines())}


def test_errors_are_in_the_manual():
    pages = debian_root(host_isa(), "manpages-dev") / "usr/share/man/man2"
    # These pages send the reader to another for most of their errors.
    others = {
        "openat2": "open",
        "execveat": "execve",
        "vfork": "fork",
        "sendmmsg": "send",
        "recvmmsg": "recv",
        "fchmodat2": "chmod",
        **dict.fromkeys(("readv", "pread64", "preadv", "preadv2"), "read"),
        **dict.fromkeys(("writev", "pwrite64", "pwritev", "pwritev2"), "write"),
    }
    assert len(ERRORS) == TABLE.count("\nFAILS(")
    for name, errors in ERRORS.items():
        page = gzip.decompress((pages / f"{others.get(name, name)}.2.gz").read_bytes()).decode()
        heading = "RETURN VALUE" if name == "brk" else "ERRORS"
        section = re.search(rf"(?s)\.SH {heading}(.*?)\.SH", page)[1]
        assert set(errors) <= set(re.findall(r"E[A-Z]+", section)), name
        assert set(errors) - {"EINTR", "EAGAIN"}, name


@pytest.mark.parametrize("family", ["device", "network", "process", "memory"])
def test_a_family_fails_and_no_other(family, tmp_path):
    seen = natively(failing(tmp_path, f"{family}=1,seed=1", link="pie"), "families")
    found = outcomes(seen.stdout)
    call = {"device": "ioctl", "network": "socket", "process": "fork", "memory": "mmap"}[family]
    assert errno.errorcode[found.pop(family)] in ERRORS[call]
    assert found.pop("brk") == (errno.ENOMEM if family == "memory" else 0)
    assert found.pop("children") == (family != "process")
    assert (set(found.values()), seen.stderr) == ({0}, b"")


@pytest.mark.parametrize(("chance", "least", "most"), [(1, 100, 100), (0.3, 15, 45)])
def test_a_failed_write_writes_nothing(chance, least, most, tmp_path):
    program = failing(tmp_path, f"fd={chance},seed=2,log=log")
    with open(tmp_path / "out", "wb") as output:
        failures = subprocess.call([program, "files"], stdout=output, cwd=tmp_path)
    assert least <= failures <= most
    assert (tmp_path / "out").read_bytes() == b"x" * (100 - failures)
    seed, _, log = (tmp_path / "log").read_text().partition("\n")
    found = re.findall(r'write\(1, "x", 1\) = -1 (\w+) \(.*?\) \(INJECTED\)', str(lines_of(log)))
    assert (seed, len(found), set(found)) == ("fault: seed=2", failures, set(ERRORS["write"]))


def test_a_seed_gives_each_thread_and_child_the_same_run_everywhere(isa, tmp_path):
    program = failing(tmp_path, "network=0.25,seed=7", isa)
    runs = [run_in_place(engine, program, "crowd") for engine in engines_for(isa)]
    runs.append(run_in_place("unicorn", program, "crowd", schedule=3))
    assert len({(run.status, run.stdout, run.stderr) for run in runs}) == 1
    lines = runs[0].stdout.split()
    assert len(set(lines)) == 6
    assert all(260 < line.count(b".") < 340 for line in lines)


def test_a_drawn_seed_is_told_once_and_replays_through_an_execve(tmp_path):
    program = failing(tmp_path, "network=0.5")
    first, second = (natively(program, "crowd", "again") for _ in range(2))
    assert first.stdout != second.stdout
    assert len(set(first.stdout.split())) == 12
    seed = re.fullmatch(rb"fault: seed=(\d+)\n", first.stderr)[1].decode()
    replay = natively(failing(tmp_path, f"network=0.5,seed={seed}"), "crowd", "again")
    assert (replay.stdout, replay.stderr) == (first.stdout, b"")


def test_without_a_probability_nothing_changes(isa, tmp_path):
    plain = run_in_place("unicorn", guest("failing", isa), "families")
    seen = run_in_place("unicorn", failing(tmp_path, "fd=0,memory=0.0", isa), "families")
    assert (seen.status, seen.stdout, seen.stderr) == (0, plain.stdout, b"")


def test_the_loader_is_spared_unless_asked(tmp_path):
    assert natively(failing(tmp_path, "fd=1,memory=1,seed=1", link="pie")).returncode == 0
    seen = natively(failing(tmp_path, "fd=1,seed=1,startup=fail", link="pie"))
    assert seen.returncode == 127


def test_a_newer_loader_is_spared_too(isa, tmp_path):
    program = failing(tmp_path, "fd=1,memory=1,seed=1", isa, link="pie")
    assert run_in_place("unicorn", program, sysroot=current_debian(isa)).status == 0
    assert run_in_place("unicorn", program, "dlopen", sysroot=current_debian(isa)).status == 1


def test_musl_is_spared_only_while_it_loads(isa, tmp_path):
    program = failing(tmp_path, "memory=1,network=1,seed=1", isa, libc="musl", link="pie")
    seen = run_in_place("unicorn", program, "families", sysroot=debian_root(isa, "musl-dev"))
    found = outcomes(seen.stdout)
    assert (found["memory"], found["network"] != 0, found["fd"]) == (errno.ENOMEM, True, 0)


def test_the_calls_of_a_defense_are_spared(tmp_path):
    program = failing(tmp_path, "memory=1,seed=1,log=log", before="shadow-stack", link="pie")
    assert outcomes(natively(program, "families", cwd=tmp_path).stdout)["memory"] == errno.ENOMEM
    assert (tmp_path / "log").read_text().count("mmap(") == 1


@pytest.mark.parametrize(
    "value",
    ["1.01", "-0.1", "nan", "inf", "", "50%", "0x1", "1e999", "0_1", "١", "1." + "0" * 30 + "1"],
)
def test_what_is_no_probability(value):
    for family in FAMILIES:
        with pytest.raises(BadInput, match="from 0 to 1"):
            FAULT.options[family](family, value)


@given(st.floats(0, 1))
def test_the_guest_gets_a_plain_decimal(chance):
    text = FAULT.options["fd"]("fd", repr(chance))
    assert re.fullmatch(r"1|0|0\.[0-9]{1,18}", text)
    assert float(text) == pytest.approx(chance, abs=1e-18)


@pytest.mark.parametrize("option", ["fd=2", "seed=-1", f"seed={2**64}", "startup=no", "disk=1"])
def test_bad_options_are_refused(option, tmp_path):
    spec = f"syscall-hook:plugin=fault,{option}"
    result = lab("rewrite", guest("failing", host_isa()), "--defense", spec, "-o", tmp_path / "out")
    assert_one_line_error(result, 2, option.partition("=")[0])
    assert not (tmp_path / "out").exists()
