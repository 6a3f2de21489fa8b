"""Every lab on every ISA, and each command of its handout."""

import json
import os
import re
import shutil

import pytest

from rewritelab.course.assignment import Assignment
from rewritelab.course.labs import LABS
from rewritelab.isa import ISAS
from tests.support.cache import ROOT
from tests.support.commands import REWRITELAB, natively
from tests.support.course import check, failed, solve, start
from tests.support.manual import with_free_port
from tests.support.results import RELEASED


@pytest.mark.parametrize("number", LABS)
def test_the_starter_fails_and_the_reference_passes(number, isa, tmp_path, capsys):
    folder = start(capsys, number, tmp_path / "lab", isa, "ada")
    written = "".join(path.read_text() for path in folder.iterdir() if path.name != "victim")
    assert "reference solution" not in written
    code, grade = check(capsys, folder)
    # A plugin that does nothing does leave programs as they are.
    assert (code, failed(grade)) == (
        1,
        [1, 2, 3, 4] if number == 8 else [*range(1, len(grade["steps"]) + 1)],
    )
    assert all(step["hint"] for step in grade["steps"] if not step["passed"])

    solve(folder)
    code, grade = check(capsys, folder)
    assert (code, grade["verdict"], grade["message"]) == (0, "passed", None)
    assert len(grade["steps"]) == len(LABS[number].steps)

    # Copied whole into another student's folder, or with ada's record too.
    code, grade = check(capsys, folder, "--student", "grace", "--step", 1)
    assert (code, failed(grade)) == (1, [1])
    assert "started for ada" in grade["message"]


@pytest.mark.one_isa
@pytest.mark.parametrize("number", LABS)
def test_the_commands_of_a_handout(number, isa, tmp_path, capsys):
    folder = start(capsys, number, tmp_path / "lab", isa)
    handout = (folder / "README.md").read_text()
    for heading in ("Goals", "Background", "Steps", "Questions"):
        assert f"\n## {heading}\n" in handout
    steps = re.findall(r"^\*\*(\d)\. ", handout, re.MULTILINE)
    assert steps == [str(n + 1) for n in range(len(LABS[number].steps))]
    starter = (folder / LABS[number].code_file).read_text()
    solve(folder)
    if number != 8:  # a student keeps `look`
        (folder / "solution.py").write_text(starter + (folder / "solution.py").read_text())

    blocks = re.findall(r"```sh\n(.*?)```", handout, re.DOTALL)
    blocks += re.findall(r"`(rewritelab attack [^`]*)`", handout)
    path = f"{REWRITELAB.parent}{os.pathsep}{os.environ['PATH']}"
    for block in blocks:
        script = with_free_port(block)
        ran = natively(
            "bash", "-eo", "pipefail", "-c", script, cwd=folder, env=os.environ | {"PATH": path}
        )
        assert (ran.returncode, bool(ran.stdout)) == (0, True), (block, ran.stdout, ran.stderr)


@pytest.mark.full
@pytest.mark.parametrize("extreme", [min, max])
@pytest.mark.parametrize("number", LABS)
def test_the_smallest_and_the_largest_victim(number, extreme, isa, tmp_path, capsys):
    students = (Assignment(LABS[number], isa, f"s{n}") for n in range(400))
    student = extreme(students, key=lambda each: each.variant.size).student
    solve(start(capsys, number, tmp_path, isa, student))
    assert check(capsys, tmp_path)[1]["message"] is None


def test_students_victims_differ():
    lab = LABS[1]
    variants = [Assignment(lab, ISAS[0], f"s{n}").variant.files for n in range(200)]
    assert len({(each["notepad.c"], each["padding.c"]) for each in variants}) >= 195
    assert Assignment(lab, ISAS[0], " Zoë").variant == Assignment(lab, ISAS[0], "ZOE\u0308").variant


@pytest.mark.parametrize("number", LABS)
def test_the_answers_in_a_released_folder_stay_right(number, isa, tmp_path, capsys):
    """If this fails, a change has moved the course's victims, and would fail students' work."""
    stored = json.loads((RELEASED / "course.json").read_text())[f"{number} {isa}"]
    for name, text in stored.items():
        (tmp_path / name).write_text(text)
    [solution] = (ROOT / "docs/solutions").glob(f"lab{number}.*")
    shutil.copy(solution, tmp_path / LABS[number].code_file)
    for step in (1, 2) if number in (1, 3, 4, 5) else (1,):
        assert check(capsys, tmp_path, "--step", step)[0] == 0
