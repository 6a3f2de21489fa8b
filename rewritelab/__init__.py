"""Does the program still do the same thing, and does the attack now fail?

The names here are the Python API of docs/python.md. Each is imported at its first use, because the
command line and pytest both import this file whenever they start.
"""

TYPE_CHECKING = False  # spares the import of typing

if TYPE_CHECKING:
    from rewritelab.api.attacking import AttackResult, Cell, MatrixResult, attack, matrix
    from rewritelab.api.building import BuildResult, build
    from rewritelab.api.interacting import Process, process
    from rewritelab.api.rewriting import RewriteResult, rewrite
    from rewritelab.api.running import RunResult, run
    from rewritelab.api.verifying import VerifyResult, verify
    from rewritelab.isa.compiler import CompileError
    from rewritelab.isa.errors import BadInput, LabError, Refusal
    from rewritelab.testing import Lab, assert_blocked, assert_equivalent
else:
    _HOMES = {
        "api.attacking": ("AttackResult", "Cell", "MatrixResult", "attack", "matrix"),
        "api.building": ("BuildResult", "build"),
        "api.interacting": ("Process", "process"),
        "api.rewriting": ("RewriteResult", "rewrite"),
        "api.running": ("RunResult", "run"),
        "api.verifying": ("VerifyResult", "verify"),
        "isa.compiler": ("CompileError",),
        "isa.errors": ("BadInput", "LabError", "Refusal"),
        "testing": ("Lab", "assert_blocked", "assert_equivalent"),
    }

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                from importlib import import_module

                globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AttackResult",
    "BadInput",
    "BuildResult",
    "Cell",
    "CompileError",
    "Lab",
    "LabError",
    "MatrixResult",
    "Process",
    "Refusal",
    "RewriteResult",
    "RunResult",
    "VerifyResult",
    "assert_blocked",
    "assert_equivalent",
    "attack",
    "build",
    "matrix",
    "process",
    "rewrite",
    "run",
    "verify",
]
