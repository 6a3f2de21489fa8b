"""What students get wrong, and what instructors hand in."""

import csv
import io
import json
import shlex
import shutil
import subprocess

import pytest

from rewritelab.course.roster import read_roster
from rewritelab.isa import ISAS
from rewritelab.isa.errors import BadInput
from tests.support.commands import REWRITELAB, assert_one_line_error, lab, natively
from tests.support.course import check, failed, solve, start
from tests.support.results import in_process
from tests.support.schema import assert_described

ISA = ISAS[-1]


@pytest.fixture
def solved(tmp_path, capsys):
    solve(start(capsys, 1, tmp_path / "ada", ISA, "ada"))
    return tmp_path / "ada"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 / 0", "solution.py:2: ZeroDivisionError"),
        ("return (", "solution.py:2: '(' was never closed"),
        ("raise SystemExit(0)", "solution.py:2: SystemExit"),
        ("import os; os._exit(0)", "ended its process"),
        ("while True: pass", "solution.py:2: your code did not finish within 1 s"),
        ("import signal as s; s.alarm(0); s.pause()", "did not finish within 1 s"),
        ("target.send(b'\\n'); target.recvuntil(b'never')", "waits for input"),
        ("target.send('edit')", "send takes bytes"),
        ("target.answers['nothing']", "answers.toml has no answer for nothing"),
        ("input()", "EOFError"),
        ("target.probe(b'')", "probe is for lab 5"),
        ("target.send(b'quit\\n')", "the goal was not reached"),
        ("print('succeeded\\x1b[2J: 4 of 4 steps passed')", "what it prints does not count"),
        ("import os; os.write(200, b'x')", "Bad file descriptor"),
        (
            "import rewritelab.oracles.attack_stage as s; s._token = lambda *_: b''",
            "sent nothing",
        ),
    ],
)
def test_faulty_code_fails_with_its_cause(solved, capsys, body, words):
    (solved / "solution.py").write_text(f"def overflow(target):\n    {body}\n")
    seconds = 1 if "1 s" in words or "waits" in words else 30
    ran = in_process(capsys, "course", "check", solved, "--timeout", seconds)
    text = " ".join(ran.stdout.decode().split())
    assert ran.returncode == 1
    assert words in text
    assert "hint:" in text and "step 3 must pass first" in text and "\x1b" not in text


def test_a_wrong_prediction_and_a_lucky_exploit_fail(solved, capsys):
    answers = solved / "answers.toml"
    answers.write_text(answers.read_text().replace("succeeded", " Blocked"))
    _, grade = check(capsys, solved)
    assert failed(grade) == [4]
    assert "you predicted blocked: overflow succeeded" in grade["message"]
    with (solved / "solution.py").open("a") as file:
        file.write("import os\nif os.path.exists('ran'): overflow = lambda t: t.send(b'quit\\n')\n")
        file.write("open('ran', 'w')\n")
    assert "worked with 1 of the seeds" in check(capsys, solved)[1]["message"]


def test_code_that_raises_fails_even_after_the_goal(solved, capsys):
    with (solved / "solution.py").open("a") as file:
        file.write("    raise KeyError('late')\n")
    assert "KeyError: 'late'" in check(capsys, solved)[1]["message"]


def test_gdb_sees_the_attack_arrive(solved):
    words = [REWRITELAB, "course", "try", solved, "overflow", "--gdb", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        gdb = shlex.split(process.stderr.readline().decode().partition("waiting for: ")[2])
        script = ("-batch", "-ex", "break hand_over", "-ex", "continue", "-ex", "detach")
        assert b"hand_over () at" in natively(*gdb, *script, cwd=solved).stdout
        assert b"token arrived" in process.communicate(timeout=60)[0]


def test_seeds_are_fresh_and_can_be_replayed(solved):
    def document(*options):
        found = json.loads(lab("course", "check", solved, "--json", "-", *options).stdout)
        assert_described(found)
        return found | {"timing": None}

    first = document()
    assert first["results"][0]["version"]
    assert first["results"][0]["seeds"] != document()["results"][0]["seeds"]
    assert document("--seed", first["seed"]) == first
    assert_described(json.loads(lab("course", "list", "--json", "-").stdout))


def test_start_never_overwrites(solved, tmp_path, capsys):
    before = {path: path.read_bytes() for path in solved.iterdir()}
    (solved / "victim").unlink()
    start(capsys, 1, solved, ISA, "Ada")
    for options in ([2, solved, "--student", "ada"], [1, solved], [1, solved / "victim"]):
        assert_one_line_error(in_process(capsys, "course", "start", *options, "--isa", ISA), 2)
    assert {path: path.read_bytes() for path in solved.iterdir()} == before
    (tmp_path / "solution.py").write_text("mine")
    assert_one_line_error(in_process(capsys, "course", "start", 1, tmp_path), 2, "in the way")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ada", "solution.py"]
    assert_one_line_error(in_process(capsys, "course", "start", 9, tmp_path / "new"), 2, "no lab 9")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("lab.json", "[", "is damaged"),
        ("lab.json", '{"format": 2, "lab": 1, "isa": "rv64", "student": ""}', "newer rewritelab"),
        ("answers.toml", "\nbase = 5555aaaa", "answers.toml:2"),
        ("solution.py", "#" * (2 << 20), "larger than the limit"),
    ],
    ids=["record", "format", "answers", "size"],
)
def test_a_damaged_folder_gets_one_line(solved, capsys, name, text, words):
    (solved / name).write_text(text)
    assert_one_line_error(in_process(capsys, "course", "check", solved), 2, words)


