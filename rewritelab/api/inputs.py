"""Checks the API's arguments, as the option parser does the command line's."""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from rewritelab.isa import Isa
from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.isa.files import read_stdin

PathLike: TypeAlias = str | os.PathLike[str]
Words: TypeAlias = PathLike | Iterable[PathLike]
"""One, or any number."""
Stdin: TypeAlias = bytes | str | os.PathLike[str]
"""The data itself, or the Path of a file."""
Variables: TypeAlias = Mapping[str, PathLike]

MAX_SEED = 2**63 - 1


def word(keyword: str, value: object) -> str:
    if isinstance(value, Isa):
        return value.name
    if not isinstance(value, str | bytes | os.PathLike):
        raise BadInput(f"{keyword} takes a string or a path, not {value!r}")
    if "\0" in (text := os.fsdecode(value)):
        raise BadInput(f"{keyword} cannot hold a NUL character, as {text!r} does")
    return text


def words(keyword: str, *values: object) -> tuple[str, ...]:
    """Each value is one word, several, or None."""
    found: list[object] = []
    for value in values:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike):
            found += value
        elif value is not None:
            found.append(value)
    return tuple(word(keyword, each) for each in found)


def arguments_of(values: Iterable[object]) -> tuple[str, ...]:
    """Unlike an option, an argument cannot be None."""
    return words("an argument", *([each] if each is None else each for each in values))


def command(keyword: str, value: Words | None) -> str | None:
    """A command line, or its words."""
    if value is None or isinstance(value, str):
        return value and word(keyword, value)
    return shlex.join(words(keyword, value))


def path(keyword: str, value: object) -> Path:
    return Path(word(keyword, value))


def folder(keyword: str, value: PathLike | None) -> Path | None:
    return None if value is None else folders(keyword, word(keyword, value))[0]


def folders(keyword: str, values: Words) -> tuple[Path, ...]:
    for name in (names := words(keyword, values)):
        if not os.path.isdir(name):
            raise BadInput(f"{name}: is not a folder, which {keyword} must be")
    return tuple(map(Path, names))


def variables(keyword: str, values: Variables | None) -> dict[str, str]:
    if not isinstance(values, Mapping | None):
        raise BadInput(f"{keyword} takes a mapping from names to values, not {values!r}")
    found = {word(keyword, name): word(keyword, value) for name, value in (values or {}).items()}
    for name in found:
        if not name or "=" in name:
            raise BadInput(f"{name!r} cannot be the name of a variable in {keyword}")
    return found


def number(keyword: str, value: object, lowest: int, highest: int) -> int:
    if type(value) is not int or not lowest <= value <= highest:
        raise BadInput(f"{keyword} takes a whole number from {lowest} to {highest}, not {value!r}")
    return value


def seconds(keyword: str, value: float) -> float:
    if not isinstance(value, int | float) or not 0 < value < float("inf"):
        raise BadInput(f"{keyword} takes a number of seconds above 0, not {value!r}")
    return value


def check_choice(keyword: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise unknown_name(keyword, str(value), choices)


def stdin_source(value: Stdin) -> bytes | Path:
    if isinstance(value, os.PathLike):
        return path("stdin", value)
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if not isinstance(value, bytes | bytearray | memoryview):
        raise BadInput(f"stdin takes bytes, text or a Path, not {value!r}")
    return bytes(value)


def stdin_data(value: Stdin) -> bytes:
    source = stdin_source(value)
    return source if isinstance(source, bytes) else read_stdin(os.path.abspath(source))
