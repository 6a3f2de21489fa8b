"""`rewritelab list`: the names that the other commands take."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import click

from rewritelab.attacks import ATTACK_REGISTRY, VICTIM_REGISTRY
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, complain, printable, write_json
from rewritelab.cli.terminal import show, text_width
from rewritelab.emu.engine import ENGINES
from rewritelab.extensions import problems
from rewritelab.isa import ISAS
from rewritelab.isa.registry import Entry, Registry
from rewritelab.rewriters.defenses import REGISTRY

_HEADINGS = {
    "isa": "ISAs",
    "engine": "Engines",
    "defense": "Defenses (an option's default comes first)",
    "attack": "Attacks",
    "victim": "Victims",
}
_EXAMPLES = """\b
Examples:
  rewritelab list
  rewritelab list --json -
"""


@click.command("list", epilog=_EXAMPLES)
@options.json
def command(json_path: str | None) -> None:
    """List the ISAs, engines, defenses, attacks and victims."""
    options.check_json_path(json_path)
    entries = [*_entries()]
    for problem in problems(look=True):
        complain(problem)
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
    for entry, defense in _registered(REGISTRY):
        yield entry | {"summary": defense.summary, "options": dict(defense.options)}
    attacks = [*_registered(ATTACK_REGISTRY)]
    for entry, attack in attacks:
        victim_name = attack.victim.name
        yield entry | {"summary": attack.summary, "family": attack.family, "victim": victim_name}
    for entry, victim in _registered(VICTIM_REGISTRY):
        names = [attack.name for _, attack in attacks if attack.victim.name == victim.name]
        summary = victim.summary or f"the target of {', '.join(names) or 'no attack'}"
        yield entry | {"summary": summary, "attacks": names}


def _registered(registry: Registry[Entry]) -> Iterator[tuple[dict[str, Any], Entry]]:
    for name, each in {**registry.own, **registry.outside()}.items():
        yield {"kind": registry.kind, "name": name, "package": registry.package_of(name)}, each


def _lines(entries: Sequence[dict[str, Any]], width: int) -> Iterator[str]:
    column = max(len(entry["name"]) for entry in entries)
    for n, (kind, heading) in enumerate(_HEADINGS.items()):
        yield "\n" * (n > 0) + click.style(heading, bold=True)
        for entry in (entry for entry in entries if entry["kind"] == kind):
            origin = f" (from {entry['package']})" if entry.get("package") else ""
            texts = textwrap.wrap(entry["summary"] + origin, max(20, width - column - 4))
            texts += [f"  {key}={'|'.join(v)}" for key, v in entry.get("options", {}).items()]
            for row, text in enumerate(texts):
                yield f"  {'' if row else entry['name']:<{column}}  {printable(text)}"
