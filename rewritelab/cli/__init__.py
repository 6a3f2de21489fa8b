"""The `rewritelab` command. Each subcommand is the `command` of the module with its name.

Subcommands are imported only when used, because `run` stands in for the program itself and
must start quickly.
"""

import importlib
import os
import sys

import click

from rewritelab.cli.output import complain
from rewritelab.isa.errors import BadInput, LabError, unknown_name

COMMANDS = ("matrix", "attack", "run", "rewrite", "verify", "build", "sysroot", "list", "doctor")

_INTERRUPTED = 130
_CANNOT_RUN = 125

_EXAMPLES = """\b
Examples:
  rewritelab matrix
  rewritelab attack rop --isa riscv64 --defense shadow-stack --explain
  rewritelab run --trace ./program argument
  rewritelab rewrite --defense shadow-stack -o protected ./program
  rewritelab verify --defense shadow-stack ./program argument
"""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown_name("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(
    cls=_LazyGroup, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rewritelab", message="rewritelab %(version)s")
def _group() -> None:
    """Test binary-rewriting defenses on x86_64, aarch64 and riscv64.

    Does the program still do the same thing, and does the attack now fail?
    """


def main() -> None:
    sys.exit(_run(sys.argv[1:] or ["--help"]))


def _run(arguments: list[str]) -> int:
    try:
        return int(_group.main(arguments, "rewritelab", standalone_mode=False) or 0)
    except click.Abort:
        return _INTERRUPTED
    except click.ClickException as error:
        failure: LabError = BadInput(error.format_message())
    except LabError as error:
        failure = error
    except Exception as error:
        if os.environ.get("REWRITELAB_DEBUG"):
            raise
        failure = LabError(f"internal error: {error!r}; set REWRITELAB_DEBUG=1 for a traceback")
    complain(str(failure))
    # `run` passes on the guest's status, so its own failures keep clear of the small numbers.
    return _CANNOT_RUN if arguments[0] == "run" else failure.exit_code
