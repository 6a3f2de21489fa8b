"""The manual's commands run, its links lead somewhere, and it leaves out no page or command."""

import os
import re
import shutil

import pytest

from rewritelab.attacks.victims.planner import PLANNER
from rewritelab.cli import COMMANDS
from rewritelab.isa import find_isa
from rewritelab.isa.compiler import cached_program
from tests.support.cache import ROOT
from tests.support.commands import REWRITELAB, natively
from tests.support.debian import busybox
from tests.support.manual import ADDER, blocks, with_free_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = {
    "extending.md": "test_extensions.py",
    "outside-tools.md": "test_outside_matrix.py",
    "reports.md": "test_report_docs.py",
}
NEEDS_MORE = (
    "--scheduler",  # a cluster; test_scale.py starts one
    "fuzzer",  # SaBRe's own source; tests/guests/plugins/ has one for its interface
)
SLOW = re.compile(
    r"matrix( +#.*)?$|--paper|--libc|--attack=syscall-|sysroot|bench --(chart|part def)"
)
FENCED = re.compile(r"^```sh\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINE = re.compile(r"^(?:    )?(?:\$ )?((?:rewritelab|\./lab) (?:.*\\\n)*.*)$", re.MULTILINE)


def commands_of(page):
    """A page that is meant to be typed in counts by the block, and any other by the line."""
    text = page.read_text()
    if page.name.startswith("start-") or page.name == "debugging.md":
        return FENCED.findall(text)
    found = (line for line in LINE.findall(text) if not line.startswith("rewritelab answers"))
    return [line for line in found if not any(word in line for word in NEEDS_MORE)]


def runs():
    for page in PAGES:
        commands = [] if page.name in TESTED_ELSEWHERE else commands_of(page)
        if quick := [command for command in commands if not SLOW.search(command)]:
            yield pytest.param(quick, id=page.name)
        if quick != commands:
            marks = [pytest.mark.full, pytest.mark.timeout(3600)]
            yield pytest.param(commands, id=f"{page.name}, whole", marks=marks)


@pytest.fixture
def readers_folder(tmp_path):
    """With the files that the examples name."""
    isa = find_isa("aarch64")
    for name in ("program", "patched", "PROGRAM"):
        shutil.copy(cached_program([ADDER], isa), tmp_path / name)
    with (tmp_path / "patched").open("r+b") as file:  # a byte that is loaded, and means nothing
        file.seek(15)
        file.write(b"\1")
    shutil.copy(cached_program(PLANNER.sources, isa), tmp_path / "server")
    shutil.copy(busybox(isa), tmp_path / "busybox")
    shutil.copy(ADDER, tmp_path)
    texts = {
        **dict.fromkeys(("main.c", "hello.c"), "int main(void) { return 0; }\n"),
        **dict.fromkeys(("util.c", "jobs.c"), "int unused;\n"),
        **dict.fromkeys(("notes.txt", "words.txt"), "pear\napple\n"),
        "deny.c": blocks("plugins.md", "c")[0],
        "suite.toml": '[[test]]\nprogram = "./program"\ndefenses = "canary"\n',
        "mytool": '#!/bin/sh\nexec rewritelab rewrite --defense canary "$@"\n',
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "mytool").chmod(0o755)
    (tmp_path / "lab").symlink_to(REWRITELAB)
    (tmp_path / "docs").mkdir()
    return tmp_path


@pytest.mark.parametrize("commands", list(runs()))
def test_the_commands_of_a_page(commands, readers_folder):
    path = os.pathsep.join(map(str, (REWRITELAB.parent, readers_folder, os.environ["PATH"])))
    for command in commands:
        options = {"cwd": readers_folder, "env": os.environ | {"PATH": path}, "timeout": 3000}
        ran = natively("bash", "-ec", with_free_port(command), **options)
        assert ran.returncode == 0, (command, ran.stdout[-500:], ran.stderr[-500:])


@pytest.mark.parametrize(("page", "test"), TESTED_ELSEWHERE.items())
def test_the_other_pages_have_their_own_tests(page, test):
    assert page in (ROOT / "tests/rewritelab" / test).read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / link if link else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link, anchor))
    assert broken == []


def test_nothing_is_left_out():
    readme, cli = PAGES[0].read_text(), (ROOT / "docs/cli.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert re.findall(r"^\| `([a-z]+)[ A-Z]*` \|", cli, re.MULTILINE) == list(COMMANDS)
