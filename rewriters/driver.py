"""From a program's path and a SPEC to the protected file."""

from pathlib import Path

from rewritelab.isa.elf import parse_elf, read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.isa.files import check_output, write_file
from rewritelab.rewriters import _engine
from rewritelab.rewriters.defenses import parse_defense
from rewritelab.rewriters.manifest import read_manifest
from rewritelab.rewriters.report import Manifest, Report, RewrittenModule


def rewrite(program: Path, defense: str, output: Path, *, sysroot: Path | None = None) -> Report:
    """Writes `output` whole, or raises BadInput or Refusal and writes nothing."""
    spec = parse_defense(defense)
    elf = read_elf(program)
    check_output(output, [program])
    data = elf.data
    if spec.canonical != "none":
        layers = [(layer.defense.name, dict(layer.options)) for layer in spec.layers]
        try:
            data = _engine.relocate(data, layers, spec.canonical)
        except BadInput as error:
            raise BadInput(f"{program}: {error}") from None
        except Refusal as error:
            raise Refusal(f"{program}: cannot be rewritten: {error}") from None
    manifest = read_manifest(parse_elf(data, output)) or Manifest(spec.canonical, ())
    write_file(output, data, executable=True)
    return Report((RewrittenModule(program, output, manifest),))
