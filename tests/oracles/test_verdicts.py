"""Every way to go wrong is caught on every engine, and no accident passes for a verdict."""

import resource
import subprocess

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.isa import ISAS, host_isa
from rewritelab.oracles.verification import verify, verify_defense, verify_file


@pytest.mark.parametrize(
    ("arguments", "kind", "original", "rewritten"),
    [
        (["stdout"], "stdout", "the answer is 42\n", "the answer is 43\n"),
        (["stderr"], "stderr", "", "complaint\n"),
        (["status"], "status", "exit status 0", "exit status 7"),
        (["content", "notes"], "file", "more\n", "twin\n"),
        (["extra", "new"], "file", "not written", "a file of 5 bytes, mode 0644"),
        (["lost", "notes"], "file", "not written", "removed"),
        (["mode", "new"], "file", "a file of 5 bytes, mode 0644", "a file of 5 bytes, mode 0600"),
        (["link", "new"], "file", "a link to a", "a link to b"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_fault_is_named_with_both_sides(
    judge, work, engine, arguments, kind, original, rewritten
):
    result = judge(engine, *arguments)
    assert result.verdict == "different", result.reason
    found = result.divergence
    assert (found.kind, found.original, found.rewritten) == (kind, original, rewritten)
    assert found.path == (str(work / arguments[1]) if kind == "file" else None)
    assert {path.name: path.read_text() for path in work.iterdir()} == {"notes": "mine\n"}


def test_a_crash_is_different(judge, engine):
    assert judge(engine, "signal").differences[-1].rewritten == "killed by SIGABRT"


def test_the_same_crash_is_equivalent_even_where_cores_are_dumped(judge, engine):
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (before[1], before[1]))
    try:
        result = judge(engine, "both-abort")
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, before)
    assert (result.verdict, result.original.signal, result.original.files) == ("equivalent", 6, {})


def test_both_sides_see_the_same_surroundings(judge, engine):
    result = judge(engine, "surroundings", stdin=b"input\n" * 50_000, name="./called")
    assert result.verdict == "equivalent", result.divergence
    assert result.rewritten.stdout.startswith(b"./called\n")
    assert result.rewritten.stdout.count(b"input\n") == 50_000


@pytest.mark.parametrize("mode", ["random", "random-name"])
def test_a_program_that_differs_from_itself_is_untestable(judge, engine, mode):
    result = judge(engine, mode)
    if engine == "unicorn" and "random" in mode:
        # There the twin's own draw changes nothing that the program sees.
        assert result.verdict == "equivalent"
        return
    assert (result.verdict, result.divergence) == ("untestable", None)
    assert "differs from itself" in result.reason


def test_a_printed_heap_address_is_untestable(twins, work, engine):
    result = verify_defense(find_engine(engine), Guest(twins()[0], ("heap",)), "relocate")
    assert result.verdict == "untestable"
    assert "other addresses" in result.reason


def test_a_printed_mapping_address_is_untestable(twins, work, engine):
    program, _ = twins(link="pie")
    extra = {"LD_PRELOAD": "libm.so.6"}
    (result,) = verify([find_engine(engine)], Guest(program, ("mapping",)), program, b"", extra)
    assert result.verdict == "untestable"
    assert "other addresses" in result.reason


def test_other_addresses_hide_no_fault_of_a_dynamic_program(twins, work, engine):
    program, twin = twins(link="pie")
    assert (
        verify_file(find_engine(engine), Guest(program, ("stdout",)), twin).verdict == "different"
    )


def test_noise_in_one_stream_does_not_hide_a_fault_in_another(judge, engine):
    assert judge(engine, "stderr-and-random").divergence.kind == "stderr"


def test_two_hangs_are_not_equivalent(judge, engine):
    result = judge(engine, "both-hang", seconds=0.5)
    assert result.verdict == "untestable"
    assert "time limit" in result.reason


def test_a_rewrite_that_hangs_is_different(judge):
    # The wait must be ten times the original's time, which a busy machine stretches.
    results = (judge("native", "hang", seconds=seconds) for seconds in (1.5, 12))
    result = next(each for each in results if each.verdict != "untestable")
    assert "did not end" in result.divergence.rewritten


def test_a_short_wait_does_not_show_a_hang(judge):
    assert judge("native", "hang", seconds=0.5).verdict == "untestable"


def test_an_illegal_instruction_in_the_original_is_untestable(judge, engine):
    assert judge(engine, "illegal").verdict == "untestable"


def test_an_unsupported_call_is_untestable(judge):
    result = judge("unicorn", "unknown-call")
    assert result.verdict == "untestable"
    assert "9999" in result.reason


def test_an_input_that_the_guest_may_not_read_is_untestable(judge):
    result = judge("unicorn", "read", "/var/lib/dpkg/status")
    assert result.verdict == "untestable"
    assert "--readable" in result.reason


def test_an_engine_that_cannot_run_the_isa_is_untestable(judge):
    foreign = next(isa for isa in ISAS if isa != host_isa())
    assert judge("native", "same", isa=foreign).verdict == "untestable"


@pytest.mark.parametrize("engine", ["qemu", "native"])
def test_a_library_beside_the_program_is_found_and_a_missing_one_is_untestable(work, engine):
    (work / "bin").mkdir()
    (work / "lib").mkdir()
    (work / "a.c").write_text("int answer(void) { return 5; }")
    (work / "b.c").write_text("int answer(void); int main(void) { return answer() + N - N; }")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", "lib/liba.so", "a.c"], check=True)
    for number in "12":
        flags = ["-Llib", "-la", "-Wl,-rpath,$ORIGIN/../lib", f"-O{number}", f"-DN={number}"]
        build_id = f"-Wl,--build-id=0x0{number}"
        subprocess.run(["gcc", "-o", f"bin/{number}", "b.c", *flags, build_id], check=True)

    def verify():
        return verify_file(find_engine(engine), Guest(work / "bin/1"), work / "bin/2")

    result = verify()
    assert (result.verdict, result.original.status) == ("equivalent", 5)
    (work / "lib/liba.so").unlink()
    result = verify()
    assert result.verdict == "untestable"
    assert "liba.so" in result.reason
