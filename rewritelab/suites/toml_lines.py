"""Reads TOML together with the line of each key and list item, which tomllib does not give."""

import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from rewritelab.isa.errors import BadInput

Place: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

# Closing quotes are optional, so that no text makes this search twice.
_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+(?:"{3,5})?|"(?:[^"\\\n]|\\.)*+"?|'''
    r"""'''(?:[^']|'(?!''))*+(?:'{3,5})?|'[^'\n]*+'?|"""
    r"""#[^\n]*|[\n\[\]{}=,.]|[^\s\[\]{}=,.#"']+""",
    re.DOTALL,
)
_DEEPEST = 50
"""tomllib recurses on brackets, and takes quadratic time in the parts of a dotted key."""


class _Token(NamedTuple):
    text: str
    line: int


def parse_toml(data: bytes, path: Path) -> tuple[dict[str, Any], dict[Place, int]]:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: is not UTF-8 or UTF-16; save it as UTF-8") from None
    tokens = list(_tokens(text, path))
    try:
        return tomllib.loads(text), _Walk(tokens).lines
    except ValueError as error:
        raise BadInput(f"{path}:{_explained(str(error), text)}") from None


def _explained(message: str, text: str) -> str:
    cause, _, where = message.rpartition(" (at ")
    lines = text.rstrip("\n").split("\n")
    found = re.match(r"line (\d+)", where)
    line = min(int(found[1]), len(lines)) if found else len(lines)
    if not cause:
        return " is not valid TOML: a number is too long"
    hint = ""
    if cause == "Invalid value":
        hint = '; text goes in straight quotes, as in key = "text"'
    elif "\\" in cause:
        hint = "; write a backslash twice, or use single quotes"
    elif cause.startswith("Cannot declare"):
        hint = "; a table that repeats has two brackets, as in [[test]]"
    elif cause.startswith("Cannot overwrite"):
        hint = "; a key is given twice"
    return f"{line}: is not valid TOML: {cause[0].lower()}{cause[1:]}{hint}"


def _tokens(text: str, path: Path) -> Iterator[_Token]:
    line, depth, dots = 1, 0, 0
    for token in _TOKEN.findall(text):
        depth = max(0, depth + (token in "[{") - (token in "]}"))
        dots = 0 if token in "\n=," else dots + (token == ".")
        if max(depth, dots) > _DEEPEST:
            raise BadInput(f"{path}:{line}: is nested deeper than the limit of {_DEEPEST}")
        if not token.startswith("#"):
            yield _Token(token, line)
        line += token.count("\n")
    yield _Token("\n", line)


class _Walk:
    """Over the tokens of a text that is known to be valid."""

    def __init__(self, tokens: list[_Token]) -> None:
        self.lines: dict[Place, int] = {}
        self._rest = tokens[::-1]
        self._sizes = Counter[Place]()
        """Of the arrays of tables."""
        table: Place = ()
        while self._rest:
            if self._take("["):
                table = self._header()
            elif not self._take("\n"):
                self._pair(table)

    def _take(self, *texts: str) -> bool:
        return self._rest[-1].text in texts and bool(self._rest.pop())

    def _key(self, place: Place) -> Place:
        text, line = self._rest.pop()
        place += (tomllib.loads(f"key={text}")["key"] if text[0] in "'\"" else text,)
        self.lines.setdefault(place, line)
        if not self._take("."):
            return place
        return self._key((*place, self._sizes[place] - 1) if self._sizes[place] else place)

    def _header(self) -> Place:
        repeats = self._take("[")
        place = self._key(())
        if repeats:
            self._sizes[place] += 1
            place += (self._sizes[place] - 1,)
            self.lines[place] = self._rest.pop().line
        self._take("]")
        return place

    def _pair(self, table: Place) -> None:
        place = self._key(table)
        self._take("=")
        self._value(place)

    def _value(self, place: Place) -> None:
        if self._take("["):
            index = 0
            while not self._take("]"):
                if not self._take(",", "\n"):
                    self.lines[*place, index] = self._rest[-1].line
                    self._value((*place, index))
                    index += 1
        elif self._take("{"):
            while not self._take("}"):
                if not self._take(",", "\n"):
                    self._pair(place)
        else:
            while self._rest[-1].text not in ("\n", ",", "]", "}"):
                self._rest.pop()
