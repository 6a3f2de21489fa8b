"""Reads expectations.toml. Neither the attacks nor their judge may import this."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_TITLES = {
    "Dang": "Towards Improved Mitigations for Two Attacks on Memory Safety",
    "Jelesnianski": (
        "Practical Exploit Mitigation Against Code Re-Use Attacks and System Call Abuse"
    ),
}


@dataclass(frozen=True)
class Expectation:
    verdict: str
    reason: str
    source: str


@cache
def expectations() -> dict[tuple[str, str], Expectation]:
    """By the attack's name and the defense's canonical SPEC."""
    return read_expectations(Path(__file__).with_suffix(".toml"))


def read_expectations(path: Path) -> dict[tuple[str, str], Expectation]:
    document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return {
        (attack, defense): Expectation(entry["verdict"], entry["reason"], _cited(entry["source"]))
        for attack, columns in document.items()
        for defense, entry in columns.items()
    }


def _cited(source: str) -> str:
    author, _, place = source.partition(", ")
    return f"{author}, {_TITLES[author]}, {place}" if author in _TITLES else source
