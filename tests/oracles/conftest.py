import tempfile
from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import host_isa
from rewritelab.oracles.verification import verify_file
from tests.support.toolchains import compile_guest


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The user's working directory. No test may leave a temporary file behind."""
    folder, temporary = tmp_path / "work", tmp_path / "temporary"
    folder.mkdir()
    temporary.mkdir()
    (folder / "notes").write_text("mine\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert not list(temporary.iterdir())


@pytest.fixture(scope="session")
def twins(tmp_path_factory):
    """Gives twin.c's program and its twin, under another name in another folder."""

    def build(isa=None, link="static"):
        program = compile_guest(Path(__file__).with_name("twin.c"), isa or host_isa(), link=link)
        twin = tmp_path_factory.mktemp("twin") / "patched"
        twin.write_bytes(program.read_bytes().replace(b"SIDE=0", b"SIDE=1"))
        return program, twin

    return build


@pytest.fixture
def judge(twins, work):
    def run(engine, *arguments, isa=None, stdin=b"", seconds=60, output=Limits.output, **options):
        program, twin = twins(isa)
        limits = Limits(seconds, output=output)
        guest = Guest(program, tuple(map(str, arguments)), limits=limits, **options)
        return verify_file(find_engine(engine), guest, twin, stdin)

    return run


@pytest.fixture(params=["unicorn", "qemu", "native"])
def engine(request):
    return request.param
