"""Made-up results, and the lab's commands run in this process, for tests of the reports."""

import json
from pathlib import Path
from typing import NamedTuple

from rewritelab.cli import _run
from rewritelab.results.document import Document
from tests.support.cache import ROOT

RELEASED = ROOT / "tests/rewritelab/released"
"""JSON as version 0.1.0 wrote it."""
HOSTILE = '</pre></script><img src=x onerror="alert(1)">]]>&amp;\x00\x1b[2J\u202e\udcff\uffff'
SPELLED_OUT = HOSTILE.encode("unicode_escape").decode()
_CAUSES = {"succeeded": "goal", "blocked": "check", "untestable": "capability", "error": "control"}


def cell(attack="rop", verdict="blocked", **fields):
    return {
        "isa": "riscv64",
        "engine": "unicorn",
        "attack": attack,
        "defense": "shadow-stack",
        "verdict": verdict,
        "expected": None,
        "cause": {"kind": _CAUSES[verdict], "detail": f"why it is {verdict}"},
        "trials": 1,
        "successes": int(verdict == "succeeded"),
        "replay": f"rewritelab attack {attack}",
    } | fields


def verified(*arguments, verdict="equivalent", **fields):
    return {
        "name": None,
        "program": "./echo",
        "arguments": list(arguments),
        "isa": "x86_64",
        "engine": "unicorn",
        "defense": "shadow-stack",
        "verdict": verdict,
        "divergence": None,
        "coverage": {"protected": 1, "executed": 1},
        "replay": " ".join(["rewritelab verify ./echo", *arguments]),
    } | fields


def document(*results, **fields):
    command = "verify" if results and "program" in results[0] else "matrix"
    return Document(**{"command": command, "seed": 1, "results": results, "seconds": 1} | fields)


def save(name, *results, **fields):
    Path(name).write_text(json.dumps(document(*results, **fields).as_json()))
    return name


def load(name):
    return json.loads(Path(name).read_text())


class Ran(NamedTuple):
    returncode: int
    stdout: bytes
    stderr: bytes


def in_process(capsys, *arguments):
    capsys.readouterr()
    code = _run([str(argument) for argument in arguments])
    return Ran(code, *(text.encode() for text in capsys.readouterr()))
