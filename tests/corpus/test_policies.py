"""syscall-allowlist and bastion raise no false alarm on binaries, and are not vacuous there."""

import shutil

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import ISAS, find_isa
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.oracles.verification import verify_file
from rewritelab.rewriters import rewrite
from tests.corpus.inputs import write_inputs
from tests.corpus.test_corpus import FULL, PROGRAMS, SAMPLE, csmith_program, debian_guest
from tests.corpus.test_hooked import goroutines, judged, past_the_loader
from tests.emu.differences import cases_set_aside
from tests.rewriters import test_rust as rust
from tests.support import rewriting
from tests.support.debian import busybox, debian_root
from tests.support.guests import current_debian
from tests.support.rewriting import engines_for
from tests.support.toolchains import compile_guest, with_local_loader

ALLOWLIST, BASTION = "syscall-allowlist", "bastion"
EVERY_CALL = "bastion:calls=all"
"""It walks the stack at each call, and so tries far more of the analysis."""
LIMITS = Limits(120)
BARE = ("-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
LINKS = [("glibc", link) for link in ("static", "dynamic", "pie")]
LINKS += [("musl", link) for link in ("static", "static-pie", "pie")]
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")
USUAL_BUILDS = {("glibc", "pie", "-O2", False), ("musl", "static", "-Os", True)}

each_defense = pytest.mark.parametrize(
    "defense", [ALLOWLIST, BASTION, pytest.param(EVERY_CALL, marks=FULL)]
)
strictest = pytest.mark.parametrize(
    "defense", [pytest.param(ALLOWLIST, marks=FULL), pytest.param(BASTION, marks=FULL), EVERY_CALL]
)
on_other_engines = pytest.mark.parametrize(
    ("engine", "isa"),
    [(engine, isa) for isa in ISAS for engine in engines_for(isa) if engine != "unicorn"],
    ids=str,
)


def own_guest(program, isa, folder, *arguments, libc="glibc"):
    root = debian_root(isa, "musl-dev") if libc == "musl" else find_sysroot(isa, None)
    return Guest(program, arguments, directory=folder, sysroot=root, limits=LIMITS)


def assert_passes(engine, guest, defense):
    """For a self-checking guest."""
    assert (
        judged(engine, past_the_loader(engine, guest), defense=defense).rewritten.stdout == b"ok\n"
    )


def builds():
    for libc, link in LINKS:
        for level in LEVELS:
            for bare in (False, True):
                marks = () if (libc, link, level, bare) in USUAL_BUILDS else FULL
                name = f"{libc}-{link}{level}{'-bare' * bare}"
                yield pytest.param(libc, link, (level, *BARE * bare), id=name, marks=marks)


@strictest
@pytest.mark.parametrize(("libc", "link", "flags"), [*builds()])
@pytest.mark.one_isa
def test_every_kind_of_caller(libc, link, flags, defense, isa, tmp_path):
    program = compile_guest("policy/callers.c", isa, libc=libc, link=link, flags=flags)
    assert_passes("unicorn", own_guest(program, isa, tmp_path, libc=libc), defense)


@strictest
@on_other_engines
def test_every_kind_of_caller_on_other_engines(engine, isa, defense, tmp_path):
    program = compile_guest("policy/callers.c", isa, link="pie")
    assert_passes(engine, own_guest(program, isa, tmp_path), defense)


@FULL
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("x86_64", "-fcf-protection=full -fstack-clash-protection -fno-plt"),
        ("x86_64", "-mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none"),
        ("aarch64", "-mbranch-protection=standard -march=armv8.3-a -fstack-clash-protection"),
        ("aarch64", "-fomit-frame-pointer -fno-plt"),
        ("riscv64", "-msave-restore"),
        ("riscv64", "-mexplicit-relocs -mno-relax -fno-plt"),
    ],
)
@pytest.mark.parametrize("bare", [(), BARE], ids=["whole", "bare"])
def test_code_generation_options(name, flags, bare, tmp_path):
    isa = find_isa(name)
    program = compile_guest(
        "policy/callers.c", isa, link="pie", flags=("-O2", *flags.split(), *bare)
    )
    assert_passes("unicorn", own_guest(program, isa, tmp_path), BASTION)


@FULL
@pytest.mark.parametrize("stack", ["bastion+shadow-stack", "bastion+aslr", "bastion+mardu"])
def test_in_a_stack(stack, isa, tmp_path):
    program = compile_guest("policy/callers.c", isa, link="pie")
    assert_passes("unicorn", own_guest(program, isa, tmp_path), stack)


@strictest
@pytest.mark.parametrize("link", ["pie", pytest.param("static", marks=FULL)])
@pytest.mark.one_isa
def test_exceptions(link, defense, isa, tmp_path):
    program = compile_guest("policy/throwing.cc", isa, link=link)
    assert_passes("unicorn", own_guest(program, isa, tmp_path), defense)


