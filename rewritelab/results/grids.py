"""Lays a review's cases out in one grid for each ISA and engine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from rewritelab.attacks import ATTACKS
from rewritelab.cell_grid import WORDS
from rewritelab.results.document import Result
from rewritelab.results.keys import key_of
from rewritelab.results.review import Case, Review

SIGNS = {
    "blocked": "✓",
    "succeeded": "▲",
    "untestable": "–",
    "error": "✕",
    "equivalent": "✓",
    "different": "≠",
    "not-applied": "○",
    "refused": "✕",
}
_MOST_DEFENSE_COLUMNS = 6


@dataclass(frozen=True)
class Heading:
    key: str
    label: str
    family: str = ""


@dataclass(frozen=True)
class Grid:
    isa: str
    engine: str
    rows: Sequence[Heading]
    columns: Sequence[Heading]
    slots: Mapping[tuple[str, str], Sequence[Case]]
    """By the keys of row and column. Two spellings of a SPEC put two cases in one."""

    @property
    def cases(self) -> list[Case]:
        return [case for slot in self.slots.values() for case in slot]


def word_of(result: Result) -> str:
    """As in the terminal: for an attack that was judged, the cause, which implies the verdict."""
    if result["verdict"] in ("blocked", "succeeded"):
        return str(WORDS.get(result["cause"]["kind"], result["cause"]["kind"]))
    return str(result["verdict"])


def families(headings: Iterable[Heading]) -> list[tuple[str, list[Heading]]]:
    return [(name, list(group)) for name, group in groupby(headings, lambda each: each.family)]


def grids_of(review: Review) -> list[Grid]:
    places: dict[tuple[str, str], list[Case]] = {}
    for case in review.cases:
        places.setdefault((case.result["isa"], case.result["engine"]), []).append(case)
    return [_grid(*place, cases) for place, cases in places.items()]


def _grid(isa: str, engine: str, cases: Sequence[Case]) -> Grid:
    subjects: dict[str, Heading] = {}
    defenses: dict[str, Heading] = {}
    slots: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        *_, subject, defense = key_of(case.result)
        subjects.setdefault(subject, Heading(subject, case.subject, _family(case.result)))
        defenses.setdefault(defense, Heading(defense, case.result["defense"]))
        slots.setdefault((subject, defense), []).append(case)
    order = list(dict.fromkeys(each.family for each in subjects.values()))
    grouped = sorted(subjects.values(), key=lambda each: order.index(each.family))
    # Programs' names are long, and so are SPECs; attacks' names make the narrowest columns.
    if "attack" not in cases[0].result or len(defenses) <= _MOST_DEFENSE_COLUMNS:
        return Grid(isa, engine, grouped, list(defenses.values()), slots)
    turned = {(defense, subject): slot for (subject, defense), slot in slots.items()}
    return Grid(isa, engine, list(defenses.values()), grouped, turned)


def _family(result: Result) -> str:
    """Results from before they carried one get today's."""
    attack = ATTACKS.get(result.get("attack", ""))
    return result.get("family") or (attack.family if attack else "")
