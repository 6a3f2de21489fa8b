"""What the API's results have in common: each holds the document that `--json` would write."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rewritelab.api.inputs import PathLike, path
from rewritelab.cli.output import write_document
from rewritelab.isa.files import check_output, write_file
from rewritelab.results.document import Comparison, Document


@dataclass(frozen=True, kw_only=True)
class Result:
    document: Document = field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        """What the command writes with `--json`, as `json.load` would give it."""
        loaded: dict[str, Any] = json.loads(json.dumps(self.document.as_json()))
        return loaded

    def write_json(self, file: PathLike) -> None:
        check_output(target := path("file", file).absolute())
        write_document(str(target), self.document)


@dataclass(frozen=True, kw_only=True)
class Judgment(Result):
    """A result with verdicts. It is true only if it passed, so that it can be asserted."""

    text: str = field(repr=False, compare=False)
    """What the command prints."""

    @property
    def passed(self) -> bool:
        """Whether the command would exit with 0."""
        from rewritelab.results.review import review_of

        return review_of(self.document).passed

    @property
    def baseline(self) -> Comparison | None:
        """What has changed since the baseline, if there was one."""
        return self.document.baseline

    def against(self, baseline: PathLike) -> Self:
        """The same result, compared with an earlier one's JSON as by `--baseline`."""
        from rewritelab.results.baseline import compare, read_baseline

        file = path("baseline", baseline)
        comparison = compare(read_baseline(file, self.document.command), str(file), self.document)
        return replace(self, document=replace(self.document, baseline=comparison))

    def write_junit(self, file: PathLike) -> None:
        from rewritelab.results.junit import junit_of
        from rewritelab.results.review import review_of

        check_output(target := path("file", file))
        write_file(target, junit_of(review_of(self.document)))

    def write_html(self, file: PathLike) -> None:
        from rewritelab.results.html import html_of
        from rewritelab.results.review import review_of

        check_output(target := path("file", file))
        write_file(target, html_of(review_of(self.document)))

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


def brief(data: bytes, most: int = 60) -> str:
    """For a repr."""
    return repr(data) if len(data) <= most else f"{data[:most]!r}... ({len(data):,} bytes)"
