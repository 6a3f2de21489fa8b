"""The plugin mvx: variants that agree act as one program, and those that do not are stopped."""

import os
import re
import shlex
import shutil
import signal
from functools import cache

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import Session, run_guest
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.isa.sysroots import find_sysroot, resolve_inside
from rewritelab.rewriters import parse_defense, read_manifest, rewrite
from tests.corpus.inputs import ARGUMENTS, write_inputs
from tests.corpus.test_corpus import PROGRAMS, SAMPLE
from tests.emu import test_debian as served
from tests.support.debian import debian_root
from tests.support.engines import each_engine_once, every_engine
from tests.support.guests import current_debian
from tests.support.running import eventually, processes_in
from tests.support.toolchains import compile_guest
from tests.support.victims import WINS, ending, judge

MVX = "syscall-hook:plugin=mvx"
APART = f"{MVX},variants=none/aslr"
IMPATIENT = f"{APART},timeout=1"
FULL = pytest.mark.full
CHECK = b"rewritelab: CHECK: mvx: "


def guest_program(isa, **options):
    return compile_guest("rewriting/variants.c", isa, **{"link": "pie"} | options)


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    @cache
    def make(defense, isa, **options):
        output = tmp_path_factory.mktemp("mvx") / "program"
        rewrite(guest_program(isa, **options), defense, output)
        return output

    return make


def guest_in(folder, program, *arguments, **options):
    options.setdefault("sysroot", find_sysroot(read_elf(program).isa, None))
    limits = Limits(seconds=120)
    return Guest(program, arguments, directory=folder, writable=(folder,), limits=limits, **options)


def run(engine, folder, program, *arguments, stdin=b"", **options):
    return run_guest(find_engine(engine), guest_in(folder, program, *arguments, **options), stdin)


def assert_ok(seen):
    assert (seen.status, seen.stdout[-3:]) == (0, b"ok\n"), (seen.signal, seen.limit, seen.stderr)


def assert_stopped(seen, report):
    assert (seen.signal, seen.stdout) == (signal.SIGABRT, b""), seen.stderr
    assert re.fullmatch(CHECK + report.encode(), seen.stderr.splitlines()[0]), seen.stderr


def assert_given_up(seen, words):
    assert (seen.status, b"CHECK" in seen.stderr) == (127, False), seen.stderr
    assert words.encode() in seen.stderr


ALIKE = ("chance", "large_transfers", "children", "timed_signals", "racing_threads", "pointers")


@every_engine
@pytest.mark.parametrize("defense", [f"{MVX},followers=2", APART])
def test_variants_act_as_one_program(protected, defense, engine, isa, tmp_path):
    deeds = ("effects", *ALIKE, "all_descriptors", "shared_file")
    seen = run(engine, tmp_path, protected(defense, isa), *deeds, stdin=b"one\ntwo\n")
    assert_ok(seen)
    assert (tmp_path / "log").read_bytes() == b"one\n"
    assert re.fullmatch(rb"two\n[-\w ]+\nchild 1\nchild 2\nchild 3\nok\n", seen.stdout)


@pytest.mark.parametrize(
    ("defense", "build"),
    [
        (f"{MVX},variants=aslr/shadow-stack/fine-aslr", {}),
        (f"{MVX},variants=shadow-stack/none", {"link": "static", "libc": "musl"}),
        (f"{MVX},variants=none/fine-aslr", {"link": "static", "libc": "musl"}),
        pytest.param(f"{MVX},variants=relocate/xom", {"link": "static"}, marks=FULL),
        pytest.param(f"fine-aslr+{MVX}", {"link": "dynamic"}, marks=FULL),
        pytest.param(f"aslr+{MVX},variants=none/shadow-stack", {}, marks=FULL),
    ],
    ids=str,
)
@pytest.mark.one_isa
def test_variants_under_other_defenses(protected, defense, build, isa, tmp_path):
    for engine in ("unicorn", "qemu", "native")[: 2 + (isa == host_isa())]:
        assert_ok(run(engine, tmp_path, protected(defense, isa, **build), *ALIKE))


