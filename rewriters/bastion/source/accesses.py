"""The reads and writes of memory that may need a shadow copy, and the calls that they may feed."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rewritelab.rewriters.bastion.source.effects import Extent
from rewritelab.rewriters.bastion.source.instances import Instance, constant_of
from rewritelab.rewriters.bastion.source.pointers import Node
from rewritelab.rewriters.bastion.source.program import Instruction, Location, Value


class Argument(NamedTuple):
    value: Value
    type: str
    text: str


@dataclass(slots=True, eq=False)
class Site:
    """An instruction in its context, with the arguments by which extents are given."""

    instance: Instance
    instruction: Instruction
    given: list[Argument | None] | None = None
    """If they are not just the instruction's operands."""

    @property
    def arguments(self) -> list[Argument | None]:
        if self.given is not None:
            return self.given
        pairs = zip(self.instruction.operands, self.instruction.texts, strict=True)
        return [Argument(value, *spelling) for value, spelling in pairs]

    @property
    def location(self) -> Location:
        """For a function in a header, that of its call, which says more to a reader."""
        instance, where = self.instance, self.instance.location(self.instruction)
        while where.file.endswith(".h") and not instance.is_root:
            instance, call = instance.callers[0]
            where = instance.location(call)
        return where

    def argument(self, index: int) -> Argument | None:
        arguments = self.arguments
        return arguments[index] if 0 <= index < len(arguments) else None

    def number(self, index: int) -> int | None:
        argument = self.argument(index)
        found = argument and constant_of(self.instance, argument.value)
        return found[0].number if found else None

    def text(self, index: int) -> str | None:
        argument = self.argument(index)
        found = argument and constant_of(self.instance, argument.value)
        return found[0].symbol.text if found and found[0].symbol and not found[0].moves else None

    def size(self, extent: Extent) -> int | None:
        size = extent.unit
        for factor in map(self.number, extent.factors):
            size = None if size is None or factor is None else size * factor
        return size


@dataclass(eq=False)
class Read:
    site: Site
    extent: Extent
    node: Node
    """Holds the places that it reads."""
    offset: int = 0


class Way(Enum):
    STORES = auto()
    COPIES = auto()  # `reads` is its source
    DECLARES = auto()  # the site is an allocation on the stack
    RECEIVES = auto()  # a struct by value; `reads` is the caller's
    HANDS_OUT = auto()  # the program's own allocator
    RESIZES = auto()
    STARTS = auto()  # main's vectors, of which the extent names the parameter


@dataclass(slots=True, eq=False)
class Write:
    site: Site
    extent: Extent
    way: Way = Way.STORES
    inputs: tuple[Value, ...] = ()
    reads: tuple[Read, ...] = ()


@dataclass(eq=False)
class Sink:
    """A sensitive call."""

    site: Site
    name: str
    location: Location
    count: int
    reads: list[Read] = field(default_factory=list)
    number: Argument | None = None
    """If the program makes the system call itself."""
    widths: tuple[int, ...] = ()
    selector: Argument | None = None
    """The system call's number, if that varies."""
