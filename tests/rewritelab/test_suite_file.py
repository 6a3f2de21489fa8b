"""From a suite's text to its cases. Nothing runs here."""

import json
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewritelab.isa import ISAS
from rewritelab.isa.errors import BadInput
from rewritelab.suites.file import read_suite
from rewritelab.suites.plan import Overrides, plan_suite
from rewritelab.suites.toml_lines import parse_toml
from rewritelab.verify_job import VerifyJob, escape_stdin, unescape_stdin
from tests.support.toolchains import compile_guest

SUITE = """\
defenses = ["canary", "shadow-stack:kind=parallel+xom"]
isas = ["riscv64", "aarch64"]
env = {Both = "1", Own = "default"}
sysroot.riscv64 = "Root"
stdin = "In.txt"

[[test]]
name = "Café"
program = "Prog-{isa}"
arguments = ["-N", "{isa} {x}"]
env.Own = "test"
stdin-text = '''
a
b'''

[[test]]
program = "Prog-riscv64"
rewriter = "cp {in} {out}"
engines = ["unicorn", "qemu"]
timeout = 5
"""
TEST = '[[test]]\nprogram = "Prog-{isa}"\ndefenses = "canary"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    for isa in ISAS:
        shutil.copy(compile_guest("clocks.c", isa), folder / f"Prog-{isa}")
    (folder / "Root").mkdir()
    (folder / "In.txt").touch()
    return folder


