"""From a program's path and a SPEC to the protected files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rewritelab.isa.elf import ElfFile, parse_elf, read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.isa.files import check_output, write_file
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import _engine
from rewritelab.rewriters.defenses import Spec, parse_defense
from rewritelab.rewriters.libraries import Library, find_libraries
from rewritelab.rewriters.manifest import read_manifest
from rewritelab.rewriters.report import Manifest, Report, RewrittenModule, UnprotectedModule

_C_LIBRARY = "libc.so.6"


def rewrite(program: Path, defense: str, output: Path, *, sysroot: Path | None = None) -> Report:
    """Writes `output`, and `output.libs/` for a dynamic program, or raises and writes nothing."""
    spec = parse_defense(defense)
    elf = read_elf(program)
    check_output(output, [program])
    if spec.canonical == "none":
        write_file(output, elf.data, executable=True)
        return Report((RewrittenModule(program, output, Manifest(spec.canonical, ())),))
    if elf.interpreter:
        return _rewrite_dynamic(elf, spec, output, find_sysroot(elf.isa, sysroot))
    if elf.needed or not elf.entry:
        raise Refusal(f"{program}: is a library; rewrite a program that uses it")
    data, module = _relocate(elf, spec, output)
    write_file(output, data, executable=True)
    return Report((module,))


def _relocate(
    elf: ElfFile, spec: Spec, output: Path, search_path: str = ""
) -> tuple[bytes, RewrittenModule]:
    layers = [(layer.defense.name, dict(layer.options)) for layer in spec.layers]
    try:
        data = _engine.relocate(elf.data, layers, spec.canonical, os.fsencode(search_path))
    except BadInput as error:
        raise BadInput(f"{elf.path}: {error}") from None
    except Refusal as error:
        raise Refusal(f"{elf.path}: cannot be rewritten: {error}") from None
    manifest = read_manifest(parse_elf(data, output))
    assert manifest
    return data, RewrittenModule(elf.path, output, manifest)


def _rewrite_dynamic(elf: ElfFile, spec: Spec, output: Path, sysroot: Path | None) -> Report:
    assert elf.interpreter
    if not Path(elf.interpreter).name.startswith("ld-linux"):
        raise Refusal(f"{elf.path}: cannot be rewritten: its loader is not glibc's; link it static")
    target = output.resolve()
    if {":", "$"} & set(target.name) or (target.exists() and not target.is_file()):
        raise BadInput(f"{output}: cannot have libraries beside it; name a file without ':' or '$'")
    folder = target.with_name(f"{target.name}.libs")
    data, module = _relocate(elf, spec, output, f"$ORIGIN/{folder.name}")
    libraries = find_libraries(elf, sysroot)
    _check_replaceable(folder, [elf.path, *(library.elf.path for library in libraries)])

    modules = [module]
    unprotected = [UnprotectedModule(Path(elf.interpreter), "it is the dynamic loader")]
    with _replacing(folder) as staging:
        for library in libraries:
            result = _write_library(library, spec, staging, folder)
            if isinstance(result, RewrittenModule):
                modules.append(result)
            else:
                unprotected.append(result)
        write_file(output, data, executable=True)
    return Report(tuple(modules), tuple(unprotected))


def _write_library(
    library: Library, spec: Spec, staging: Path, folder: Path
) -> RewrittenModule | UnprotectedModule:
    if "/" in library.name:
        return UnprotectedModule(library.elf.path, "the program names it by its path")
    try:
        data, module = _relocate(library.elf, spec, folder / library.name, "$ORIGIN")
    except Refusal as refusal:
        # Signal handlers are installed through it, so no module can move unless it does.
        if library.name == _C_LIBRARY:
            raise
        # The output may lie where the program's own search path no longer leads to it.
        write_file(staging / library.name, library.elf.data, executable=True)
        return UnprotectedModule(library.elf.path, str(refusal).partition("rewritten: ")[2])
    write_file(staging / library.name, data, executable=True)
    return module


def _check_replaceable(folder: Path, inputs: list[Path]) -> None:
    """Only what an earlier rewrite left may be replaced."""
    if not os.path.lexists(folder):
        return
    if any(folder in path.resolve().parents for path in inputs):
        raise BadInput(f"{folder}: the output would overwrite an input; choose another path")
    try:
        files = [read_elf(path) for path in folder.iterdir()]
        if not folder.is_symlink() and (not files or any(map(read_manifest, files))):
            return
    except (BadInput, OSError):
        pass
    raise BadInput(f"{folder}: is in the way, and no rewrite made it; move it away")


@contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, which takes the place of `folder` if the block succeeds."""
    staging = folder.with_name(f".rewritelab-{os.urandom(8).hex()}")
    try:
        staging.mkdir()
        yield staging
        if folder.exists():
            shutil.rmtree(folder)
        staging.rename(folder)
    except OSError as error:
        raise BadInput(f"{folder}: cannot be written: {error.strerror}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
