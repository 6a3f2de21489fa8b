"""`rewritelab rewrite`: writes a protected program, and says how much of it is protected."""

from pathlib import Path

import click

from rewritelab.api.rewriting import rewrite
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_document
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file
from rewritelab.rewriters import parse_defense
from rewritelab.rewriters.guards import find_guard

_EXAMPLES = """\b
Examples:
  rewritelab rewrite --defense shadow-stack -o protected ./program
  rewritelab rewrite --defense relocate -o moved --json - ./program
  rewritelab rewrite --defense bastion -o guarded --policy - ./program
"""


@click.command("rewrite", epilog=_EXAMPLES)
@click.option("--defense", required=True, metavar="SPEC", help="See `rewritelab list`.")
@click.option("-o", "--output", required=True, type=Path, metavar="OUT", help="The file to write.")
@click.option(
    "--policy",
    "policy_path",
    metavar="FILE",
    help="Write the policy of syscall-allowlist or bastion there, for review; - is stdout.",
)
@options.sysroot
@options.json
@click.argument("program", type=Path)
def command(
    defense: str,
    output: Path,
    sysroot: Path | None,
    json_path: str | None,
    program: Path,
    policy_path: str | None = None,
) -> int:
    """Write a copy of PROGRAM with a defense built in."""
    options.check_json_path(json_path, [program])
    if json_path not in (None, STDOUT) and Path(json_path or "").resolve() == output.resolve():
        raise BadInput(f"{output}: is both the output and the JSON file; choose two paths")
    if policy_path is not None:
        _check_policy_path(policy_path, defense, [program, output], json_path)
    result = rewrite(program, defense=defense, output=output, sysroot=sysroot)
    if json_path is not None:
        write_document(json_path, result.document)
    if json_path != STDOUT:
        click.echo(result.text)
    if result.policy and policy_path is not None:
        if policy_path == STDOUT:
            click.echo(f"\n{result.policy}", nl=False)
        else:
            write_file(Path(policy_path), result.policy.encode())
    return 0


def _check_policy_path(path: str, defense: str, files: list[Path], json_path: str | None) -> None:
    if find_guard(parse_defense(defense)) is None:
        raise BadInput(f"{defense} has no policy; --policy is for syscall-allowlist and bastion")
    if path == STDOUT:
        if json_path == STDOUT:
            raise BadInput("--json - keeps stdout to itself; give --policy a file")
        return
    check_output(Path(path), files[:1])
    if Path(path).resolve() in (each.resolve() for each in (files[1], Path(json_path or files[1]))):
        raise BadInput(f"{path}: is named for two outputs; choose two paths")
