"""The fixtures `isa` and `lab`, and the options `--isa` and `--engine`.

pytest loads this for every project in the environment. So it imports the lab only when a test asks
for it, and takes no name that the project or another plugin uses.
"""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rewritelab.testing import Lab

_OPTIONS = {
    "isa": ("append", "Run `isa` and `lab` tests on this ISA only; repeatable."),
    "engine": ("store", "The engine of `lab`: unicorn (default), qemu or native."),
}
_CHOSEN = "_rewritelab_isa"


def _add_option(parser: pytest.Parser, flag: str, name: str) -> None:
    action, meaning = _OPTIONS[name]
    parser.getgroup("rewritelab").addoption(
        flag,
        action=action,
        dest=f"rewritelab_{name}",
        metavar=name.upper(),
        help=f"{meaning} --{name} is the same, unless the project has its own.",
    )


def pytest_addoption(parser: pytest.Parser) -> None:
    for name in _OPTIONS:
        _add_option(parser, f"--rewritelab-{name}", name)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, object, None]:
    """Takes a short option only if it was given, and would otherwise be refused as unknown."""
    yield
    if any(word.partition("=")[0] in ("--isa", "--engine") for word in map(str, args)):
        unknown = {word.partition("=")[0] for word in parser.parse_known_and_unknown_args(args)[1]}
        for name in _OPTIONS:
            if f"--{name}" in unknown:
                _add_option(parser, f"--{name}", name)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("rewritelab_isa") or config.getoption("rewritelab_engine") is not None:
        _isas(config)  # a wrong name is refused before any test runs
    # A conftest's fixture overrides ours anyway, but between plugins the later one would win.
    others = [
        plugin
        for name, plugin in config.pluginmanager.list_name_plugin()
        if not name.endswith("conftest.py")
    ]
    for name, holder in (("isa", _IsaFixture), ("lab", _LabFixture)):
        if not any(_is_fixture(getattr(plugin, "__dict__", {}).get(name)) for plugin in others):
            config.pluginmanager.register(holder(), f"rewritelab-{name}")


def _is_fixture(value: object) -> bool:
    return "Fixture" in type(value).__name__ or hasattr(value, "_pytestfixturefunction")


def _engine(config: pytest.Config) -> str:
    name: str | None = config.getoption("rewritelab_engine")
    return "unicorn" if name is None else name


def _isas(config: pytest.Config) -> list[str]:
    from rewritelab.emu.engine import find_engine
    from rewritelab.isa import ISAS, find_isa, host_isa
    from rewritelab.isa.errors import BadInput

    try:
        chosen = [find_isa(name) for name in config.getoption("rewritelab_isa") or ()]
        is_native = find_engine(_engine(config)).name == "native"
    except BadInput as error:
        raise pytest.UsageError(f"rewritelab: {error}") from None
    if is_native and not chosen and (host := host_isa()):
        chosen = [host]
    return [isa.name for isa in dict.fromkeys(chosen) or ISAS]


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Only our own `isa` asks for _CHOSEN, so a project's `isa` is never multiplied."""
    if _CHOSEN not in metafunc.fixturenames:
        return
    # Another hook may have made `isa` or `lab` a parameter. pytest has no public way to tell.
    if calls := getattr(metafunc, "_calls", None):
        metafunc.definition._fixtureinfo.prune_dependency_tree()
        if _CHOSEN not in metafunc.fixturenames or "isa" in calls[0].params:
            return
    metafunc.parametrize(_CHOSEN, _isas(metafunc.config), indirect=True, scope="session")


@pytest.fixture(scope="session")
def _rewritelab_isa(request: pytest.FixtureRequest) -> str | None:
    return getattr(request, "param", None)


class _IsaFixture:
    @pytest.fixture(scope="session")
    def isa(self, request: pytest.FixtureRequest, _rewritelab_isa: str | None) -> str:
        """The name of an ISA. The test runs once for each, or for those given with --isa."""
        from rewritelab.isa import find_isa

        if (name := getattr(request, "param", _rewritelab_isa)) is None:
            pytest.fail("name `isa` or `lab` among the arguments of the test", pytrace=False)
        return find_isa(str(name)).name


class _LabFixture:
    @pytest.fixture
    def lab(self, isa: object, tmp_path: Path, pytestconfig: pytest.Config) -> Iterator["Lab"]:
        """rewritelab's API, bound to the test's ISA and to --engine, with files in tmp_path."""
        from rewritelab.testing import Lab

        with Lab(str(isa), tmp_path, _engine(pytestconfig)) as lab:
            yield lab