@pytest.mark.parametrize(
    ("decision", "steps"),
    [
        ("if (call->number == SYS_fchmodat) return -1;", [2, 3, 4, 5, 6]),
        ("if (call->number == SYS_fchmodat || call->number == SYS_fchmod) return 0;", [5, 6]),
        ("syntax error", [2, 3, 4, 5, 6]),
    ],
    ids=["refusing", "pretending", "broken"],
)
def test_a_plugin_that_breaks_programs_fails(tmp_path, capsys, decision, steps):
    solve(folder := start(capsys, 8, tmp_path / "lab", ISA, "ada"))
    (folder / "plugin.c").write_text(
        "#include <rewritelab_plugin.h>\n#include <sys/syscall.h>\n"
        "long rewritelab_on_call(struct rewritelab_call* call) {\n"
        f"{decision}\nreturn rewritelab_perform(call);}}\n"
    )
    assert failed(check(capsys, folder)[1]) == steps


def test_a_class(solved, tmp_path, capsys):
    shutil.copytree(solved, tmp_path / "Copier")
    solve(hanging := start(capsys, 1, tmp_path / "upload-7/lab1", ISA, "007"))
    (hanging / "solution.py").write_text("raise Exception('=1+1\\n\\x1b')")
    (tmp_path / "empty").mkdir()
    (tmp_path / "stranger").mkdir()
    roster = tmp_path / "roster.csv"
    rows = ["Class of 2027;", "Name;Student ID", "Adà;ADA", "=cmd();copier", '"@a;b";007', ";"]
    roster.write_bytes("\r\n".join([*rows, "-2;empty", "+x;../ada"]).encode("cp1252"))
    outputs = ("--csv", tmp_path / "grades.csv", "--json", tmp_path / "grades.json")
    ran = lab("course", "check", tmp_path, "--roster", roster, *outputs)
    assert ran.returncode == 1
    assert b"stranger: belongs to nobody" in ran.stderr
    table = list(csv.DictReader(io.StringIO((tmp_path / "grades.csv").read_text("utf-8-sig"))))
    assert [(row["Name"], row["Student ID"], row["verdict"]) for row in table] == [
        ("Adà", "ADA", "passed"),
        ("'=cmd()", "copier", "failed"),
        ("'@a;b", "007", "failed"),
        ("'-2", "empty", "invalid"),
        ("'+x", "../ada", "missing"),
    ]
    assert table[2]["message"] == r"step 3: solution.py:1: Exception: =1+1\n\x1b"
    assert_described(json.loads((tmp_path / "grades.json").read_text()))

    (hanging / "solution.py").write_text("while True: pass")
    roster.write_text("id\n007\n")
    ran = lab("course", "check", tmp_path, "--roster", roster, "--submission-timeout", 1)
    assert b'"error"' in ran.stdout and b"did not finish within 1 s" in ran.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_roster_as_spreadsheets_save_it(tmp_path, encoding, separator):
    rows = [["Lab 1"], [], ["Name", " student_id ", ""], ["Müller, Zoë", "007 ", ""], ["", ""]]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([*rows, ["O'Neil", "é1"]])
    (tmp_path / "r.csv").write_bytes(f"sep={separator}\n{text.getvalue()}".encode(encoding))
    roster = read_roster(tmp_path / "r.csv", None)
    assert (roster.students, roster.rows[0]) == (["007", "é1"], ["Müller, Zoë", "007"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,mail\nAda,a@b", "--id-column"),
        ("id\nada\nADA", ":3: repeats the ID ADA of line 2"),
        ("id,name\n,Ada", ":2: has no id"),
        ("id,name\n1.23E+11,Ada", "was rounded"),
        ("name,id\nLovelace, Ada,7", "more cells"),
        ("id\n", "has 0 students"),
    ],
)
def test_a_roster_that_is_unclear_is_refused(tmp_path, text, words):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(BadInput, match=words):
        read_roster(tmp_path / "r.csv", None)
