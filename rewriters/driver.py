"""From a program's path and a SPEC to the protected files."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, parse_elf, read_elf
from rewritelab.isa.errors import BadInput, Refusal, naming
from rewritelab.isa.files import check_output, read_file, write_file
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import _engine
from rewritelab.rewriters.defenses import Layer, Spec, parse_defense
from rewritelab.rewriters.guards import find_guard
from rewritelab.rewriters.libraries import C_LIBRARY, Library, find_libraries
from rewritelab.rewriters.library_folder import (
    check_replaceable,
    folder_for,
    replacing,
    write_record,
)
from rewritelab.rewriters.manifest import read_manifest
from rewritelab.rewriters.musl import check_musl_program
from rewritelab.rewriters.oscar import OSCAR
from rewritelab.rewriters.oscar import embedding as oscar
from rewritelab.rewriters.outside import rewrite_outside
from rewritelab.rewriters.report import Manifest, Report, RewrittenModule, UnprotectedModule
from rewritelab.rewriters.syscall_hook.embedding import Hook, prepare_hook
from rewritelab.rewriters.syscall_hook.options import HOOK
from rewritelab.rewriters.variants import leader_of, write_variants

_LIBRARY_SEARCH_PATH = "$ORIGIN"


def rewrite(program: Path, defense: str, output: Path, *, sysroot: Path | None = None) -> Report:
    """Writes `output`, and `output.libs/` for a dynamic program, or raises and writes nothing."""
    spec = parse_defense(defense)
    elf = read_elf(program)
    plugins = [Path(layer.options["plugin"]) for layer in spec.layers if layer.defense.name == HOOK]
    check_output(output, [program, *filter(os.path.exists, plugins)])
    if spec.is_outside:
        return rewrite_outside(elf, spec, output, sysroot)
    write = partial(_rewrite_program, elf, sysroot)
    if len(spec.variants) == 1:
        return write(leader_of(spec), output, "$ORIGIN")
    check_replaceable(folder_for(output), [elf], _is_refused)
    return write_variants(spec, output, write)


class Explanation(NamedTuple):
    """What a stretch of new code is for: see isa::Assembler::Remark."""

    begin: int
    end: int
    role: int
    original: int
    text: str


def explain(elf: ElfFile, spec: Spec, originals: range) -> tuple[bytes, list[Explanation]]:
    """The file once its functions have moved, and the new code that stands at those addresses."""
    spec = leader_of(spec)
    if read_manifest(elf):
        raise BadInput(f"{elf.path}: is rewritten already; name the original")
    if not (passes := _passes(spec)):
        return elf.data, []
    is_program = bool(elf.interpreter) or bool(elf.entry and not elf.needed)
    has_libraries = not is_program or Path(elf.interpreter or "").name.startswith("ld-linux")
    search_path = os.fsencode(_LIBRARY_SEARCH_PATH) if has_libraries else b""
    has_hook = is_program and any(layer.defense.hooks_calls for layer in spec.layers)
    with naming(elf.path):
        data, found = _engine.explain(
            elf.data, passes, spec.canonical, search_path, has_hook, originals.start, originals.stop
        )
    return data, [Explanation(*fields) for fields in found]


def warm_up(spec: Spec, isa: Isa) -> None:
    """Compiles the guest code that a first rewrite would, for processes that are forked later."""
    for layer in spec.layers:
        if layer.defense.name == HOOK:
            prepare_hook(layer.options, isa)
        if layer.defense.name == OSCAR:
            oscar.runtime(isa)
    if guard := find_guard(spec):
        guard.warm_up(isa)


def _rewrite_program(
    elf: ElfFile, sysroot: Path | None, spec: Spec, output: Path, origin: str
) -> Report:
    program = elf.path
    if spec.canonical == "none":
        write_file(output, elf.data, executable=True)
        return Report((RewrittenModule(program, output, Manifest(spec.canonical, ())),))
    for layer in spec.layers:
        if layer.defense.reserves_addresses and _has_address_sanitizer(elf):
            reason = f"AddressSanitizer needs the addresses that {layer.defense.name} reserves"
            raise Refusal.of(program, f"{reason}; build it without")
    if _has_aslr(spec) and not elf.position_independent:
        raise Refusal.of(program, "aslr cannot move a fixed-address program; link it with -pie")
    if not elf.interpreter and (elf.needed or not elf.entry):
        raise Refusal(f"{program}: is a library; rewrite a program that uses it")
    if not _passes(spec):
        data, module = _rewrite_module(elf, spec, output, sysroot=sysroot)
        left = _shifted_libraries(elf, sysroot) if _has_aslr(spec) else ()
        write_file(output, data, executable=True)
        return Report((module,), left)
    loader = Path(elf.interpreter or "")
    if loader.name.startswith("ld-linux"):
        return _rewrite_dynamic(elf, spec, output, find_sysroot(elf.isa, sysroot), origin)
    unprotected = []
    if loader.name.startswith("ld-musl-"):
        check_musl_program(elf)
        if any(layer.is_traditional for layer in spec.layers):
            reason = "musl's loader starts threads that a traditional shadow stack would miss"
            raise Refusal.of(program, f"{reason}; link it static")
        if any(layer.defense.moves_again for layer in spec.layers):
            reason = (
                "musl's loader starts threads that a change of layout would miss; link it static"
            )
            raise Refusal.of(program, reason)
        unprotected.append(UnprotectedModule(loader, "it is the dynamic loader, and musl's libc"))
    elif elf.interpreter:
        raise Refusal.of(program, "its loader is not glibc's or musl's; link it static")
    data, module = _rewrite_module(elf, spec, output, sysroot=sysroot)
    write_file(output, data, executable=True)
    return Report((module,), tuple(unprotected))


def _has_address_sanitizer(elf: ElfFile) -> bool:
    tables = filter(None, map(elf.section, (".dynstr", ".strtab")))
    return any(b"\0__asan_version_mismatch_check" in elf.contents(table) for table in tables)


def _has_aslr(spec: Spec) -> bool:
    return any(layer.defense.name == "aslr" for layer in spec.layers)


def _passes(spec: Spec) -> list[tuple[str, dict[str, str]]]:
    moving = (layer for layer in spec.layers if layer.defense.moves_functions)
    return [(layer.defense.name, dict(layer.options)) for layer in moving]


def _shifted_libraries(elf: ElfFile, sysroot: Path | None) -> tuple[UnprotectedModule, ...]:
    """By name, if they are not on this machine: aslr alone does not need them."""
    paths = [Path(name) for name in elf.needed]
    with suppress(BadInput):
        paths = [each.elf.path for each in find_libraries(elf, find_sysroot(elf.isa, sysroot))]
    reason = "aslr only shifts the libraries, all together and by less than 256 MiB"
    return tuple(UnprotectedModule(path, reason) for path in dict.fromkeys(paths))


def _hook_for(layer: Layer, program: ElfFile) -> Hook:
    if layer.defense.name == OSCAR:
        return oscar.prepare_oscar(layer.options, program)
    return prepare_hook(layer.options, program.isa)


def _rewrite_module(
    elf: ElfFile,
    spec: Spec,
    output: Path,
    search_path: str = "",
    *,
    sysroot: Path | None = None,
    libraries: Mapping[Path, bytes] | None = None,
) -> tuple[bytes, RewrittenModule]:
    """`libraries` has those that were rewritten, by their originals' paths."""
    data, passes, name = elf.data, _passes(spec), spec.canonical
    is_program = search_path != _LIBRARY_SEARCH_PATH
    hooking = next((layer for layer in spec.layers if layer.defense.name in (HOOK, OSCAR)), None)
    hook = _hook_for(hooking, elf) if hooking and is_program else None
    guard, policy = find_guard(spec), None
    has_hook = is_program and bool(hook or guard)
    with naming(elf.path):
        if passes:
            data = _engine.relocate(data, passes, name, os.fsencode(search_path), has_hook)
        if hook:
            data = hook.added_to(elf.data, data if passes else None, name)
        elif has_hook:
            _engine.admit_whole(elf.data)
        elif hooking or guard:
            data = _engine.with_site_list(elf.data, data)
    if guard and is_program:
        moved = {**(libraries or {}), elf.path: data} if passes else {}
        embed, policy = guard.prepare(elf, sysroot, moved)
        with naming(elf.path):
            data = embed(name)
    if _has_aslr(spec) and is_program:
        with naming(elf.path):
            data = _engine.with_aslr(data, name, bool(passes or has_hook))
    manifest = read_manifest(parse_elf(data, output))
    assert manifest
    return data, RewrittenModule(elf.path, output, manifest, policy)


