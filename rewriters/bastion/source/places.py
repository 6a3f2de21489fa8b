"""The pieces of memory that the analysis tells apart: an object, and a path of fields into it.

A pointer keeps to the array that it was made from, however far arithmetic takes it. That is what
makes an overflow no legitimate write. The idioms by which correct C does leave a field, such as
container_of and casts between structs, widen the place instead.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from rewritelab.rewriters.bastion.source.program import (
    Field,
    FirstField,
    Move,
    Offset,
    Shift,
    Symbol,
)
from rewritelab.rewriters.bastion.source.syntax import Type

_BYTES = Type(0, is_union=True)
_ANYWHERE = Field(Type(0), 0)
"""Somewhere inside, at no known field."""
_PIECES = Type(0)
"""The struct whose fields are what the program's own allocator hands out."""
_DEEPEST = 8


class Storage(Enum):
    VARIABLE = auto()
    CONSTANT = auto()
    HEAP = auto()
    PAGES = auto()
    ARGUMENTS = auto()  # those of a function that takes any number
    FUNCTION = auto()
    UNKNOWN = auto()


@dataclass(eq=False)
class Object:
    name: str
    storage: Storage
    type: Type | None = None
    symbol: Symbol | None = None
    has_escaped: bool = False
    places: dict[tuple[Field, ...], "Place"] = field(default_factory=dict)

    def at(self, path: tuple[Field, ...] = ()) -> "Place":
        if path not in self.places:
            kind = self.type
            if path:
                struct, number = path[-1]
                kind = struct.fields[number] if struct.fields else _BYTES
            self.places[path] = Place(self, path, kind)
        return self.places[path]


@dataclass(slots=True, eq=False)
class Place:
    object: Object
    path: tuple[Field, ...]
    type: Type | None

    def overlaps(self, other: "Place") -> bool:
        """For two places of one object. Only different fields of one struct are surely apart."""
        for mine, theirs in zip(self.path, other.path, strict=False):
            if mine != theirs:
                return mine.struct is not theirs.struct
        return True

    def below(self, other: "Place") -> tuple[Field, ...] | None:
        """The path from `other` down to this, if there is one."""
        depth = len(other.path)
        return self.path[depth:] if self.path[:depth] == other.path else None

    def moved(self, move: Move) -> "Place":
        if self.object.storage in (Storage.FUNCTION, Storage.UNKNOWN):
            return self
        if isinstance(move, Field):
            return self._field(move) if move.struct.fields else self._shifted(Shift(None))
        if isinstance(move, Shift):
            return self._shifted(move)
        if isinstance(move, FirstField):
            core = self.type.core if self.type else _BYTES
            return self._field(Field(core, 0)) if core.fields else self
        return self._at_offset(move)

    def accessed(self, size: int) -> "Place":
        """What a load or store of that many bytes reaches from here."""
        place = self
        while place.type and (core := place.type.core).fields and core.fields[0].size >= size:
            place = place._field(Field(core, 0))
        return place._widened() if place._is_smaller_than(size) else place

    def filled(self, size: int | None, *, is_cleared: bool = False) -> "Place":
        """The same for memcpy and its kin, which correct code also uses on several fields."""
        if not self.path or not self.type or self.type is _BYTES:
            return self
        if self.type.element:
            struct, number = self.path[-1]
            ends_inside = size is not None and struct.offsets[number] + size <= struct.size
            is_wider = is_cleared and ends_inside and self._is_smaller_than(size or 0)
        else:
            is_wider = size is None or size > self.type.size
        return self._widened() if is_wider else self

    def allocated(self, number: int) -> "Place":
        """A piece of its own, if this is a pool of plain bytes."""
        path = self.path
        while path and not path[-1].struct.fields:
            path = path[:-1]
        pool = self.object.at(path)
        is_plain = not pool.type or not pool.type.core.fields
        if not is_plain or self.object.storage not in (Storage.VARIABLE, Storage.PAGES):
            return self
        return self.object.at((*path, Field(_PIECES, number)))

    def _is_smaller_than(self, size: int) -> bool:
        if not self.path or not self.type or self.type is _BYTES:
            return False
        struct, number = self.path[-1]
        is_open = self.type.element is not None and number == len(struct.fields) - 1
        return self.type.size < size and not is_open

    def _widened(self) -> "Place":
        for depth, step in enumerate(self.path):
            if step.struct is _PIECES and depth + 1 < len(self.path):
                return self.object.at(self.path[: depth + 1])
        kind = self.object.type
        return self.object.at((_ANYWHERE,) if kind and kind.core.fields else ())

    def _shifted(self, shift: Shift) -> "Place":
        kind = self.type
        if kind is None:
            return self
        if self.path and (shift.is_backward or not (kind.element or kind.is_union)):
            is_step_back = kind.element and shift.element and shift.element.core is kind.core
            return self if is_step_back and not kind.is_bytes else self._widened()
        if not kind.core.fields or (shift.element and shift.element.core is kind.core):
            return self
        return self.object.at((*self.path, _ANYWHERE))

    def _field(self, step: Field) -> "Place":
        path = self._path_to(step.struct)
        kind = step.struct.fields[step.number]
        is_last = step.number == len(step.struct.fields) - 1
        is_stub = kind.element is not None and kind.size <= kind.element.size * is_last
        # An array of no length may stand for the fields after it, or after its struct.
        if is_stub and (not is_last or (path and path[-1].struct.fields)):
            return self._widened()
        return self.object.at((*path, step)) if len(path) < _DEEPEST else self

    def _path_to(self, struct: Type) -> tuple[Field, ...]:
        path, kind = self.path, self.type.core if self.type else _BYTES
        while kind is not struct and kind.fields:
            path, kind = (*path, Field(kind, 0)), kind.fields[0].core
        if kind is struct:
            return path
        for depth, step in enumerate(self.path):
            if step.struct is struct:
                return self.path[:depth]
        if self.object.type and self.object.type.core is struct:
            return ()
        is_raw = self.type is not None and (self.type.core.is_union or self.type.is_bytes)
        return self.path if is_raw else ()

    def _at_offset(self, offset: Offset) -> "Place":
        place, distance = self, offset.distance
        while (
            place.type and (core := place.type.core).fields and (distance := distance % core.size)
        ):
            number = max(n for n, start in enumerate(core.offsets) if start <= distance)
            inner = place._field(Field(core, number))
            if inner.below(place) != (Field(core, number),):
                return inner
            place, distance = inner, distance - core.offsets[number]
        return place


UNKNOWN = Object("unknown memory", Storage.UNKNOWN, has_escaped=True).at()
"""Any memory that has escaped the analysis, or never was in it."""
READ_ONLY = Object("constants", Storage.UNKNOWN).at()
"""All constants that hold no pointer."""
