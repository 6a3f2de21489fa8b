"""From a program's path and a SPEC to the protected file."""

from pathlib import Path

from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import Refusal
from rewritelab.isa.files import check_output, write_file
from rewritelab.rewriters.defenses import parse_defense
from rewritelab.rewriters.report import Manifest, Report, RewrittenModule


def rewrite(program: Path, defense: str, output: Path, *, sysroot: Path | None = None) -> Report:
    """Writes `output` whole, or raises BadInput or Refusal and writes nothing."""
    spec = parse_defense(defense)
    elf = read_elf(program)
    check_output(output, [program])
    if spec.canonical != "none":
        raise Refusal(f"{program}: this build has no relocation engine")
    write_file(output, elf.data, executable=True)
    return Report((RewrittenModule(program, output, Manifest(spec.canonical, ())),))
