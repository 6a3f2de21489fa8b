"""The commands of docs/test-runners.md, on the projects of docs/examples/."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from rewritelab.isa import host_isa
from tests.support.cache import CACHE, ROOT
from tests.support.commands import REWRITELAB
from tests.support.debian import debian_root, debian_tool

PAGE = (ROOT / "docs/test-runners.md").read_text()


def blocks(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(ROOT / "docs/examples" / name, tmp_path / f"my {name}")


def shell(script, project, tools=(), **variables):
    path = os.pathsep.join(map(str, [*tools, REWRITELAB.parent, os.environ["PATH"]]))
    ours = {k: v for k, v in os.environ.items() if not k.startswith(("GO", "CARGO", "RUST"))}
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=project,
        env={**ours, "PATH": path, "PWD": str(project), **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def assert_green_then_red(run, project, machine):
    green = run()
    assert green.returncode == 0, green.stdout
    assert "rewritelab:" not in green.stdout
    [total] = project.rglob("total.txt")
    assert total.relative_to(project).parts[0] in ("build", "target")
    assert total.read_text() == f"42 on {machine}\n"

    [numbers] = project.rglob("numbers.txt")
    numbers.write_text("40\n3\n")
    red = run()
    assert red.returncode != 0 and "the total is 43" in red.stdout, red.stdout
    assert total.read_text() == f"43 on {machine}\n"
    return green.stdout


def test_the_page_quotes_the_projects():
    examples = ROOT / "docs/examples"
    assert blocks("CMake")["cmake"] in (examples / "cmake/toolchain.cmake").read_text()
    assert blocks("Cargo")["toml"] in (examples / "cargo/.cargo/config.toml").read_text()


@pytest.mark.one_isa
def test_cmake(isa, copy_of):
    project = copy_of("cmake")
    with open(project / "CMakeLists.txt", "a") as lists:
        lists.write(
            "include(CheckCSourceRuns)\n"
            'check_c_source_runs("int main(void) { return 0; }" RUNS)\n'
            "add_executable(crash crash.c)\n"
            "add_test(NAME crash COMMAND crash)\n"
            "set_tests_properties(crash PROPERTIES WILL_FAIL ON)\n"
        )
    (project / "crash.c").write_text("int main(void) { __builtin_trap(); }\n")
    script = blocks("CMake")["sh"].replace("aarch64", isa.name)
    said = assert_green_then_red(lambda: shell(script, project), project, isa.name)
    assert "Performing Test RUNS - Success" in said


@pytest.mark.one_isa
def test_cargo(isa, copy_of, tmp_path):
    library = debian_root(isa, "libstd-rust-dev") / "usr"
    [target] = (library / "lib/rustlib").glob("*-linux-gnu")
    tools = tmp_path / "tools"
    tools.mkdir()
    # Debian's cargo brings rustc with it. The sysroot stands in for `rustup target add`.
    for name, more in (("cargo", []), ("rustc", [f"--sysroot={library}"])):
        command = shlex.join(map(str, [*debian_tool("cargo", name), *more]))
        (tools / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (tools / name).chmod(0o755)
    project = copy_of("cargo")
    script = blocks("Cargo")["sh"].replace("aarch64-unknown-linux-gnu", target.name)

    def run():
        return shell(script, project, [tools], CARGO_HOME=str(tmp_path / "home"), TERM="xterm")

    assert_green_then_red(run, project, isa.name)


@pytest.mark.one_isa
def test_go(isa, copy_of, tmp_path):
    go = next(debian_root(host_isa(), "golang-go").glob("usr/lib/go-1.*"))
    variables = {"GOROOT": str(go), "GOCACHE": str(CACHE / "go-build"), "GOTOOLCHAIN": "local"}
    variables |= {"GOENV": "off", "GOPATH": str(tmp_path / "go"), "CGO_ENABLED": "0"}
    # Building the standard library is nearly all of this test's time.
    variables |= {"GOFLAGS": "-vet=off -gcflags=all=-dwarf=false", "GOGC": "800"}
    project = copy_of("go")
    script = blocks("Go")["sh"].replace("arm64", isa.debian_architecture)
    said = assert_green_then_red(
        lambda: shell(script, project, [go / "bin"], **variables), project, isa.debian_architecture
    )
    assert re.search(r"coverage: [1-9]\d\.\d% of statements", said)
