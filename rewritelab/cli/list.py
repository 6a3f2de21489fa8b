"""`rewritelab list`: the names that the other commands take."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import click

from rewritelab.attacks import ATTACKS
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import show, text_width
from rewritelab.emu.engine import ENGINES
from rewritelab.isa import ISAS
from rewritelab.rewriters import DEFENSES

_HEADINGS = {
    "isa": "ISAs",
    "engine": "Engines",
    "defense": "Defenses (an option's default comes first)",
    "attack": "Attacks",
}
_EXAMPLES = """\b
Examples:
  rewritelab list
  rewritelab list --json -
"""


@click.command("list", epilog=_EXAMPLES)
@options.json
def command(json_path: str | None) -> None:
    """List the ISAs, engines, defenses and attacks."""
    options.check_json_path(json_path)
    entries = [*_entries()]
    if json_path is not None:
        write_json(json_path, "list", None, entries, 0)
    if json_path != STDOUT:
        show(_lines(entries, text_width()))


def _entries() -> Iterator[dict[str, Any]]:
    for isa in ISAS:
        summary = f"also {', '.join(isa.aliases)}"
        yield {"kind": "isa", "name": isa.name, "summary": summary, "aliases": isa.aliases}
    for name, summary in ENGINES.items():
        yield {"kind": "engine", "name": name, "summary": summary}
    for name, defense in DEFENSES.items():
        choices = dict(defense.options)
        yield {"kind": "defense", "name": name, "summary": defense.summary, "options": choices}
    for name, attack in ATTACKS.items():
        yield {"kind": "attack", "name": name, "summary": attack.summary, "family": attack.family}


def _lines(entries: Sequence[dict[str, Any]], width: int) -> Iterator[str]:
    column = max(len(entry["name"]) for entry in entries)
    for n, (kind, heading) in enumerate(_HEADINGS.items()):
        yield "\n" * (n > 0) + click.style(heading, bold=True)
        for entry in (entry for entry in entries if entry["kind"] == kind):
            texts = textwrap.wrap(entry["summary"], max(20, width - column - 4))
            texts += [f"  {key}={'|'.join(v)}" for key, v in entry.get("options", {}).items()]
            for row, text in enumerate(texts):
                yield f"  {'' if row else entry['name']:<{column}}  {text}"
