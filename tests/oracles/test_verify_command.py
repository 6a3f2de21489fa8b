import json
import shutil
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest

from rewritelab.isa import ISAS, host_isa
from rewritelab.rewriters import rewrite
from tests.support.commands import REWRITELAB, assert_one_line_error, lab

pytestmark = pytest.mark.usefixtures("work")


def result_of(process):
    document = json.loads(process.stdout)
    assert (document["format"], document["command"], process.stderr) == (1, "verify", b"")
    (result,) = document["results"]
    return result


def test_a_difference_in_json(twins):
    program, twin = twins()
    process = lab("verify", "--rewritten", twin, "--json", "-", program, "stdout")
    result = result_of(process)
    assert process.returncode == 1
    assert [result[key] for key in ("program", "isa", "engine", "defense", "verdict")] == [
        str(program),
        host_isa().name,
        "unicorn",
        "external",
        "different",
    ]
    assert result["divergence"].pop("location")["function"] == "write"
    assert result["divergence"] == {
        "call": None,
        "thread": None,
        "kind": "stdout",
        "original": "the answer is 42\n",
        "rewritten": "the answer is 43\n",
        "path": None,
        "offset": 26,
        "line": 2,
    }
    assert (result["coverage"]["protected"], result["coverage"]["executed"]) == (None, None)


def test_the_same_command_gives_the_same_json(twins):
    command = ("verify", "--defense", "shadow-stack", "--json", "-", twins()[0], "surroundings")
    first, second = result_of(lab(*command)), result_of(lab(*command))
    assert first == second
    assert (first["verdict"], first["divergence"]) == ("equivalent", None)
    assert 0 < first["coverage"]["executed"] < first["coverage"]["protected"]


def test_a_host_engine_says_what_it_cannot_tell(twins, work):
    options = ("--engine", "qemu", "--defense", "relocate", "--json", "out.json")
    process = lab("verify", *options, twins()[0], "same")
    (result,) = json.loads((work / "out.json").read_text())["results"]
    assert process.returncode == 0
    assert process.stdout.startswith(b"equivalent: ")
    assert b"not counted" in process.stdout
    assert b"not compared" in process.stdout
    assert result["coverage"]["protected"] > 0
    assert result["coverage"]["executed"] is result["coverage"]["protected_share"] is None


def test_doing_nothing_exits_1(twins):
    process = lab("verify", "--defense", "none", twins()[0], "same")
    assert (process.returncode, process.stdout.split(b":")[0]) == (1, b"not-applied")


def test_a_refusal_is_a_verdict(twins, work):
    rewrite(twins()[0], "relocate", work / "once")
    process = lab("verify", "--defense", "relocate", "--json", "-", "once", "same")
    result = result_of(process)
    assert (process.returncode, result["verdict"], result["divergence"]) == (1, "refused", None)
    assert result["reason"]


def test_stdin_and_variables_reach_the_guest(twins):
    program, twin = twins()

    def run(*options):
        options += ("--engine", "native", "--rewritten", twin, "--json", "-")
        return result_of(lab("verify", *options, program, "surroundings", stdin=b"piped"))

    plain = run()
    assert "--stdin -" in plain["notes"][-1]
    size = plain["rewritten"]["stdout_bytes"]
    assert run("--stdin", "-")["rewritten"]["stdout_bytes"] == size + len("piped")
    both = run("--stdin", "notes", "--env", "A=b")
    assert both["rewritten"]["stdout_bytes"] == size + len("mine\nA=b\n")


def test_a_guests_text_stays_text(twins):
    program, twin = twins()
    shown = lab("verify", "--engine", "native", "--rewritten", twin, program, "markup").stdout
    assert rb'"\x1b[2J[bold]\xff\n"' in shown
    assert b"\033" not in shown


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ([], "exactly one"),
        (["--defense", "none", "--rewritten", "notes"], "exactly one"),
        (["--defense", "shadow-stak"], "'shadow-stack'"),
        (["--defense", "none", "--engine", "qemo"], "'qemu'"),
        (["--defense", "none", "--stdin", "missing"], "missing"),
        (["--defense", "none", "--timeout", "nan"], "--timeout"),
        (["--defense", "none", "--stdin", "notes", "--json", "notes"], "overwrite"),
        (["--rewritten", "notes"], "notes"),
        (["--defense", "none", "--stdin", "notes", "--junit", "notes"], "overwrite"),
    ],
)
def test_bad_input(twins, work, options, word):
    assert_one_line_error(lab("verify", *options, twins()[0], "same"), 2, word)
    assert (work / "notes").read_text() == "mine\n"


def test_a_rewrite_for_another_isa_is_bad_input(twins):
    process = lab("verify", "--rewritten", twins(ISAS[1])[1], twins(ISAS[0])[0])
    assert_one_line_error(process, 2, ISAS[0].name, ISAS[1].name)


def test_a_library_is_bad_input(twins):
    process = lab("verify", "--defense", "none", twins(link="shared")[0])
    assert_one_line_error(process, 2, "library")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(twins, work, number):
    command = [
        "env",
        "--default-signal",
        REWRITELAB,
        "verify",
        "--engine",
        "native",
        "--defense",
        "none",
    ]
    with subprocess.Popen(
        [*command, twins()[0], "both-hang"],
        stdin=subprocess.DEVNULL,
    ) as process:
        started = f"temporary/*/scratch/root{work}/started"
        while process.poll() is None and not any(work.parent.glob(started)):
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait() == 128 + number


def test_engines_agree_though_their_scratch_paths_differ(twins, work):
    program, twin = twins()
    options = ("--engine", "unicorn", "--engine", "qemu", "--engine", "native", "--json", "-")
    process = lab("verify", *options, "--rewritten", twin, program, "append", work / "notes")
    results = json.loads(process.stdout)["results"]
    assert (process.returncode, [r["engine"] for r in results]) == (0, list(options[1:6:2]))
    assert "native agrees with unicorn" in results[2]["notes"]


def test_engines_that_disagree_fail(twins, work):
    program, twin = twins()
    options = ("--engine", "unicorn", "--engine", "qemu", "--junit", "out.xml")
    process = lab("verify", *options, "--rewritten", twin, program, "mapping")
    assert process.returncode == 1
    assert b"The engines disagree: stdout, line 1" in process.stdout
    suite = ElementTree.parse(work / "out.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["2", "0", "1"]


def test_a_guests_text_stays_text_in_junit(twins, work):
    program, twin = twins()
    shutil.copy(program, "<a>&\x01")
    lab("verify", "--junit", "out.xml", "--rewritten", twin, "<a>&\x01", "markup")
    case = ElementTree.parse(work / "out.xml").find(".//testcase")
    assert case.get("name") == r"<a>&\x01 markup under external"
    assert case.find("failure").get("type") == "different"
    assert r"\x1b[2J" in case.find("failure").text
