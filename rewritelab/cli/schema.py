"""`rewritelab schema`: the JSON Schema of all that `--json` writes."""

import click

from rewritelab.results.reading import schema_text

_EXAMPLES = """\b
Examples:
  rewritelab schema > rewritelab.schema.json
"""


@click.command("schema", epilog=_EXAMPLES)
def command() -> None:
    """Print the JSON Schema of what --json writes."""
    click.echo(schema_text(), nl=False)
