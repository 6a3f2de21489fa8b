"""A victim's buffer on the stack, as a survey sees it: something to read and write beyond."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from rewritelab.attacks.model import Channel

Reader: TypeAlias = Callable[[int, int], bytes]
"""From an offset and a length, both in bytes."""


@dataclass(frozen=True)
class StackBuffer:
    name: str
    size: int
    owner: str
    """The function in whose frame it lies."""
    caller: str
    open: Callable[[Channel], Reader]
    erase_and_quit: Callable[[Channel, int], None]
    """Zeroes the word at an offset, lets the owner return, and ends the program."""
