"""Writes the files of mvx's variants: the leader's as OUT, and the followers' into OUT.libs/.

A follower never executes its file, so to its loader $ORIGIN is the folder of OUT.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rewritelab.isa.files import read_file, write_file
from rewritelab.rewriters.defenses import Layer, Spec
from rewritelab.rewriters.library_folder import folder_for, replacing, write_record
from rewritelab.rewriters.report import Report, RewrittenModule
from rewritelab.rewriters.syscall_hook.options import HOOK

Writer = Callable[[Spec, Path, str], Report]
"""Rewrites the program to a path, whose folder the loader will know by the last argument."""


@dataclass(frozen=True)
class _Leader(Spec):
    """Its manifest names the whole."""

    whole: Spec

    @property
    def canonical(self) -> str:
        return self.whole.canonical


def leader_of(spec: Spec, **options: str) -> Spec:
    """The layers of OUT itself, with more options for the plugin."""
    layers = (
        replace(layer, options={**layer.options, **options}) if _is_hook(layer) else layer
        for layer in spec.variants[0]
    )
    return _Leader(spec.text, tuple(layers), spec)


def write_variants(spec: Spec, output: Path, write: Writer) -> Report:
    """The caller has checked that OUT.libs/ may be replaced."""
    folder = folder_for(output)
    with replacing(folder) as staging:
        aside = staging / ".leader"
        aside.mkdir()
        program, libraries = aside / folder.stem, aside / folder.name
        reports = [write(leader_of(spec, folder=folder.name), program, "$ORIGIN")]
        for n, layers in enumerate(spec.variants[1:], 1):
            path = staging / f"variant{n}"
            reports.append(write(_follower(layers), path, f"$ORIGIN/{folder.name}"))

        data = read_file(program)
        for path in [*libraries.glob("[!.]*")]:
            path.rename(staging / path.name)
        shutil.rmtree(aside)
        write_record(staging)
        write_file(output, data, executable=True)

    def placed(module: RewrittenModule) -> RewrittenModule:
        if module.output == program:
            return replace(module, output=output)
        home = libraries if module.output.parent == libraries else staging
        return replace(module, output=folder / module.output.relative_to(home))

    modules = (placed(module) for report in reports for module in report.modules)
    left = dict.fromkeys(module for report in reports for module in report.unprotected)
    return Report(tuple(modules), tuple(left))


def _is_hook(layer: Layer) -> bool:
    return layer.defense.name == HOOK


def _follower(layers: tuple[Layer, ...]) -> Spec:
    """Its file names no variants, so it can also be run by itself."""

    def alone(layer: Layer) -> Layer:
        kept = {k: v for k, v in layer.options.items() if k not in ("variants", "followers")}
        return replace(layer, options=kept) if _is_hook(layer) else layer

    own = tuple(map(alone, layers))
    return Spec("+".join(map(str, own)), own)
