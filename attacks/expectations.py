"""Reads expectations.toml. Neither the attacks nor their judge may import this."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Expectation:
    verdict: str
    reason: str
    source: str


@cache
def expectations() -> dict[tuple[str, str], Expectation]:
    """By the attack's name and the defense's canonical SPEC."""
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        (attack, defense): Expectation(**entry)
        for attack, columns in document.items()
        for defense, entry in columns.items()
    }
