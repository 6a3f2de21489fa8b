"""BASTION on binaries."""

import json
import os
import random

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import parse_defense
from rewritelab.rewriters.bastion.options import Settings
from rewritelab.rewriters.call_policy.calls import call_numbers
from tests.support.commands import lab
from tests.support.debian import debian_root
from tests.support.guarding import abuser, distance, guarded, outcome
from tests.support.rewriting import assert_passes, engines_for, run_on
from tests.support.toolchains import GUESTS, compile_guest

POINTER = "was entered through a pointer, and the program has none to it"


def test_each_abuse_is_named_by_its_context(isa, tmp_path):
    program = abuser(isa)
    output, policy = guarded(program, "bastion", tmp_path)
    types = {call.name: call.call_type for call in policy.calls}
    assert (types["fchmod"], types["mprotect"]) == ("not-callable", "directly-callable")
    expected = {
        ("call", "fchmod"): "call-type: fchmod: the program never makes this call",
        ("call", "mprotect"): f"call-type: mprotect: mprotect {POINTER}",
        ("jump", "mprotect"): f"call-type: mprotect: mprotect {POINTER}",
        ("point", "finish"): f"control-flow: mprotect: finish {POINTER}",
        ("return", "finish"): "control-flow: mprotect: finish was ",
    }
    for engine in engines_for(isa):
        assert outcome(engine, output) == "reached"
        for (how, target), line in expected.items():
            seen = outcome(engine, output, how, distance(program, target))
            assert seen.startswith(f"bastion: {line}")
    for how, target in expected:
        assert outcome("unicorn", program, how, distance(program, target)) == "reached"


@pytest.mark.parametrize("link", ["static", "dynamic"])
def test_a_fixed_address_program_is_held_as_tightly(isa, link, tmp_path):
    program = abuser(isa, link=link)
    output, policy = guarded(program, "bastion:contexts=control-flow", tmp_path)
    assert next(c for c in policy.calls if c.name == "mprotect").call_type == "directly-callable"
    assert outcome("unicorn", output) == "reached"
    assert POINTER in outcome("unicorn", output, "point", distance(program, "finish"))


def test_a_constant_must_arrive_as_its_call_site_gives_it(isa, tmp_path):
    program = cached_program([GUESTS / "guarding/constants.c"], isa)
    output, _ = guarded(program, "bastion:contexts=arguments", tmp_path)
    for engine in engines_for(isa):
        assert outcome(engine, output) == "reached"
        assert outcome(engine, output, "corrupt") == (
            "bastion: arguments: fchmod: argument 2 is 0x1ff, "
            "and its call site gives the constant 0x184"
        )
    others, _ = guarded(program, "bastion:contexts=call-type/control-flow", tmp_path)
    assert outcome("unicorn", others, "corrupt") == "reached"


def test_constants_are_read_as_the_compiler_wrote_them(isa, tmp_path):
    chance = random.Random(1)
    numbers = [chance.getrandbits(bits) for bits in (5, 11, 16, 31) for _ in range(4)]
    numbers += [-1, -77, 0xFF00, 0x0F0F0F0F, 0x7FFFF800]
    calls = "".join(f"  sink += fchmod(-1, {number});\n" for number in numbers)
    source = tmp_path / "numbers.c"
    source.write_text(
        "#include <sys/stat.h>\n#include <unistd.h>\nvolatile long sink;\n"
        f'int main(void) {{\n{calls}  return write(1, "ok\\n", 3) != 3;\n}}\n'
    )
    output, policy = guarded(compile_guest(source, isa), "bastion", tmp_path)
    assert_passes("unicorn", output)
    [call] = [each for each in policy.calls if each.name == "fchmod"]
    found = [caller.arguments[1] for way in call.ways for caller in way.callers]
    known = [(text, number) for text, number in zip(found, numbers, strict=True) if text]
    assert len(known) >= len(numbers) - 3
    assert all((int(text, 0) - number) % 2**32 == 0 for text, number in known)


@pytest.mark.parametrize(
    ("libc", "link", "level"),
    [
        ("glibc", "pie", "-O2"),
        ("musl", "static", "-O0"),
        ("musl", "static-pie", "-Os"),
        ("musl", "pie", "-O2"),
        pytest.param("glibc", "static", "-O3", marks=pytest.mark.full),
        pytest.param("glibc", "dynamic", "-O1", marks=pytest.mark.full),
    ],
)
@pytest.mark.one_isa
def test_sound_ways_raise_no_alarm(isa, libc, link, level, tmp_path):
    program = compile_guest("guarding/ways.c", isa, libc=libc, link=link, flags=(level, "-s"))
    sysroot = debian_root(isa, "musl-dev") if (libc, link) == ("musl", "pie") else None
    output, _ = guarded(program, "bastion:calls=all", tmp_path, sysroot=sysroot)
    for engine in engines_for(isa)[: 2 if sysroot else None]:
        seen = run_on(engine, output, sysroot=sysroot)
        assert (seen.status, seen.stdout, seen.stderr) == (0, b"ok\n", b""), engine


