"""The options with which `matrix`, `attack`, `verify` and `merge` leave their results in files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, complain, printable, write_document
from rewritelab.cli.terminal import show
from rewritelab.isa.files import check_output, write_file
from rewritelab.results.baseline import compare, read_baseline
from rewritelab.results.document import Document, Key
from rewritelab.results.junit import junit_of
from rewritelab.results.keys import key_of
from rewritelab.results.review import Review, review_of
from rewritelab.results.text import comparison_lines

__all__ = ["Reports", "key_of", "report_options"]

_FILE = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class Reports:
    json_path: str | None = None
    junit: Path | None = None
    html: Path | None = None
    baseline: Path | None = None
    _read: dict[Path, Document] = field(default_factory=dict, init=False, compare=False)

    @property
    def shows_text(self) -> bool:
        return self.json_path != STDOUT

    def check(self, command: str, inputs: Sequence[Path] = ()) -> None:
        """Refuses what is wrong with the options, the baseline included, before any work."""
        outputs = {"--json": self._json, "--junit": self.junit, "--html": self.html}
        for flag, path in outputs.items():
            if path is None:
                continue
            kept = [self.baseline] if self.baseline and flag != "--json" else []
            check_output(path, [*inputs, *kept])
        options.check_distinct(outputs)
        if self.baseline:
            self._earlier(self.baseline, command)

    def publish(self, document: Document, planned: Iterable[Key] = ()) -> Review:
        """Writes the reports. The review that they show also decides the exit code.

        `planned` is the whole run, so that what is left to another shard has not vanished.
        """
        if self.baseline:
            earlier = self._earlier(self.baseline, document.command)
            comparison = compare(earlier, str(self.baseline), document, planned)
            document = replace(document, baseline=comparison)
        review = review_of(document)
        if self.json_path is not None and not self._spares_baseline(review):
            write_document(self.json_path, document)
        if self.junit:
            write_file(self.junit, junit_of(review))
        if self.html:
            from rewritelab.results.html import html_of

            write_file(self.html, html_of(review))
        if document.baseline:
            lines = map(printable, comparison_lines(review, document.baseline))
            if self.shows_text:
                show(["", *lines])
            else:
                click.echo("\n".join(lines), err=True)
        return review

    @property
    def _json(self) -> Path | None:
        return options.json_file(self.json_path)

    def _earlier(self, path: Path, command: str) -> Document:
        if path not in self._read:
            self._read[path] = read_baseline(path, command)
        return self._read[path]

    def _spares_baseline(self, review: Review) -> bool:
        """A baseline gives way only to a whole run that passed. Else a second try would pass."""
        baseline, path, document = self.baseline, self._json, review.document
        if not (baseline and path and path.exists() and baseline.exists()):
            return False
        if not path.samefile(baseline):
            return False
        covered = set(map(key_of, document.results))
        lacking = document.command == "attack" and any(
            key_of(result) not in covered for result in self._read[baseline].results
        )
        if review.passed and not document.shard and not lacking:
            return False
        why = "is only a part of it" if review.passed else "failed"
        complain(f"{path}: left as it was, since it is the baseline and this run {why}")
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
