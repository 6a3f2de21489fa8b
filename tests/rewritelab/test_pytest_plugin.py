"""The plugin as other projects meet it: through its entry point, in a pytest of their own."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from rewritelab.isa import ISAS, host_isa
from tests.support.manual import ADDER, blocks

USER = "def test_lab(lab, isa):\n    assert lab.isa == isa\n    print(f'<{lab.engine}>')\n"


@pytest.fixture
def project(tmp_path):
    def run(files, *words, status=0):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        # Plugins that would only cost time.
        slow = ["-pno:hypothesispytest", "-pno:cacheprovider", f"--basetemp={tmp_path}/.tmp"]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-rA", *slow, *words],
            cwd=tmp_path,
            env={name: value for name, value in os.environ.items() if "PYTEST" not in name},
            capture_output=True,
            check=False,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def passed(output):
    return sorted(re.findall(r"^PASSED \S+::(\S+)", output, re.MULTILINE))


def test_the_manual(project, tmp_path):
    shutil.copy(ADDER, tmp_path)
    files = {"test_it.py": blocks("pytest.md", "python")[0]}
    parallel, chosen = (shlex.split(line)[1:] for line in blocks("pytest.md", "sh")[0].splitlines())
    assert len(passed(project(files, *parallel))) == 3 * len(ISAS)
    assert passed(project(files, *chosen)) == ["test_it_adds[aarch64]"]


def test_options_reach_xdists_workers(project):
    words = ["-n1", "--isa=rv64", "--isa", "AMD64", "--isa", "riscv64", "--engine", "qemu"]
    output = project({"test_it.py": USER}, *words)
    assert passed(output) == ["test_lab[riscv64]", "test_lab[x86_64]"]
    assert output.count("<qemu>") == 2


def test_native_means_the_hosts_isa_and_options_may_stand_in_the_ini(project):
    output = project({"test_it.py": USER, "pytest.ini": "[pytest]\naddopts = --engine native"})
    assert passed(output) == [f"test_lab[{host_isa()}]"]


def test_a_wrong_name_is_a_usage_error(project):
    assert "did you mean 'riscv64'" in project({"test_it.py": USER}, "--isa=riscv", status=4)


def test_a_project_that_has_our_names_keeps_them_and_imports_nothing(project):
    files = {
        "conftest.py": """
def pytest_addoption(parser):
    parser.addoption("--engine", default="sqlite")
def pytest_generate_tests(metafunc):
    if metafunc.function.__name__.startswith("test_generated"):
        metafunc.parametrize(metafunc.function.__name__.rpartition("_")[2], ["made"])
""",
        "deep/conftest.py": """
import pytest
def pytest_addoption(parser):
    parser.addoption("--isa", default="z80")
@pytest.fixture
def isa(request):
    return request.config.getoption("--isa")
@pytest.fixture
def lab():
    return "chemistry"
""",
        "deep/test_deep.py": "def test_own(isa, lab): assert (isa, lab) == ('z80', 'chemistry')",
        "test_it.py": """
import sys, pytest
def test_option(request): assert request.config.getoption("engine") == "postgres"
@pytest.mark.parametrize("isa, lab", [("mips", 1)])
def test_marked(isa, lab): pass
def test_generated_isa(isa): pass
def test_generated_lab(lab): pass
def test_imports():
    ours = {name for name in sys.modules if name.startswith("rewritelab")}
    assert ours == {"rewritelab", "rewritelab.pytest_plugin"}
""",
    }
    editable = "-Wignore:Module already imported so cannot be rewritten; _editable"
    assert passed(project(files, "--engine", "postgres", "-Werror", editable)) == [
        "test_generated_isa[made]",
        "test_generated_lab[made]",
        "test_imports",
        "test_marked[mips-1]",
        "test_option",
        "test_own",
    ]


def test_another_plugins_fixture_wins_and_the_long_options_remain(project):
    files = {
        "theirs.py": "import pytest\n@pytest.fixture\ndef lab(): return 'theirs'",
        "conftest.py": "def pytest_addoption(parser): parser.addoption('--isa')",
        "test_it.py": "def test_it(isa, lab): assert lab == 'theirs'",
    }
    output = project(files, "-ptheirs", "--isa=z80", "--rewritelab-isa=arm64")
    assert passed(output) == ["test_it[aarch64]"]


def test_the_lab_and_its_failures(project):
    test = """
import pytest, rewritelab
CODE = "int main(void) { return 7; }"
pytestmark = pytest.mark.parametrize("isa", ["rv64"])
def test_bound(lab, tmp_path):
    first, second = lab.build(code=CODE), lab.build(code=CODE)
    assert first.output != second.output and first.output.parent == tmp_path
    ran = lab.run(lab.rewrite(first, defense="canary"))
    assert (ran.status, ran.isa) == (7, "riscv64")
    lab.assert_equivalent(first, defense="relocate")
    with pytest.raises(rewritelab.BadInput, match="this test is for aarch64"):
        rewritelab.Lab("arm64", tmp_path).run(first)
def test_placebo(lab):
    lab.assert_blocked("stack-smash", defense="relocate")
"""
    output = project({"test_it.py": test}, status=1)
    assert passed(output) == ["test_bound[rv64]"]
    assert "stack-smash against relocate (riscv64, unicorn): succeeded (goal)" in output
    assert "Replay: rewritelab attack stack-smash --isa riscv64" in output
    assert "testing.py" not in output
