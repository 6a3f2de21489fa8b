"""`rewritelab.build`: compiles C for a guest. The command of that name only adds the printing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rewritelab.api import inputs
from rewritelab.api.inputs import PathLike, Words
from rewritelab.isa import Isa, find_isa
from rewritelab.isa.compiler import Compiled, CompileError, compile_program
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file

if TYPE_CHECKING:
    from rewritelab.rewriters.bastion.source.report import Coverage

LEVELS = tuple("0123sz")


@dataclass(frozen=True, repr=False)
class BuildResult:
    """It is also the path of the program."""

    output: Path
    isa: str
    defense: str | None
    warnings: str
    """The compiler's."""
    coverage: "Coverage | None" = field(default=None, compare=False)
    """Under bastion, the calls and variables that it checks, and the gaps."""

    def __fspath__(self) -> str:
        return str(self.output)

    def __str__(self) -> str:
        return str(self.output)

    def __repr__(self) -> str:
        details = filter(None, (self.isa, self.defense, self.warnings and "with warnings"))
        return f"<BuildResult {str(self.output)!r} ({', '.join(details)})>"


def build(
    *sources: Words,
    isa: str | Isa,
    output: PathLike,
    libc: bool = False,
    optimize: int | str = 2,
    include: Words = (),
    define: Words = (),
    defense: str | None = None,
    plugin: bool = False,
    plugin_interface: str | None = None,
    victim: str | None = None,
) -> BuildResult:
    """Compiles a static PIE, or a plugin for syscall-hook. Raises CompileError.

    `optimize`, `include` and `define` are -O, -I and -D. `victim` names sources that are listed by
    `rewritelab list`.
    """
    paths = [*map(Path, inputs.words("a source", *sources))]
    if victim is not None:
        from rewritelab.attacks import find_victim

        paths = [*find_victim(victim).sources, *paths]
    target, file = find_isa(inputs.word("isa", isa)), inputs.path("output", output)
    check_output(file, paths)
    inputs.check_choice("level of optimization", str(optimize), LEVELS)
    flags = [f"-O{optimize}"]
    for folder in inputs.words("include", include):
        flags += ["-I", str(Path(folder).absolute())]
    flags += [word for macro in inputs.words("define", define) for word in ("-D", macro)]
    is_plugin = plugin or plugin_interface is not None
    if defense is not None:
        if is_plugin:
            raise BadInput("a plugin cannot have a defense of its own; leave --defense out")
        from rewritelab.rewriters.bastion.source import build_protected

        spec = inputs.word("defense", defense)
        built = build_protected(paths, target, spec, file, libc=libc, flags=flags)
        return BuildResult(file, target.name, spec, built.warnings, built.coverage)
    if is_plugin:
        from rewritelab.rewriters.syscall_hook.building import compile_plugin

        compiled = compile_plugin(paths, target, libc=libc, flags=flags, interface=plugin_interface)
    else:
        compiled = _program_or_plugin(paths, target, libc, flags)
    write_file(file, compiled.program, executable=True)
    return BuildResult(file, target.name, None, compiled.warnings)


def _program_or_plugin(paths: list[Path], isa: Isa, libc: bool, flags: list[str]) -> Compiled:
    # A plugin has no main, so it fails as a program. Programs thus pay nothing for the choice, not
    # even the time to import the rewriters.
    try:
        return compile_program(paths, isa, libc=libc, flags=flags)
    except CompileError:
        from rewritelab.rewriters.syscall_hook.building import compile_if_plugin

        as_plugin = compile_if_plugin(paths, isa, libc=libc, flags=flags)
        if as_plugin is None:
            raise
        return as_plugin
