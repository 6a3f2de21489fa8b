"""What outside packages add, seen as a whole: their expectations, and what is wrong with them."""

import os
from pathlib import Path
from typing import TypeAlias

from rewritelab.attacks import ATTACK_REGISTRY, ATTACKS, VICTIM_REGISTRY
from rewritelab.attacks.expectations import Expectation, expectations, read_expectations
from rewritelab.isa.errors import BadInput
from rewritelab.isa.registry import Registry
from rewritelab.rewriters.defenses import REGISTRY, Spec, parse_defense

_Table: TypeAlias = dict[tuple[str, str], Expectation]


def _admit(name: str, found: object) -> _Table:
    if not isinstance(found, str | os.PathLike):
        raise BadInput(f"it is a {type(found).__name__}, not the path of a TOML file")
    try:
        written = read_expectations(Path(found))
    except (KeyError, TypeError, AttributeError):
        form = "SPEC = { verdict = ..., reason = ..., source = ... }"
        raise BadInput(f"{found}: each [ATTACK] must hold lines of the form {form}") from None
    table = {}
    for (attack, defense), expectation in written.items():
        ATTACK_REGISTRY.find(attack)
        spec, cell = parse_defense(defense), f"{attack} against {defense}"
        if expectation.verdict not in ("succeeded", "blocked"):
            raise BadInput(f"{found}: the verdict of {cell} must be succeeded or blocked")
        if not isinstance(expectation.reason, str):
            raise BadInput(f"{found}: the reason of {cell} must be a string")
        if attack in ATTACKS and not spec.is_outside:
            raise BadInput(f"{found}: {cell} is the lab's own cell; leave it out")
        table[attack, spec.canonical] = expectation
    return table


_TABLES = Registry[_Table]("expectation", {}, _admit)


def expectation_for(attack: str, defense: Spec) -> Expectation | None:
    """Where packages contradict each other, the entry point whose name sorts first counts."""
    key = attack, defense.canonical
    if attack in ATTACKS and not defense.is_outside:
        return expectations().get(key)
    return next((table[key] for table in _TABLES.outside().values() if key in table), None)


def problems(*, look: bool = False) -> list[str]:
    """One line for each unusable entry point that was met so far; with `look`, for all of them."""
    lines: list[str] = []
    for registry in (VICTIM_REGISTRY, ATTACK_REGISTRY, REGISTRY, _TABLES):
        if look:
            registry.outside()
        lines += registry.problems.values()
    return lines
