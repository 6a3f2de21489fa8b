"""What a register holds at a call, in terms of what its function was entered with."""

from typing import NamedTuple

UNKNOWN, CONSTANT, ADDRESS, PARAMETER = range(4)
NUMBER = 6
"""A system call's row has its number after its arguments."""

_MOST_CHOICES = 16


class Atom(NamedTuple):
    kind: int
    number: int
    is_narrow: bool = False
    """Only its low 32 bits are known."""
    module: int = 0
    """An address's."""

    @classmethod
    def of(cls, number: int, kind: int, is_narrow: bool, module: int) -> "Atom":
        return cls(kind, number, is_narrow, module if kind == ADDRESS else 0)


Value = tuple[Atom, ...]
"""It is one of these. With none, it is not known."""
Row = tuple[Value, ...]

AS_ENTERED: Row = tuple((Atom(PARAMETER, number),) for number in range(8))
NOTHING: Row = ((),) * 8


def joined(*values: Value) -> Value:
    atoms = {atom for value in values for atom in value}
    return tuple(sorted(atoms)) if all(values) and len(atoms) <= _MOST_CHOICES else ()


def seen_from(caller: Row, row: Row) -> Row:
    """`row` in the terms of the function that enters its own with `caller`."""
    if caller is AS_ENTERED or row is AS_ENTERED:
        return row if caller is AS_ENTERED else caller
    return tuple(joined(*(_passed(caller, atom) for atom in value)) for value in row)


def _passed(caller: Row, atom: Atom) -> Value:
    if atom.kind != PARAMETER:
        return (atom,)
    given = caller[atom.number]
    return tuple(each._replace(is_narrow=True) for each in given) if atom.is_narrow else given
