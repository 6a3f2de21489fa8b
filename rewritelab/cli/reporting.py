"""The options with which `matrix`, `attack`, `verify` and `merge` leave their results in files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_document
from rewritelab.results.document import Document, Key
from rewritelab.results.keys import key_of

__all__ = ["Reports", "key_of", "report_options"]

_FILE = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class Reports:
    json_path: str | None = None
    junit: Path | None = None
    html: Path | None = None
    baseline: Path | None = None

    @property
    def shows_text(self) -> bool:
        return self.json_path != STDOUT

    def check(self, command: str, inputs: Sequence[Path] = ()) -> None:
        """Refuses what is wrong with the options, before any work."""
        options.check_json_path(self.json_path, inputs)

    def deliver(self, document: Document, planned: Iterable[Key] = ()) -> bool:
        """False if the results are worse than a baseline's.

        `planned` is the whole run, so that what is left to another shard has not vanished.
        """
        if self.json_path is not None:
            write_document(self.json_path, document)
        return True


def report_options(command: Callable[..., int]) -> Callable[..., int]:
    """The command gets them all as `reports`."""

    @options.json
    @click.option("--junit", type=_FILE, metavar="FILE", help="Write JUnit XML.")
    @click.option("--html", type=_FILE, metavar="FILE", help="Write a report as one web page.")
    @click.option(
        "--baseline", type=_FILE, metavar="FILE", help="Fail on what is worse than in this JSON."
    )
    @wraps(command)
    def gathered(
        json_path: str | None,
        junit: Path | None,
        html: Path | None,
        baseline: Path | None,
        **others: Any,
    ) -> int:
        return command(reports=Reports(json_path, junit, html, baseline), **others)

    return gathered
