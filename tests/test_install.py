"""An installed rewritelab works with the checkout out of reach."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.isa import ISAS
from tests.support.cache import ROOT
from tests.support.plugins import PLUGINS, debians_musl


def uv(*arguments):
    subprocess.run([ROOT / "ci/uv", "--quiet", *arguments], check=True, cwd=ROOT)


def install_and_run_the_matrix(requirement, folder):
    python = folder / "venv/bin/python"
    uv("venv", "--no-project", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", python, requirement)
    # No compiler on the PATH and an empty cache, as on a user's machine.
    outside = {"cwd": folder, "env": {"HOME": str(folder), "PATH": os.devnull}, "text": True}
    code = "import rewritelab.isa as isa; print(isa.__file__)"
    assert subprocess.check_output([python, "-c", code], **outside).startswith(str(folder))
    columns = ["--defense", "none", "--defense", "shadow-stack"]
    # One attack on each victim, since their sources must all be installed.
    rows = {attack.victim.name: f"--attack={name}" for name, attack in ATTACKS.items()}.values()
    command = [python.with_name("rewritelab"), "matrix", *columns, *rows, "--json", "-"]
    results = json.loads(subprocess.check_output(command, **outside))["results"]
    seen = {(result["isa"], result["verdict"]) for result in results}
    assert seen >= {(isa.name, verdict) for isa in ISAS for verdict in ("succeeded", "blocked")}
    bench = [
        command[0],
        "bench",
        "--isa",
        ISAS[-1].name,
        *columns[2:],
        "--rounds",
        "1",
        *command[-2:],
    ]
    costs = json.loads(subprocess.check_output(bench, **outside))["results"]
    assert max(cost["instructions"]["ratio"] for cost in costs) > 1
    build_plugins(python, outside)
    do_two_labs(python, folder, outside)
    check_the_example_project(python, folder)


PLUGIN_BUILDS = """
import json, sys
from pathlib import Path
from rewritelab.isa import find_isa
from rewritelab.rewriters.syscall_hook.building import cached_plugin, compile_plugin
from rewritelab.rewriters.syscall_hook.plugins import PLUGINS

source, flags = Path(sys.argv[1]), json.loads(sys.argv[2])
for name in flags:
    assert compile_plugin([source], find_isa(name), flags=flags[name]).program
for plugin in PLUGINS.values():
    assert cached_plugin(plugin.sources, find_isa(name)).is_file()
"""


def build_plugins(python, outside):
    """They are compiled where they are used, so their headers and sources must be installed."""
    flags = json.dumps({isa.name: debians_musl(isa) for isa in ISAS})
    command = [python, "-c", PLUGIN_BUILDS, PLUGINS / "steering_sabre.c", flags]
    subprocess.run(command, check=True, **outside)


def do_two_labs(python, folder, outside):
    """Between them they use the course's own victims, a C starter and the hook."""
    for number, isa in (("4", ISAS[1]), ("8", ISAS[2])):
        course, lab = [python.with_name("rewritelab"), "course"], folder / f"lab{number}"
        subprocess.run([*course, "start", number, lab, "--isa", isa.name], check=True, **outside)
        subprocess.run([python, ROOT / "docs/solutions/solve.py", lab], check=True, **outside)
        subprocess.run([*course, "check", lab], check=True, **outside)


def check_the_example_project(python, folder):
    project = shutil.copytree(ROOT / "docs/examples/rewriter", folder / "project")
    uv("pip", "install", "--python", python, "--editable", project)
    variables = {"PATH": f"{python.parent}:/bin", "HOME": str(folder)}
    rewriter = (project / "nofree.py").read_text()

    def check(*changes):
        text = rewriter
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (project / "nofree.py").write_text(text)
        shutil.rmtree(project / "__pycache__", ignore_errors=True)
        code = subprocess.run(["./check"], cwd=project, env=variables, check=False).returncode
        cases = [
            (case.get("classname").split(".")[1], *(f"{e.tag}: {e.text}" for e in case))
            for name in ("verify", "matrix")
            for case in ElementTree.parse(project / f"build/{name}.xml").iter("testcase")
        ]
        assert len(cases) == 3 * len(ISAS)
        failed = [case for case in cases if not case[1].startswith("system-out")]
        return code, failed, (project / "build/matrix.html").read_text()

    assert check()[:2] == (0, [])

    code, failed, page = check(('"c0035fd6"', '"00000000"'))
    assert (code, [case[0] for case in failed]) == (1, ["aarch64"] * 3)
    assert all("SIGILL" in case[1] for case in failed)
    assert "the defended victim does not work" in page

    code, failed, page = check(('= "free"', '= "release"'))
    assert (code, len(failed)) == (1, 3 * len(ISAS))
    assert sum("succeeded" in case[1] for case in failed) == 2 * len(ISAS)
    assert "calls through the freed reminder" in page


def test_a_wheel(tmp_path):
    # The objects of the editable build are reused: what is under test is the packaging.
    reuse = "build-dir=build/editable-{wheel_tag}"
    uv("build", "--wheel", "--python", sys.executable, "-C", reuse, "--out-dir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    install_and_run_the_matrix(wheel, tmp_path)


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_a_git_url(tmp_path):
    """Compiles the last commit from cold."""
    install_and_run_the_matrix(f"git+{ROOT.as_uri()}", tmp_path)
