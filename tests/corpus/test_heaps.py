"""Programs that we did not write are equivalent under each form of oscar."""

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS
from rewritelab.oracles.verification import verify_defense
from tests.corpus.inputs import write_inputs
from tests.corpus.test_corpus import ALL_COMMANDS, FULL, PROGRAMS, SAMPLE, debian_guest
from tests.corpus.test_hooked import judged, past_the_loader
from tests.corpus.test_policies import on_other_engines

FORMS = ("oscar", "oscar:share=6", "oscar:share=6,predict=on")
WITHOUT_HEAP = ("gzip",)
"""They do the same too, but give oscar nothing to protect."""


def commands():
    for package, command in ALL_COMMANDS:
        marks = pytest.mark.one_isa if package in SAMPLE else FULL
        yield pytest.param(package, command, id=command.split()[0], marks=marks)


@pytest.mark.parametrize(("package", "command"), [*commands()])
@pytest.mark.parametrize("isa", ISAS, ids=str)
@pytest.mark.parametrize("form", [FORMS[0], *(pytest.param(f, marks=FULL) for f in FORMS[1:])])
def test_debian(form, isa, package, command, tmp_path):
    guest, stdin = debian_guest(package, command, isa, tmp_path), write_inputs(tmp_path)
    if package in WITHOUT_HEAP:
        result = verify_defense(find_engine("unicorn"), guest, form, stdin)
        assert (result.verdict, "never called malloc" in result.reason) == ("not-applied", True)
    else:
        judged("unicorn", guest, stdin, form)


@on_other_engines
@pytest.mark.parametrize(
    ("form", "package"),
    [
        pytest.param(form, each, marks=() if (form, each) == ("oscar", "pigz") else FULL)
        for form in FORMS
        for each in SAMPLE
    ],
)
def test_debian_on_other_engines(form, package, engine, isa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a local loader is there
    guest = past_the_loader(engine, debian_guest(package, *PROGRAMS[package], isa, tmp_path))
    judged(engine, guest, write_inputs(tmp_path), form)