def _rewrite_dynamic(
    elf: ElfFile, spec: Spec, output: Path, sysroot: Path | None, origin: str
) -> Report:
    assert elf.interpreter
    folder = folder_for(output)
    rewrite_program = partial(_rewrite_module, elf, spec, output, f"{origin}/{folder.name}")
    # A policy describes the libraries as they will run, so it has to wait for them.
    program = None if find_guard(spec) else rewrite_program()
    libraries = find_libraries(elf, sysroot)
    check_replaceable(folder, [elf, *(library.elf for library in libraries)], _is_refused)

    modules: list[RewrittenModule] = []
    unprotected = [UnprotectedModule(Path(elf.interpreter), "it is the dynamic loader")]
    with replacing(folder) as staging:
        for library in libraries:
            if library.same_as:
                # The loader knows a file by its inode, and would load a copy a second time.
                (staging / library.name).symlink_to(library.same_as)
                continue
            result = _write_library(library, spec, staging, folder)
            if isinstance(result, RewrittenModule):
                modules.append(result)
            else:
                unprotected.append(result)
        if program is None:
            moved = {each.source: read_file(staging / each.output.name) for each in modules}
            program = rewrite_program(sysroot=sysroot, libraries=moved)
        data, module = program
        if len(modules) < len(libraries) or any(library.is_plugin for library in libraries):
            write_record(staging)
        write_file(output, data, executable=True)
    return Report((module, *modules), tuple(unprotected))


def _write_library(
    library: Library, spec: Spec, staging: Path, folder: Path
) -> RewrittenModule | UnprotectedModule:
    if "/" in library.name:
        return UnprotectedModule(library.elf.path, "the program names it by its path")
    try:
        if library.is_plugin and any(layer.defense.moves_again for layer in spec.layers):
            raise Refusal.of(library.elf.path, "it is opened at run time, and may be closed again")
        data, module = _rewrite_module(
            library.elf, spec, folder / library.name, _LIBRARY_SEARCH_PATH
        )
    except Refusal as refusal:
        # Signal handlers are installed through it, so no module can move unless it does.
        if library.name == C_LIBRARY:
            raise
        reason = refusal.reason
    except BadInput:
        if not library.is_plugin:
            raise
        reason = "the file is damaged"  # and the program may never open it
    else:
        write_file(staging / library.name, data, executable=True)
        return module
    # The output may lie where the program's own search path does not lead to it.
    write_file(staging / library.name, library.elf.data, executable=True)
    return UnprotectedModule(library.elf.path, reason)


def _is_refused(library: ElfFile) -> bool:
    try:
        _rewrite_module(library, parse_defense("relocate"), library.path, _LIBRARY_SEARCH_PATH)
    except Refusal:
        return True
    return False
