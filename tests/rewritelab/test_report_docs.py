"""The schema against real output, and the commands of docs/reports.md and the CI examples."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from rewritelab.isa import host_isa
from tests.support.cache import ROOT
from tests.support.commands import REWRITELAB, lab, natively
from tests.support.debian import busybox
from tests.support.results import RELEASED, load
from tests.support.schema import SCHEMA, assert_described


def shell(command, **variables):
    path = f"{REWRITELAB.parent}{os.pathsep}{os.environ['PATH']}"
    return natively("sh", "-c", command, env=os.environ | {"PATH": path} | variables)


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_schema_describes_released_json():
    Draft202012Validator.check_schema(SCHEMA)
    for name in ("matrix", "equivalent", "different", "run"):
        assert_described(load(RELEASED / f"{name}.json"))


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "attack stack-smash --defense canary",
        "run ./busybox true",
        "verify --defense none ./busybox true",
        "verify --rewritten /bin/true /bin/echo hi",
        "rewrite --defense shadow-stack -o out /bin/true",
        *(
            pytest.param(command, marks=pytest.mark.full)
            for command in (
                "doctor",
                "matrix --paper bastion --isa riscv64",
                "verify --defense syscall-hook ./busybox true",
                "rewrite --defense bastion -o out ./busybox",
                "bench --defense shadow-stack --rounds 1 ./busybox true",
            )
        ),
    ],
)
def test_the_schema_describes_every_field(command):
    shutil.copy(busybox(host_isa()), "busybox")
    name, *rest = command.split()
    assert_described(json.loads(lab(name, "--json", "-", *rest).stdout))


def test_the_commands_of_the_manual():
    commands = re.findall(
        r"^    (rewritelab .*)", (ROOT / "docs/reports.md").read_text(), re.MULTILINE
    )
    for command in commands:
        ran = shell(command)
        assert ran.returncode == 0, (command, ran.stderr)
    assert load("rewritelab.schema.json") == SCHEMA
    assert_described(load("shard-1.json"))
    assert "Passed" in Path("report.html").read_text()


def github(workflow):
    jobs = workflow["jobs"]
    count = len(jobs["matrix"]["strategy"]["matrix"]["shard"])
    lines = [step.get("run", "") for job in jobs.values() for step in job["steps"]]
    return lines, count, list(jobs["matrix"]["env"])


def gitlab(pipeline):
    lines = [*pipeline["matrix"]["script"], *pipeline["report"]["script"]]
    return lines, pipeline["matrix"]["parallel"], ["CI_NODE_INDEX", "CI_NODE_TOTAL"]


def example(name):
    parse = github if name.startswith("github") else gitlab
    lines, count, names = parse(yaml.safe_load((ROOT / "docs/examples" / name).read_text()))
    matrix, merge = (line for line in lines if line.startswith("rewritelab "))
    return matrix.replace(names[1], "N").replace(names[0], "K"), merge, count


def install_tool(script):
    Path("tools").mkdir(exist_ok=True)
    Path("tools/harden").write_text(f"#!/bin/sh\n{script}\n")
    Path("tools/harden").chmod(0o755)


def test_the_ci_examples_go_green_and_then_red():
    matrix, merge, count = example("github-actions.yml")
    assert example("gitlab-ci.yml") == (matrix, merge, count)

    def shards():
        return {shell(matrix, K=str(k + 1), N=str(count)).returncode for k in range(count)}

    install_tool('exec rewritelab rewrite --defense canary -o "$3" "$1"')
    assert shards() == {0}
    assert shell("rewritelab merge shard-*.json --json baseline.json").returncode == 0
    assert shell(merge).returncode == 0
    install_tool('cp "$1" "$3"')
    assert (shards(), shell(merge).returncode) == ({1}, 1)
    assert_described(load("results.json"))
    for report in ("junit.xml", "report.html"):
        assert "succeeded, but the baseline has blocked" in Path(report).read_text()
