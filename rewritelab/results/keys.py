"""Says which results are about the same cell, in this run or in another."""

import posixpath
import shlex
from functools import cache

from rewritelab.isa.errors import LabError
from rewritelab.results.document import Key, Result


def key_of(result: Result) -> Key:
    """For verify it needs only `isa`, `engine`, `defense`, `program`, `name` and `arguments`."""
    return normalized((result["isa"], result["engine"], subject_of(result), result["defense"]))


def subject_of(result: Result) -> str:
    """The attack, or the program with its arguments. A suite's name outlasts a moved program."""
    if "attack" in result:
        return str(result["attack"])
    program = result.get("name") or posixpath.normpath(result["program"])
    return " ".join([program, *map(shlex.quote, result.get("arguments") or ())])


def normalized(key: Key) -> Key:
    """Two spellings of one SPEC are one defense."""
    return *key[:3], _canonical(key[3])


@cache
def _canonical(defense: str) -> str:
    from rewritelab.rewriters import parse_defense

    try:
        return parse_defense(defense).canonical
    except LabError:  # an outside tool's column, or a defense that is not installed here
        return defense
