"""The `rewritelab` command: its entry point, and the frame that turns errors into one line.

`run` stands in for the program itself, and Python's start and exit cost more than a small guest.
So everything is imported only when used, the option parser included.
"""

import gc
import os
import sys

COMMANDS = (
    "matrix",
    "attack",
    "run",
    "rewrite",
    "verify",
    "inspect",
    "merge",
    "course",
    "bench",
    "build",
    "sysroot",
    "list",
    "doctor",
    "schema",
)

_INTERRUPTED = 130
_CANNOT_RUN = 125


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    if arguments[0] != "run":
        sys.exit(_run(arguments))
    # `run` makes next to no garbage, and leaves nothing for the interpreter to tidy.
    gc.disable()
    code = _run(arguments)
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except OSError:
        code = _CANNOT_RUN
    os._exit(code)


def _dispatch(arguments: list[str]) -> int:
    match arguments:
        case ["run", program, *rest] if not program.startswith("-"):
            from rewritelab.cli.run_program import run_program

            return run_program(program, tuple(rest))
        case _:
            from rewritelab.cli.group import dispatch

            return dispatch(arguments)


def _run(arguments: list[str]) -> int:
    from rewritelab.cli.output import complain
    from rewritelab.isa.errors import LabError

    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except LabError as error:
        failure = error
    except Exception as error:
        if os.environ.get("REWRITELAB_DEBUG"):
            raise
        failure = LabError(f"internal error: {error!r}; set REWRITELAB_DEBUG=1 for a traceback")
    complain(str(failure))
    # `run` passes on the guest's status, so its own failures keep clear of the small numbers.
    return _CANNOT_RUN if arguments[0] == "run" else failure.exit_code