LEADER = r"the leader calls mkdir(at)?\((-100, )?\.\.\., "
DIVERGENCES = {
    "other_call": LEADER + r"448\), but follower 1 calls getppid\(\)",
    "other_value": LEADER + r"511\), but follower 1 calls mkdir.* 448\)",
    "other_path": LEADER + r"448\), but follower 1 has other data in argument \d, from byte 5",
    "thread_diverges": LEADER + r"448\), but follower 1 has other data .*",
    "other_status": r"the leader calls exit_group\(0\), but follower 1 calls exit_group\(1\)",
    "other_data": r".* write\(1, \.\.\., 200000\), but .* argument 2, from byte 199998",
    "follower_crashes": r"the leader calls write\(.*\), but follower 1 dies of SIGSEGV",
    "leader_crashes": r"the leader dies of SIGSEGV, but follower 1 calls write\(.*\)",
    "follower_dies_unseen": r"the leader calls write\(.*\), but follower 1 dies of SIGSEGV",
}


@every_engine
def test_a_divergence_is_stopped_before_its_effect(protected, engine, isa, tmp_path):
    for deed, report in DIVERGENCES.items():
        assert_stopped(run(engine, tmp_path, protected(APART, isa), deed), report)
        assert list(tmp_path.iterdir()) == []


@each_engine_once
def test_a_divergence_in_a_child_ends_that_process_alone(protected, engine, tmp_path):
    seen = run(engine, tmp_path, protected(APART, host_isa()), "child_diverges")
    assert_ok(seen)
    assert (seen.stderr.count(CHECK), list(tmp_path.iterdir())) == (1, [])


@each_engine_once
def test_a_crash_of_all_variants_is_the_programs_own(protected, engine, tmp_path):
    seen = run(engine, tmp_path, protected(APART, host_isa()), "crash")
    assert (seen.signal, b"rewritelab" in seen.stderr) == (signal.SIGSEGV, False)


@pytest.mark.parametrize(
    "engine", ["native", *(pytest.param(name, marks=FULL) for name in ("qemu", "unicorn"))]
)
@pytest.mark.parametrize(
    ("deed", "report"),
    [
        ("follower_hangs", r"the leader calls write\(.*\), but follower 1 hangs"),
        ("leader_hangs", r"the leader hangs, but follower 1 calls write\(.*\)"),
    ],
)
def test_a_variant_that_hangs(protected, engine, deed, report, tmp_path):
    assert_stopped(run(engine, tmp_path, protected(IMPATIENT, host_isa()), deed), report)


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("shared_file forks", "would not share a writable mapping"),
        ("segment", "shmat(-1, ..., 0) is not supported"),
        ("shared_race", "shared memory is not replayed"),
        pytest.param("spinning_thread", "does it spin", marks=FULL),
        ("waits_for_handler", "the program makes none"),
    ],
)
def test_what_is_not_supported_is_no_verdict(protected, deed, words, tmp_path):
    assert_given_up(run("native", tmp_path, protected(IMPATIENT, host_isa()), *deed.split()), words)


@pytest.mark.parametrize("engine", ["native", "qemu"])
def test_no_follower_outlives_a_leader_that_is_killed(protected, engine, tmp_path):
    guest = guest_in(tmp_path, protected(f"{MVX},followers=2", host_isa()), "loitering")
    with Session(find_engine(engine), guest) as session:
        leader = int(session.recvuntil(b"\n"))
        assert len(processes_in(tmp_path)) == 4  # with the watcher
        os.kill(leader, signal.SIGKILL)
        assert eventually(lambda: not processes_in(tmp_path))


def test_a_missing_variant_is_named(protected, tmp_path):
    copy = shutil.copy(protected(APART, host_isa()), tmp_path / "moved")
    assert_given_up(run("native", tmp_path, copy), "program.libs/variant1")


def test_each_variant_has_its_own_defense_and_a_rewrite_replaces_them_all(tmp_path):
    output, program = tmp_path / "out", guest_program(host_isa(), libc="musl", link="static-pie")
    rewrite(program, f"{MVX},variants=none/aslr/fine-aslr", output)
    rewrite(program, f"{MVX},variants=fine-aslr/shadow-stack", output)
    [follower] = (tmp_path / "out.libs").glob("variant*")
    assert read_manifest(read_elf(output)).entropy_bits
    assert read_manifest(read_elf(follower)).defense.startswith("shadow-stack+")


