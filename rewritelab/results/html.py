"""A review as one web page that needs nothing else. Its parts are in templates/.

Cells are links and panels their targets, so the page works where a viewer forbids scripts.
"""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup

from rewritelab.cli.output import printable
from rewritelab.results import grids, text
from rewritelab.results.review import Review, paper_entries

_TEMPLATES = Path(__file__).with_name("templates")
_MEANINGS = {
    "blocked": "the attack failed, and both controls passed",
    "succeeded": "the attack reached its goal",
    "error": "a control or the lab failed",
    "equivalent": "the same behavior, with protected code running",
    "different": "the rewritten program behaved otherwise",
    "not-applied": "the same behavior, but the defense did not take effect",
    "refused": "the program was not rewritten",
    "untestable": "it could not be tested here",
}
_CAUSES = {
    "check": "the defense's own check fired",
    "fault": "the victim crashed",
    "unharmed": "the victim ran on",
    "budget": "the attack's probes ran out",
}


def html_of(review: Review) -> bytes:
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    page = (
        _environment()
        .get_template("page.html")
        .render(
            review=review,
            document=review.document,
            grids=grids.grids_of(review),
            style=Markup(style),
            script=Markup(script),
            policy=(
                f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)};"
                " base-uri 'none'; form-action 'none'"
            ),
        )
    )
    return page.encode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        breakable=_breakable,
        change_text=text.change_text,
        comparison_summary=text.comparison_summary,
        counted=text.counted,
        families=grids.families,
        paper_entries=paper_entries,
        place=text.place_of,
        side=text.side_of,
        word=grids.word_of,
    )
    environment.globals.update(signs=grids.SIGNS, meanings=_MEANINGS, causes=_CAUSES)
    return environment


def _visible(value: object) -> object:
    """Control characters, and those that reorder text, are spelled out as in the terminal."""
    if isinstance(value, Markup):
        return value
    return re.sub(r"[^ -~\n\t]+", lambda match: printable(match[0]), str(value))


def _breakable(name: str) -> Markup:
    """A SPEC or a path may wrap after its punctuation."""
    return Markup("<wbr>").join(re.split(r"(?<=[:,+/])", printable(name)))


def _source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
