"""BASTION's source path: from C to a program whose variable arguments are checked too."""

from collections.abc import Sequence
from pathlib import Path

from rewritelab.isa.compiler import cached_program
from rewritelab.isa.description import Isa
from rewritelab.isa.files import check_output
from rewritelab.rewriters.bastion.source.report import Gap, SourceReport
from rewritelab.rewriters.driver import rewrite

__all__ = ["Gap", "SourceReport", "build_protected"]


def build_protected(
    sources: Sequence[Path],
    isa: Isa,
    defense: str,
    output: Path,
    *,
    libc: bool = False,
    flags: Sequence[str] = (),
) -> SourceReport:
    """Compiles and then rewrites. Writes `output`, or raises and writes nothing."""
    check_output(output, sources)
    program = cached_program(sources, isa, libc=libc, flags=flags)
    return SourceReport(rewrite(program, defense, output), "")
