"""A value in a suite file, which knows its line and so can say what is wrong with it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.suites.toml_lines import Place

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "a table",
}


@dataclass(frozen=True)
class Value:
    data: object
    file: Path
    lines: Mapping[Place, int]
    place: Place = ()

    @property
    def line(self) -> int:
        return self.lines.get(self.place, 1)

    @property
    def key(self) -> str:
        return next(part for part in reversed(self.place) if isinstance(part, str))

    def mistake(self, message: object) -> BadInput:
        return BadInput(f"{self.file}:{self.line}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this line to the errors of code that knows nothing of the file."""
        try:
            yield
        except BadInput as error:
            raise self.mistake(error) from None

    def wrong_kind(self, wanted: str) -> BadInput:
        kind = _KINDS.get(type(self.data), "a date or time")
        return self.mistake(f"{self.key} has {kind} where it needs {wanted}")

    def text(self) -> str:
        """For a command line. A number is refused, since 0x10 or 1.50 would not arrive as typed."""
        if not isinstance(self.data, str):
            raise self.wrong_kind("text in quotes")
        if "\0" in self.data:
            raise self.mistake(f"{self.key} holds a zero byte; take it out")
        return self.data

    def word(self) -> str:
        if not self.text().strip():
            raise self.mistake(f"{self.key} is empty; give it a value, or leave it out")
        return self.text()

    def whole_number(self, least: int, most: int) -> int:
        if type(self.data) is not int or not least <= self.data <= most:
            raise self.mistake(f"{self.key} takes a whole number from {least} to {most}, unquoted")
        return self.data

    def items(self) -> list["Value"]:
        """One value stands for a list of one."""
        if not isinstance(self.data, list):
            return [self]
        return [self._child(n, data) for n, data in enumerate(self.data)]

    def some(self) -> list["Value"]:
        if not (items := self.items()):
            raise self.mistake(f"{self.key} is an empty list, so nothing would run; fill it in")
        return items

    def table(self) -> dict[str, "Value"]:
        if not isinstance(self.data, dict):
            raise self.wrong_kind('a table, such as {NAME = "value"}')
        return {key: self._child(key, data) for key, data in self.data.items()}

    def settings(self, known: Iterable[str], aliases: Mapping[str, str]) -> dict[str, "Value"]:
        """A table of our own keys, in any letter case and with _ or -, by their proper names."""
        found: dict[str, Value] = {}
        for key, value in self.table().items():
            name = key.strip().lower().replace("_", "-")
            name = aliases.get(name, name)
            if name not in known:
                raise value.mistake(unknown_name("key", key, known))
            if name in found:
                raise value.mistake(f"{key} repeats {found[name].key} of line {found[name].line}")
            found[name] = value
        return found

    def _child(self, key: str | int, data: object) -> "Value":
        return replace(self, data=data, place=(*self.place, key))
