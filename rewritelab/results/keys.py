"""Says which results are about the same cell, in this run or in another."""

import posixpath
import shlex
from functools import cache

from rewritelab.attacks.victims.linking import FREESTANDING
from rewritelab.isa.errors import LabError
from rewritelab.results.document import Key, Result


def key_of(result: Result) -> Key:
    """For verify it needs only `isa`, `engine`, `defense`, `program`, `name` and `arguments`."""
    if "program" in result:
        result = {**result, "program": posixpath.normpath(result["program"])}
    return normalized((result["isa"], result["engine"], subject_of(result), result["defense"]))


def subject_of(result: Result) -> str:
    """The attack, or the program with its arguments. A suite's name outlasts a moved program."""
    if "attack" in result:
        return attack_subject(result["attack"], result.get("victim_link"))
    program = result.get("name") or result["program"]
    return " ".join([program, *map(shlex.quote, result.get("arguments") or ())])


def attack_subject(attack: str, link: str | None) -> str:
    """A victim that is linked another way is another program."""
    return attack if link in (None, FREESTANDING) else f"{attack} ({link})"


def normalized(key: Key) -> Key:
    """Two spellings of one SPEC are one defense."""
    return *key[:3], _canonical(key[3])


def title_of(key: Key, *, verifies: bool) -> str:
    isa, engine, subject, defense = key
    return f"{subject} {'under' if verifies else 'against'} {defense} on {isa}, {engine}"


@cache
def _canonical(defense: str) -> str:
    from rewritelab.rewriters import parse_defense

    try:
        return parse_defense(defense).canonical
    except LabError:  # an outside tool's column, or a defense that is not installed here
        return defense
