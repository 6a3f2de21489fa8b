"""At a limit of the kernel's, oscar ends the program with one line that names it."""

from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from tests.support.commands import lab
from tests.support.rewriting import rewritten, run_on
from tests.support.toolchains import compile_guest

LOW = 1000
HOST_LIMIT = int(Path("/proc/sys/vm/max_map_count").read_text())
WAYS = ("malloc", "free", "mmap", "munmap", "fork", "huge")
OK = (0, b"ok\n", b"")
reaches_host_limit = pytest.mark.skipif(
    HOST_LIMIT > 100_000, reason="this kernel allows too many mappings to use up"
)


def greedy(isa, folder, defense="oscar"):
    return rewritten(compile_guest("heap/limits.c", isa), defense, folder)


def ending(program, how, count, limit=LOW, engine="unicorn"):
    guest = Guest(program, (how, str(count)), limits=Limits(seconds=120, mappings=limit))
    seen = run_guest(find_engine(engine), guest)
    return seen.status, seen.stdout, seen.stderr


def assert_names(words, status, stdout, stderr):
    lines = stderr.decode().splitlines()
    assert (status, stdout, len(lines)) == (127, b"", 1), stderr
    assert words in lines[0]


def limit_of(count):
    return f"the {count} mappings that vm.max_map_count allows"


@pytest.mark.one_isa
@pytest.mark.parametrize("how", WAYS)
def test_the_limit_on_mappings_is_named(how, isa, tmp_path):
    assert_names(limit_of(LOW), *ending(greedy(isa, tmp_path), how, LOW))


@pytest.mark.one_isa
def test_it_is_named_when_a_thread_starts(isa, tmp_path):
    program = greedy(isa, tmp_path)
    for count in range(LOW - 100, LOW - 96):  # a thread takes several, and any may be the last
        assert_names(limit_of(LOW), *ending(program, "thread", count))


@pytest.mark.full
def test_the_emulator_has_the_kernels_default(tmp_path):
    run = lab("run", greedy(host_isa(), tmp_path), "malloc", "72000")
    assert (run.returncode, limit_of(65530) in str(run.stderr)) == (127, True)


@reaches_host_limit
@pytest.mark.parametrize(
    "how", [WAYS[0], *(pytest.param(how, marks=pytest.mark.full) for how in WAYS[1:])]
)
def test_it_is_named_natively(how, tmp_path):
    program = greedy(host_isa(), tmp_path)
    count = HOST_LIMIT * 11 // 10 if how == "malloc" else HOST_LIMIT  # a few aliases are joined
    assert_names(limit_of(HOST_LIMIT), *ending(program, how, count, engine="native"))


@pytest.mark.full
@reaches_host_limit
def test_it_is_named_under_qemu(isa, tmp_path):
    seen = ending(greedy(isa, tmp_path), "malloc", HOST_LIMIT * 11 // 10, engine="qemu")
    assert_names(limit_of(HOST_LIMIT), *seen)


@pytest.mark.one_isa
@pytest.mark.parametrize(("how", "count"), [("mmap-after-free", 800), ("spare", LOW)])
def test_aliases_made_in_advance_give_way(how, count, isa, tmp_path):
    assert ending(greedy(isa, tmp_path), how, count) == OK


@pytest.mark.one_isa
def test_sharing_fits_more_objects(isa, tmp_path):
    program = greedy(isa, tmp_path, "oscar:share=6")
    assert ending(program, "malloc", 5 * LOW) == OK
    assert_names(limit_of(LOW), *ending(program, "malloc", 7 * LOW))


def test_run_and_verify_raise_the_limit(tmp_path):
    plain = compile_guest("heap/limits.c", host_isa())
    commands = {
        "run": ((greedy(host_isa(), tmp_path),), 127),
        "verify": (("--defense", "oscar", plain), 1),
    }
    for command, (words, failure) in commands.items():
        for limit, status in ((LOW, failure), (2 * LOW, 0)):
            run = lab(command, "--max-mappings", str(limit), *words, "malloc", str(LOW))
            assert run.returncode == status, (command, limit, run.stdout, run.stderr)


@pytest.mark.parametrize("engine", ["unicorn", "native"])
def test_the_limit_on_address_space_is_named(engine, tmp_path):
    program = greedy(host_isa(), tmp_path)
    assert ending(program, "ulimit", 100, Limits.mappings, engine) == OK
    assert_names("ulimit -v", *ending(program, "ulimit", 8000, Limits.mappings, engine))


@pytest.mark.one_isa
@pytest.mark.parametrize("defense", ["oscar", "oscar:share=6,predict=on"])
def test_freed_objects_use_up_no_mappings(defense, isa, tmp_path):
    plain = compile_guest("heap/workload.c", isa)
    expected = run_on("unicorn", plain, "churn", "20000", "500")
    guest = Guest(
        rewritten(plain, defense, tmp_path), ("churn", "20000", "500"), limits=Limits(mappings=LOW)
    )
    seen = run_guest(find_engine("unicorn"), guest)
    assert (seen.status, seen.stdout) == (0, expected.stdout), seen.stderr


@pytest.mark.one_isa
def test_prediction_keeps_brief_objects_away_from_lasting_ones(isa, tmp_path):
    """Each lasting object that lies among brief ones holds on to a mapping of its own."""
    plain = compile_guest("heap/workload.c", isa)
    statuses = []
    for defense in ("oscar:share=6", "oscar:share=6,predict=on"):
        program = rewritten(plain, defense, tmp_path)
        guest = Guest(program, ("mixed", "80000", "1500"), limits=Limits(mappings=LOW))
        statuses.append(run_guest(find_engine("unicorn"), guest).status)
    assert statuses == [127, 0]