@pytest.fixture
def plan(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def plan(text, **overrides):
        Path("s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [case.job for case in plan_suite(Path("s.toml"), Overrides(**overrides))]

    return plan


def test_defaults_and_their_order(plan):
    first = [
        VerifyJob(
            f"Prog-{isa}",
            ("-N", f"{isa} {{x}}"),
            defense,
            stdin=b"a\nb",
            env={"Both": "1", "Own": "test"},
            sysroot=sysroot,
            name="Café",
        )
        for isa, sysroot in (("riscv64", Path("Root")), ("aarch64", None))
        for defense in ("canary", "shadow-stack:kind=parallel+xom")
    ]
    second = VerifyJob(
        "Prog-riscv64",
        rewriter="cp {in} {out}",
        engines=("unicorn", "qemu"),
        stdin=Path("In.txt"),
        env={"Both": "1", "Own": "default"},
        sysroot=Path("Root"),
        timeout=5,
    )
    assert plan(SUITE) == [*first, second]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_as_people_save_it(plan, encoding, ending):
    def saved(text):
        return text.replace("\n", ending).encode(encoding)

    assert plan(saved(SUITE)) == plan(SUITE)
    with pytest.raises(BadInput, match="s.toml:20: unknown key 'timeot'"):
        plan(saved(SUITE.replace("timeout", "timeot")))


def test_as_people_type_it(plan):
    typed = SUITE
    for word in ("defenses", "canary", "shadow-stack:kind=parallel+xom", '"aarch64"', "[[test]]"):
        typed = typed.replace(word, word.upper())
    for ours, theirs in {
        "sysroot.riscv64": "Sysroots.RISCV64",
        "stdin-text": "Stdin_Text",
        "arguments": "Args",
        '"qemu"': '"QEMU", "Qemu"',
        '{Both = "1", Own = "default"}': '["Both=1", "Own=default"]',
    }.items():
        typed = typed.replace(ours, theirs)
    assert plan(typed) == plan(SUITE)
    [job] = plan(TEST + 'isa = "ARM64"\narguments = "-X"\nengine = "Qemu"')
    assert (job.program, job.arguments, job.engines) == ("Prog-aarch64", ("-X",), ("qemu",))
    assert plan(TEST[:32] + 'rewriter = ["cp", "a b"]')[0].rewriter == "cp 'a b'"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Syscall-Hook:Plugin=Trace,Output=A.Log", "syscall-hook:plugin=trace,output=A.Log"),
        ("SYSCALL-HOOK:PLUGIN=In.txt,Own=Value", "syscall-hook:plugin=In.txt,Own=Value"),
    ],
)
def test_paths_in_a_defense_keep_their_case(plan, typed, meant):
    assert plan(TEST.replace("canary", typed))[0].defense == meant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEST + "Argumnets = []", "4: unknown key 'Argumnets'; did you mean 'arguments'"),
        (
            TEST + 'isas = [\n"x86_64", # "]\n"risc64"]',
            "6: unknown ISA 'risc64'; did you mean 'ris",
        ),
        (TEST.replace("canary", "Canery"), "3: unknown defense 'Canery'; did you mean 'canary'"),
        (TEST + 'engine = "quemu"', "4: unknown engine 'quemu'; did you mean 'qemu'"),
        (TEST + 'compare = "output"', "4: unknown comparison 'output'; did you mean 'outputs'"),
        (TEST + '[test.sysroot]\narch64 = "Root"', "5: unknown ISA 'arch64'"),
        (TEST + 'sysroot = "root"', "4: there is no folder 'root'; did you mean 'Root'"),
        (TEST.replace("Prog", "prog"), "2: there is no file 'prog-x86_64'; did you mean 'Prog-x86"),
        (TEST.replace("Prog-{isa}", "In.txt"), "2: In.txt: "),
        (TEST.replace("{isa}", "x86_64") + 'isa = "riscv64"', "2: Prog-x86_64 is built for x86_64"),
        (TEST.replace("{isa}", "x86_64") + 'isa = ["x86_64", "arm64"]', "2: Prog-x86_64 is built"),
        ('rewritten = "Prog-x86_64"\n' + TEST[:32], "1: Prog-x86_64 is built for x86_64, not aar"),
        ('rewriter = "./absent {in}"\n' + TEST[:32], "1: the rewriter ./absent is not found"),
        (TEST.replace("canary", "syscall-hook:plugin=./no"), "3: the plugin no is not a file"),
        (TEST + 'stdin = "hello"', "4: there is no file 'hello'; for the text itself, use stdin-t"),
        (TEST + f'stdin-text = "{"a" * 30_001}"', "4: stdin-text is over the limit of 30,000"),
        (TEST + 'arguments = "-n 3"', "4: arguments could be one argument or several"),
        (TEST + 'arguments = ["-n", 3]', "4: arguments has a number where it needs text"),
        (TEST + 'arguments = ["\\u0000"]', "4: arguments holds a zero byte"),
        (TEST + 'env = ["A"]', "4: 'A' does not set a variable"),
        (TEST + "timeout = nan", "4: timeout takes seconds above 0"),
        (TEST + "isas = []", "4: isas is an empty list"),
        (TEST + 'rewriter = "cp"', "4: rewriter rules out defenses of line 3"),
        (TEST + 'Defense = "xom"', "4: Defense repeats defenses of line 3"),
        (TEST + TEST + 'stdin-text = "x"', "4: the results of this test and the one on line 1"),
        (TEST + "\n[[test]]\n", "5: this test has no program"),
        (TEST[:32], "1: this test has no defenses, rewriter or rewritten"),
        ('[[program]]\npath = "x"', "1: [[program]] starts no test"),
        (TEST + "name = word", "4: is not valid TOML: invalid value; text goes in straight quotes"),
        (TEST + "isas = [", "4: is not valid TOML"),
        ((TEST + 'name = "é"').encode("cp1252"), "4: is not UTF-8 or UTF-16"),
        ("a = " + "[" * 9999, "1: is nested deeper"),
        ("a." * 9999 + "a = 1", "1: is nested deeper"),
        ("#" * (1 << 20) + "\n", " is larger than the limit of 1 MiB"),
        ("", " lists no test"),
        ("test = []", " lists no test"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_a_mistake_has_its_line(plan, text, message):
    with pytest.raises(BadInput) as caught:
        plan(text)
    assert str(caught.value).startswith(f"s.toml:{message}")


def test_options_replace_or_add(plan):
    overrides = {"defenses": ("xom",), "engines": ("qemu",), "timeout": 9, "env": {"Own": "cli"}}
    jobs = plan(SUITE.replace("Root", "absent"), isas=("arm64",), **overrides)
    assert [(j.program, j.defense, j.engines, j.timeout, j.env) for j in jobs] == [
        ("Prog-aarch64", "xom", ("qemu",), 9, {"Both": "1", "Own": "cli"})
    ]
    assert len(plan(TEST + TEST.replace("canary", "xom"), rewriter="cp")) == len(ISAS)
    for wrong, message in (
        ({"isas": ("x86_64",)}, "has no test on x86_64"),
        ({"sysroot": Path("Root")}, "--sysroot fits one ISA"),
        ({"defenses": ("xom",), "rewriter": "cp"}, "keep one"),
    ):
        with pytest.raises(BadInput, match=message):
            plan(SUITE, **wrong)


def test_the_paths_of_options_start_in_the_working_directory(plan, folder, monkeypatch):
    plan(TEST)
    monkeypatch.chdir(folder / "Root")
    overrides = Overrides(defenses=("syscall-hook:plugin=../In.txt,a=b",), readable=(Path(),))
    job = plan_suite(Path("../s.toml"), overrides)[0].job
    assert (job.directory, job.readable) == (Path(".."), (Path("Root"),))
    assert job.defense == "syscall-hook:plugin=Root/../In.txt,a=b"


def test_too_many_cases(plan, monkeypatch):
    monkeypatch.setattr("rewritelab.suites.plan.MAX_CASES", 2)
    with pytest.raises(BadInput, match="has over 2 cases"):
        plan(TEST)


AWKWARD = st.text("a \"'#[]{}=,.\\\n", max_size=6)
STRINGS = st.one_of(
    AWKWARD.map(json.dumps),
    AWKWARD.map(lambda text: '"""' + text.replace("\\", "\\\\").replace('"""', "") + '"""'),
    AWKWARD.map(lambda text: "'''" + text.replace("'''", "") + "'''"),
    st.sampled_from(["1.5", "1979-05-27 07:32:00.5", "''", "[]", "{}"]),
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["", "[[t]]\n", "[[t]]\n[t.'u']\n"]), STRINGS, AWKWARD)))
def test_every_line_is_found(parts):
    """Each whole number in the text is the number of its own line."""
    text = ""
    for n, (header, string, comment) in enumerate(parts):
        text += (
            f"{header}#{comment.replace(chr(10), '')}\n{json.dumps(f'{n}{comment}')} = [{string},"
        )
        text += f" {text.count(chr(10)) + 1},\n{{a.b = {text.count(chr(10)) + 2}}}]\n"
    data, lines = parse_toml(text.encode(), Path("s"))
    assert data == tomllib.loads(text)

    def checked(value, place):
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return sum(checked(item, (*place, key)) for key, item in items)
        return isinstance(value, int) and lines[place] == value

    assert checked(data, ()) == 2 * len(parts)


@settings(max_examples=150)
@given(st.integers(0, len(SUITE)), st.integers(0, 12), STRINGS | AWKWARD)
def test_a_damaged_suite_is_read_or_refused(folder, start, cut, inserted):
    (folder / "damaged.toml").write_text(SUITE[:start] + inserted + SUITE[start + cut :])
    with suppress(BadInput):
        assert read_suite(folder / "damaged.toml")


@given(st.binary() | st.text("\\xn41\n").map(str.encode))
def test_any_stdin_fits_a_command_line(data):
    text = escape_stdin(data)
    assert text.isascii() and text.isprintable() and unescape_stdin(text) == data
