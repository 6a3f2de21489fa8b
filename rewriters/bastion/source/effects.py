"""What a function outside the program, or a system call, does with the memory that it is given."""

from dataclasses import dataclass
from enum import IntEnum

RESULT = -1
"""In place of an argument's index."""


class Shape(IntEnum):
    """As shadow.h has them."""

    BYTES = 0
    STRING = 1
    TERMINATOR = 2  # only the byte that ends a string
    POINTERS = 3  # up to a null one
    STRINGS = 4  # those that such pointers lead to
    MESSAGE_NAMES = 5  # this and the rest: what an array of struct mmsghdr leads to
    MESSAGE_VECTORS = 6
    MESSAGE_DATA = 7
    MESSAGE_CONTROLS = 8
    VECTOR_DATA = 9  # of an array of struct iovec


@dataclass(frozen=True)
class Extent:
    """Memory that an argument points to. The size of a string is a limit."""

    pointer: int
    shape: Shape = Shape.BYTES
    factors: tuple[int, ...] = ()
    """The size is the product of these arguments and `unit`, and `extra`; or there is none."""
    unit: int | None = 1
    extra: int = 0
    limit: int | None = None
    """An argument that the size never exceeds."""
    is_exact: bool = True
    """If not, it may be written only in part."""
    is_indirect: bool = False
    """The argument holds the address of the pointer."""
    holds_input: bool = False
    """It may receive any pointer that the program has sent out."""


@dataclass(frozen=True)
class Effects:
    reads: tuple[Extent, ...] = ()
    """Only what its result or its writes depend on."""
    writes: tuple[Extent, ...] = ()
    allocates: Extent | None = None
    returns: tuple[int, ...] = ()
    """The arguments into which the result may point."""
    returns_unknown: bool = False
    spoils: tuple[int, ...] = ()
    """Arguments whose memory it writes in ways that are not described."""
    exposes: tuple[int, ...] = ()
    """Arguments whose memory may hold pointers that it keeps."""
    keeps: tuple[int, ...] = ()
    format: int | None = None
    """The argument that is a format of printf's."""


@dataclass(frozen=True)
class Guarded:
    """The arguments of a sensitive call."""

    count: int | None
    """None if all that are given count."""
    extended: tuple[Extent, ...] = ()
    unchecked: tuple[int, ...] = ()
    """Pointers to memory of a kind that is not followed."""


def string(pointer: int, limit: int | None = None) -> Extent:
    if limit is None:
        return Extent(pointer, Shape.STRING, unit=None)
    return Extent(pointer, Shape.STRING, (limit,))


def strings(pointer: int) -> tuple[Extent, ...]:
    return Extent(pointer, Shape.POINTERS, unit=None), Extent(pointer, Shape.STRINGS, unit=None)


def fixed(pointer: int, size: int) -> Extent:
    return Extent(pointer, unit=size, is_exact=False)
