"""What the lab knows about one of its own plugins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

OptionParser = Callable[[str, str], str]
"""From an option's key and value to the value that the guest gets. Raises BadInput."""


@dataclass(frozen=True)
class Plugin:
    name: str
    options: Mapping[str, OptionParser] = field(default_factory=dict)

    @property
    def sources(self) -> list[Path]:
        return sorted(Path(__file__).with_name(self.name).glob("*.c"))
