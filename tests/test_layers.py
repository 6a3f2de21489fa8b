"""The rules of docs/architecture.md: who may use whom, and that ISAs differ only inside isa/."""

import ast
import re

import pytest

from rewritelab.isa import ISAS
from tests.support.cache import ROOT

MAY_USE = {
    "isa": set(),
    "emu": {"isa"},
    "rewriters": {"isa"},
    "attacks": {"isa", "emu.session"},
    "oracles": {"isa", "emu", "rewriters", "attacks"},
    "rewritelab": {"isa", "emu", "rewriters", "attacks", "oracles"},
}
SOURCE_SUFFIXES = {".py", ".pyi", ".cc", ".c", ".h", ".S", ".inc"}
ISA_NAMES = {name for isa in ISAS for name in (isa.name, *isa.aliases)}
# Two system calls have an ISA in their names.
ISA_IN_C = re.compile(
    r"(?i:x86[_-]?64|amd64|aarch64|arm64|riscv(?!_flush_icache|_hwprobe)|rv64)|\b(UC|CS)_(ARCH_)?(X86|ARM)",
    re.ASCII,
)


def sources(layer):
    # rglob does not follow the links in rewritelab/ to the other layers.
    return sorted(path for path in (ROOT / layer).rglob("*") if path.suffix in SOURCE_SUFFIXES)


def python_uses(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute, so that they show their layer"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def uses(text, suffix):
    """The parts of the project that a file names, as in `emu.session.Session`."""
    if suffix.startswith(".py"):
        names = [name.partition(".") for name in python_uses(text)]
        ours = [rest for package, _, rest in names if package == "rewritelab"]
        return [name if name.split(".")[0] in MAY_USE else f"rewritelab.{name}" for name in ours]
    paths = re.findall(r'^\s*#\s*include\s*["<](?:\.\./)*(.+?)[">]', text, re.MULTILINE)
    return [path.replace("/", ".") for path in paths if path.split("/")[0] in MAY_USE]


def forbidden_uses(layer, text, suffix):
    allowed = tuple(f"{name}." for name in (layer, *MAY_USE[layer]))
    return [name for name in uses(text, suffix) if not f"{name}.".startswith(allowed)]


def isa_mentions(text, suffix):
    """Code that singles out an ISA. Comments and sentences for the user may name one."""
    if suffix.startswith(".py"):
        constants = (n.value for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Constant))
        words = [*constants, *(part for name in python_uses(text) for part in name.split("."))]
        return [word for word in words if word in ISA_NAMES]
    code = re.sub(r'"[^"\n]* [^"\n]*"|//.*|/\*(?s:.*?)\*/', "", text)
    return [match[0] for match in ISA_IN_C.finditer(code)]


def offenses(layer, find):
    assert sources(layer)
    found = {path: find(path.read_text(), path.suffix) for path in sources(layer)}
    return {str(path.relative_to(ROOT)): names for path, names in found.items() if names}


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_uses_only_what_it_may(layer):
    assert offenses(layer, lambda text, suffix: forbidden_uses(layer, text, suffix)) == {}


@pytest.mark.parametrize("layer", [layer for layer in MAY_USE if layer != "isa"])
def test_only_isa_singles_out_an_isa(layer):
    assert offenses(layer, isa_mentions) == {}


def test_every_isa_has_the_same_files():
    def names(isa):
        folder = ROOT / "isa" / isa.name
        files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return sorted(path.relative_to(folder) for path in files)

    assert names(ISAS[0])
    assert [names(isa) for isa in ISAS] == [names(ISAS[0])] * len(ISAS)


def test_the_rules_catch_offenders():
    assert forbidden_uses("rewriters", "from rewritelab import emu", ".py")
    assert forbidden_uses("rewriters", '#include "emu/kernel.h"', ".cc")
    assert forbidden_uses("emu", "import rewritelab.cli.output", ".py")
    assert forbidden_uses("attacks", "from rewritelab.emu.guest import Guest", ".py")
    assert isa_mentions("if isa.name == 'riscv64': pass", ".py")
    assert isa_mentions("#ifdef __aarch64__", ".c")
    assert isa_mentions("if (machine == EM_X86_64) return;", ".cc")
    assert not isa_mentions("int gp;  // riscv64 has it", ".cc")