@pytest.mark.parametrize("others", ["aslr", "shadow-stack", "fine-aslr", "mardu"])
def test_it_stacks(isa, others, tmp_path):
    program = compile_guest("guarding/ways.c", isa, libc="musl", link="static-pie")
    assert_passes("unicorn", guarded(program, f"{others}+bastion:calls=all", tmp_path)[0])


def test_it_still_stops_when_stacked(isa, tmp_path):
    program = abuser(isa)
    output, _ = guarded(program, "shadow-stack+bastion", tmp_path)
    assert outcome("qemu", output) == "reached"
    assert POINTER in outcome("qemu", output, "call", distance(program, "mprotect"))


def test_the_user_chooses_the_sensitive_calls(tmp_path):
    program = abuser(host_isa())
    output, _ = guarded(program, "bastion:calls=fchown/-fchmod", tmp_path)
    assert outcome("native", output, "call", distance(program, "fchmod")) == "reached"
    assert "fchown" in outcome("native", output, "call", distance(program, "fchown"))
    assert "mprotect" in outcome("native", output, "call", distance(program, "mprotect"))
    output, _ = guarded(program, "bastion:allow=mprotect", tmp_path)
    assert outcome("native", output, "call", distance(program, "mprotect")) == "reached"


def test_a_number_cannot_hide_behind_high_bits(tmp_path):
    output, _ = guarded(abuser(host_isa(), "-DANY_NUMBER"), "bastion", tmp_path)
    number = call_numbers(host_isa())["fchmod"]
    assert outcome("native", output, "number", "9999") == "reached"
    assert "would hide" in outcome("native", output, "number", str(number + (1 << 30)))


def test_the_report_says_what_is_checked_and_what_is_not(tmp_path):
    arguments = ("rewrite", "--defense", "bastion", "-o", tmp_path / "out")
    text = lab(*arguments, "--policy", "-", abuser(host_isa())).stdout.decode()
    assert "variable arguments are not covered" in text
    assert "\nfchmod: not-callable\n" in text and "\nmprotect: directly-callable\n" in text
    assert ", 0x1000, 1)\n" in text.partition("protect_page (abuse+")[2][:80]
    assert "\n  protect_page <- finish\n" in text
    [result] = json.loads(lab(*arguments, "--json", "-", abuser(host_isa())).stdout)["results"]
    assert result["policy"]["variable_arguments"] is False
    assert {"clone3", "fchmodat", "execve"} <= {c["name"] for c in result["policy"]["sensitive"]}


def test_the_output_is_repeatable(tmp_path):
    files = []
    for seed in "12":
        arguments = ("rewrite", "--defense", "bastion", "-o", tmp_path / seed, abuser(host_isa()))
        lab(*arguments, env={**os.environ, "PYTHONHASHSEED": seed})
        files.append((tmp_path / seed).read_bytes())
    assert files[0] == files[1]


@pytest.mark.parametrize(
    ("given", "usual"),
    [
        ("contexts=arguments/call-type", "bastion:contexts=call-type/arguments"),
        ("contexts=arguments/control-flow/call-type", "bastion"),
        ("calls=default/mmap", "bastion"),
        ("calls=-mmap/openat", "bastion:calls=default/openat/-mmap"),
        ("calls=mprotect/execve", "bastion:calls=execve/mprotect"),
    ],
)
def test_options_have_one_spelling(given, usual):
    assert parse_defense(f"bastion:{given}").canonical == usual
    assert parse_defense(usual).canonical == usual


def test_a_list_of_calls_replaces_the_usual_ones():
    def sensitive(calls):
        return Settings.of(parse_defense(f"bastion:calls={calls}").layers[0].options).sensitive

    assert sensitive("openat/kill") == {"openat", "kill"}
    assert sensitive("default/openat") - sensitive("default") == {"openat"}
    assert sensitive("all") - sensitive("all/-read") == {"read"}


@pytest.mark.parametrize(
    "option",
    ["contexts=", "contexts=call", "calls=", "calls=none", "calls=-read", "calls=mmap/-mmap"]
    + ["calls=rt_sigreturn", "calls=a//b", "calls=-", "monitor=seccomp", "allow=nothing"],
)
def test_bad_options_are_refused(option):
    with pytest.raises(BadInput):
        parse_defense(f"bastion:{option}")
