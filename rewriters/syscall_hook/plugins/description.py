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
    shared: tuple[str, ...] = ()
    """Folders beside its own whose C files it needs too, such as "calls"."""

    @property
    def sources(self) -> list[Path]:
        folders = [Path(__file__).with_name(name) for name in (self.name, *self.shared)]
        return [source for folder in folders for source in sorted(folder.glob("*.c"))]