@each_defense
@pytest.mark.parametrize("libc", ["glibc", pytest.param("musl", marks=FULL)])
@pytest.mark.one_isa
def test_code_that_is_loaded_later(libc, defense, isa, tmp_path):
    flags = ("-O2", "-DLIBRARY", *["-nostdlib"] * (libc == "musl"))
    library = compile_guest("policy/loading.c", isa, link="shared", flags=flags)
    shutil.copy(library, tmp_path / "library.so")
    program = compile_guest("policy/loading.c", isa, libc=libc, link="pie")
    assert_passes("unicorn", own_guest(program, isa, tmp_path, libc=libc), defense)


@FULL
@each_defense
@pytest.mark.parametrize("link", ["static", "pie"])
@pytest.mark.parametrize(
    "source", ["signals.c", "threads.c", "processes.c", "sockets.c", "unwinding.cc"]
)
def test_the_emulators_guests(source, link, defense, isa, tmp_path):
    program = compile_guest(source, isa, link=link, flags=("-O2", "-funwind-tables"))
    skipped = (f"-{case}" for case in cases_set_aside(source, "unicorn", isa))
    assert_passes("unicorn", own_guest(program, isa, tmp_path, *skipped), defense)


@each_defense
@pytest.mark.parametrize(
    ("package", "command"),
    [
        pytest.param(package, each, id=each.split()[0], marks=() if package == "pigz" else FULL)
        for package, commands in PROGRAMS.items()
        for each in commands
    ],
)
@pytest.mark.one_isa
def test_debian(package, command, defense, isa, tmp_path):
    guest = debian_guest(package, command, isa, tmp_path)
    judged("unicorn", guest, write_inputs(tmp_path), defense)


@FULL
@each_defense
@on_other_engines
@pytest.mark.parametrize("package", SAMPLE)
def test_debian_on_other_engines(package, engine, isa, defense, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a local loader is there
    guest, output = debian_guest(package, *PROGRAMS[package], isa, tmp_path), tmp_path / "out"
    # The policy must come from the sysroot's libraries, which a local loader's guest does not name.
    rewrite(guest.program, defense, output, sysroot=guest.sysroot)
    if engine == "native":
        output = with_local_loader(output, guest.sysroot, tmp_path)
    result = verify_file(
        find_engine(engine), past_the_loader(engine, guest), output, write_inputs(tmp_path)
    )
    assert (result.verdict, result.original.status) == ("equivalent", 0), result


@strictest
@pytest.mark.one_isa
def test_a_static_shell(defense, isa, tmp_path):
    guest = Guest(busybox(isa), ("sh", "script.sh"), directory=tmp_path, limits=LIMITS)
    judged("unicorn", guest, write_inputs(tmp_path)[:400], defense)


@FULL
@each_defense
@pytest.mark.parametrize("options", rust.BUILDS)
def test_rust(options, defense, isa, tmp_path):
    """Its backtrace opens each module, so its calls cannot be compared. It checks itself."""
    rewriting.assert_passes(
        "unicorn", rewriting.rewritten(rust.compiled(isa, options), defense, tmp_path)
    )


@FULL
def test_debians_stripped_static_go(isa, tmp_path):
    guest = own_guest(current_debian(isa) / "usr/bin/shfmt", isa, tmp_path, "-i", "4")
    judged("unicorn", guest, b"if true;then\necho 'hi'|cat\nfi\n" * 20, ALLOWLIST)


@FULL
def test_goroutines_preemption_and_exec(isa, tmp_path):
    guest = own_guest(goroutines(isa, stripped=True), isa, tmp_path, "/proc/self/exe")
    assert b"the child said: 2100000" in judged("unicorn", guest, b"", ALLOWLIST).rewritten.stdout


@FULL
@each_defense
@pytest.mark.parametrize("seed", range(3, 8))
def test_csmith(seed, defense, isa):
    judged("unicorn", Guest(csmith_program(seed, isa), ("1",), limits=LIMITS), b"", defense)


def test_the_policy_of_a_real_program_is_tight(isa, tmp_path):
    guest = debian_guest("pigz", *PROGRAMS["pigz"], isa, tmp_path)
    report = rewrite(guest.program, BASTION, tmp_path / "out", sysroot=guest.sysroot)
    policy = report.modules[0].policy
    assert len(policy.allowed) < policy.known_calls / 3
    assert not {"ptrace", "mount", "listen", "init_module"} & {*policy.allowed}
    # glibc makes each thread repeat a change of IDs, by a number that it keeps in memory.
    assert len(policy.open_sites) <= 4
    assert len(policy.blind_calls) <= 12
