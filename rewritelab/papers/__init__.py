"""The papers' own tables, as data. A new paper is one module, and one name below."""

from collections.abc import Mapping

from rewritelab.isa.errors import unknown_name
from rewritelab.papers import bastion, dang, mardu
from rewritelab.papers.model import Paper

__all__ = ["PAPERS", "Paper", "find_paper"]

PAPERS: Mapping[str, Paper] = {m.PAPER.name: m.PAPER for m in (dang, mardu, bastion)}


def find_paper(name: str) -> Paper:
    if name.lower() not in PAPERS:
        raise unknown_name("paper", name, PAPERS)
    return PAPERS[name.lower()]