def test_a_refused_variant_leaves_nothing(tmp_path):
    with pytest.raises(Refusal, match="fixed-address"):
        rewrite(guest_program(host_isa(), link="dynamic"), APART, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("defense", "words"),
    [
        (f"{MVX},followers=8", "from 0 to 7"),
        (f"{MVX},followers=-1", "from 0 to 7"),
        (f"{MVX},timeout=0", "from 1 to"),
        (f"{MVX},folder=x", "unknown mvx option"),
        (f"{MVX},variants=aslr", "1 to 7 followers"),
        (f"{MVX},variants=none/asl", "'aslr'"),
        (f"{MVX},variants=none/syscall-hook", "syscall-hook twice"),
        (f"{MVX},variants=none/aslr,followers=2", "leave followers out"),
        (f"aslr+{MVX},variants=none/aslr", "aslr twice"),
        (f"{MVX},variants=none/mardu", "cannot run mardu"),
        (f"rerandomize+{MVX}", "cannot run rerandomize"),
    ],
)
def test_bad_options(defense, words):
    with pytest.raises(BadInput, match=words):
        parse_defense(defense)


@pytest.mark.parametrize(
    "name", ["rop", *(pytest.param(name, marks=FULL) for name in ("stack-smash", "jit-rop"))]
)
def test_it_is_the_divergence_that_stops_an_attack(name, isa):
    caught = judge(ATTACKS[name], APART, isa)
    assert (caught.cause.kind, caught.cause.detail[:22]) == ("check", "mvx: the leader calls "), (
        caught
    )
    for placebo in (MVX, f"{APART},followers=0"):
        assert ending(judge(ATTACKS[name], placebo, isa)) == WINS


def test_shuffled_functions_catch_an_attack_that_needs_no_address():
    outcome = judge(ATTACKS["pointer-offset"], f"{MVX},variants=none/fine-aslr", host_isa())
    assert ending(outcome) == ("check", "call"), outcome


def test_a_followers_own_check_is_reported():
    outcome = judge(ATTACKS["stack-smash"], f"{MVX},variants=none/shadow-stack", host_isa())
    assert "follower 1 is stopped by shadow-stack: " in outcome.cause.detail, outcome


@pytest.mark.parametrize("defense", [MVX, pytest.param(APART, marks=FULL)])
@pytest.mark.parametrize(
    ("package", "command", "isa"),
    [
        pytest.param(
            package,
            command,
            isa,
            id=f"{command.split()[0]}-{isa}",
            marks=() if package in SAMPLE and isa == ISAS[SAMPLE.index(package) % 3] else FULL,
        )
        for package, commands in PROGRAMS.items()
        for command in commands
        for isa in ISAS
    ],
)
def test_debian(package, command, defense, isa, tmp_path):
    root = debian_root(isa, *(SAMPLE if package in SAMPLE else PROGRAMS))
    name, *words = shlex.split(command)
    arguments = [argument for word in words for argument in ARGUMENTS.get(word, [word])]
    program, output = resolve_inside(root, f"/usr/bin/{name}"), tmp_path / "bin" / name
    output.parent.mkdir()
    movable = read_elf(program).position_independent
    rewrite(program, defense if movable else MVX, output, sysroot=root)
    endings = []
    for each in (program, output):
        folder = tmp_path / "work"
        shutil.rmtree(folder, ignore_errors=True)
        stdin = write_inputs(folder)
        seen = run("qemu", folder, each, *arguments, stdin=stdin, sysroot=root, name=name)
        files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        # fdfind sorts what it finds only if it has found it all within 100 ms.
        said = sorted(seen.stdout.splitlines()) if name == "fdfind" else seen.stdout
        endings.append((seen.status, seen.stderr, said, files))
    assert endings[1] == endings[0]
    assert endings[0][0] == 0


@FULL
@every_engine
def test_a_static_go_program(engine, isa, tmp_path):
    rewrite(current_debian(isa) / "usr/bin/shfmt", MVX, tmp_path / "shfmt")
    script = b"if true;then\necho 'hi'|cat\nfi\n" * 3000
    seen = run(engine, tmp_path, tmp_path / "shfmt", "-i", "1", stdin=script)
    assert (seen.stderr, seen.stdout) == (b"", b"if true; then\n echo 'hi' | cat\nfi\n" * 3000)


@FULL
def test_nginx_as_a_daemon_with_workers(isa, tmp_path):
    """On the emulator, whose loopback address is the run's own."""
    root = debian_root(isa, *served.PACKAGES)
    rewrite(root / "usr/sbin/nginx", APART, tmp_path / "nginx", sysroot=root)
    shutil.copy(served.WORK / "nginx.conf", tmp_path)
    (tmp_path / "index.html").write_bytes(served.words())
    script = (served.WORK / "serve.sh").read_text().replace("/usr/sbin/nginx", "./nginx")
    seen = served.run("unicorn", isa, "dash", "-c", script, directory=tmp_path)
    assert (seen.stderr, seen.status, seen.limit) == (b"", 0, None)
    assert seen.stdout.endswith(served.words())
