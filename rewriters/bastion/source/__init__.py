"""BASTION's source path: from C to a program whose variable arguments are checked too.

The sources are instrumented for the arguments context, linked, and then rewritten like any binary,
which gives the other contexts and covers the C library's own calls.
"""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from rewritelab.isa.compiler import cache_entry, compile_program
from rewritelab.isa.description import Isa
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.isa.files import check_output, write_file
from rewritelab.rewriters.bastion.options import BASTION, Settings
from rewritelab.rewriters.bastion.source.report import (
    Coverage,
    Gap,
    SensitiveCall,
    SensitiveVariable,
    SourceReport,
)
from rewritelab.rewriters.defenses import Spec, parse_defense
from rewritelab.rewriters.driver import rewrite

__all__ = ["Gap", "SourceReport", "build_protected"]

_HERE = Path(__file__).parent


def build_protected(
    sources: Sequence[Path],
    isa: Isa,
    defense: str,
    output: Path,
    *,
    libc: bool = False,
    flags: Sequence[str] = (),
) -> SourceReport:
    """Compiles, and rewrites with any defense. Writes `output`, or raises and writes nothing."""
    spec = parse_defense(defense)
    check_output(output, sources)
    entry = _cached(list(dict.fromkeys(sources)), isa, spec, libc, flags)
    notes = json.loads(entry.with_name(f"{entry.name}.json").read_text())
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        # Reports name the program by its file, and the cache's names mean nothing to a reader.
        program = Path(folder, output.name)
        program.write_bytes(entry.read_bytes())
        try:
            report = rewrite(program, defense, output)
        except Refusal as refusal:
            raise Refusal.of(sources[0], refusal.reason) from None
        except BadInput as error:
            raise BadInput(str(error).replace(str(program), str(sources[0]))) from None
    report = replace(report, modules=tuple(replace(each, source=entry) for each in report.modules))
    return SourceReport(report, notes["warnings"], _coverage_from(notes["coverage"]))


def _cached(
    sources: Sequence[Path], isa: Isa, spec: Spec, libc: bool, flags: Sequence[str]
) -> Path:
    """The program before it is rewritten. What its build had to say lies beside it."""
    sensitive = calls_with_checked_arguments(spec)
    is_stacked = any(layer.defense.moves_functions for layer in spec.layers)
    how = sensitive and (sorted(sensitive), is_stacked, _own_digest())
    treatment = repr((how, str(Path.cwd()), [*map(str, sources)])).encode()
    entry = cache_entry(sources, isa, libc=libc, flags=flags, treatment=treatment)
    notes = entry.with_name(f"{entry.name}.json")
    if entry.exists() and notes.exists():
        return entry
    coverage = None
    if sensitive:
        from rewritelab.rewriters.bastion.source.building import instrumented_program

        compiled, coverage = instrumented_program(
            sources, isa, sensitive, libc=libc, flags=flags, is_stacked=is_stacked
        )
    else:
        compiled = compile_program(sources, isa, libc=libc, flags=flags)
    said = {"warnings": compiled.warnings, "coverage": coverage and asdict(coverage)}
    write_file(notes, json.dumps(said).encode())
    write_file(entry, compiled.program, executable=True)
    return entry


def calls_with_checked_arguments(spec: Spec) -> frozenset[str]:
    for layer in spec.layers:
        if layer.defense.name == BASTION and layer.options["from"] == "source":
            settings = Settings.of(layer.options)
            if "arguments" in settings.contexts:
                return settings.sensitive
    return frozenset()


@cache
def _own_digest() -> str:
    tables = _HERE.parents[1] / "syscall_hook/plugins/calls"
    headers = (_HERE.parents[2] / "isa").glob("*/hiding.h")
    files = [*_HERE.glob("*.[chp]*"), tables / "list.inc", tables / "notation.h", *headers]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()


def _coverage_from(stored: dict[str, list[dict[str, Any]]] | None) -> Coverage | None:
    if stored is None:
        return None
    variables = (SensitiveVariable(**row) for row in stored["variables"])
    return Coverage(
        tuple(SensitiveCall(**row) for row in stored["calls"]),
        tuple(replace(each, calls=tuple(each.calls)) for each in variables),
        tuple(Gap(**row) for row in stored["gaps"]),
    )
