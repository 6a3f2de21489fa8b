"""What the lab knows about one of its own plugins."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rewritelab.isa.errors import BadInput, unknown_name

_LONGEST_PATH = 4096

OptionParser = Callable[[str, str], str]
"""From an option's key and value to the value that the guest gets. Raises BadInput."""


@dataclass(frozen=True)
class Plugin:
    name: str
    options: Mapping[str, OptionParser] = field(default_factory=dict)
    shared: tuple[str, ...] = ()
    """Folders beside its own whose C files it needs too, such as "calls"."""

    @property
    def sources(self) -> list[Path]:
        folders = [Path(__file__).with_name(name) for name in (self.name, *self.shared)]
        return [source for folder in folders for source in sorted(folder.glob("*.c"))]


def file_name(key: str, value: str) -> str:
    """For a file that the guest opens. Whether it can is only known where the guest runs."""
    if not value or value.endswith("/") or len(os.fsencode(value)) >= _LONGEST_PATH:
        raise BadInput(f"{key} needs the name of a file, as in {key}=calls.txt")
    return value


def one_of(*choices: str) -> OptionParser:
    def parse(key: str, value: str) -> str:
        if value not in choices:
            raise unknown_name(f"value of {key}", value, choices)
        return value

    return parse
