"""Parses the command line. Each subcommand is the `command` of the module with its name."""

import importlib

import click

from rewritelab.cli import COMMANDS
from rewritelab.isa.errors import BadInput, unknown_name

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
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command


@click.group(
    cls=_LazyGroup, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rewritelab", message="rewritelab %(version)s")
def _group() -> None:
    """Test binary-rewriting defenses on x86_64, aarch64 and riscv64.

    Does the program still do the same thing, and does the attack now fail?
    """


def dispatch(arguments: list[str]) -> int:
    try:
        return int(_group.main(arguments, "rewritelab", standalone_mode=False) or 0)
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        raise BadInput(error.format_message()) from None
