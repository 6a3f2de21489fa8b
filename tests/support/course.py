"""Starts, solves and checks a lab of the course."""

import json
import runpy

from tests.support.cache import ROOT
from tests.support.results import in_process


def start(capsys, number, folder, isa, student=""):
    ran = in_process(capsys, "course", "start", number, folder, "--isa", isa, "--student", student)
    assert ran.returncode == 0, ran.stderr
    return folder


def solve(folder):
    runpy.run_path(str(ROOT / "docs/solutions/solve.py"))["solve"](folder)


def check(capsys, folder, *options):
    """The exit code and the grade."""
    ran = in_process(capsys, "course", "check", folder, "--seed", 5, "--json", "-", *options)
    assert ran.stdout, ran.stderr
    return ran.returncode, json.loads(ran.stdout)["results"][0]


def failed(grade):
    return [step["step"] for step in grade["steps"] if not step["passed"]]
