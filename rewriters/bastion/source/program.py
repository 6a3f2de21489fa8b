"""A whole C program as the analysis sees it: LLVM's code before any optimization.

Each instruction remembers its line of the text, since checks are inserted as text.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rewritelab.rewriters.bastion.source.syntax import Type, Types


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Field(NamedTuple):
    struct: Type
    number: int


class Shift(NamedTuple):
    """Arithmetic on a pointer, in units of `element`, or of bytes if that is None."""

    element: Type | None
    is_backward: bool = False


class Offset(NamedTuple):
    """From the start of a global, as its address stands in an initializer."""

    distance: int


class FirstField(NamedTuple):
    """Of a global, which LLVM does not tell apart from the global itself."""


Move = Field | Shift | Offset | FirstField


class Constant(NamedTuple):
    number: int | None = None
    symbol: "Symbol | None" = None
    moves: tuple[Move, ...] = ()


Value = int | Constant
"""A number stands for a parameter or an instruction's result, within its function."""


class Kind(Enum):
    ALLOCA = auto()
    LOAD = auto()  # address
    STORE = auto()  # address, value
    EXCHANGE = auto()  # address, values: an atomic load and store
    MOVE = auto()  # a pointer, and the indices that move it
    MERGE = auto()  # is one of its operands, or a part of one
    ARITHMETIC = auto()  # an integer that may still be an address
    NUMBER = auto()  # no address
    CALL = auto()  # arguments
    ASSEMBLY = auto()  # operands
    RETURN = auto()


@dataclass(slots=True, eq=False)
class Instruction:
    kind: Kind
    line: int
    debug: str
    result: int = -1
    name: str = ""
    operands: list[Value] = field(default_factory=list)
    texts: list[tuple[str, str]] = field(default_factory=list)
    """The operands' types and spellings."""
    type: str = ""
    """What is allocated, loaded, stored or returned by a call."""
    moves: tuple[Move, ...] = ()
    callee: Value = field(default_factory=Constant)
    field_name: tuple[Field, str] | None = None
    """Of the field that it selects."""
    template: str = ""
    constraints: str = ""
    is_volatile: bool = False
    is_atomic: bool = False


@dataclass(eq=False)
class Local:
    """A scalar variable whose address is never taken."""

    alloca: Instruction
    stores: list[Instruction] = field(default_factory=list)
    loads: list[Instruction] = field(default_factory=list)


@dataclass(eq=False)
class Function:
    symbol: "Symbol"
    module: "Module"
    start: int
    """The line of its header."""
    end: int = 0
    body_start: int = 0
    """The first line after the allocations."""
    debug: str = ""
    parameters: list[tuple[str, str]] = field(default_factory=list)
    copied: dict[int, str] = field(default_factory=dict)
    """The types of the parameters that point to the callee's own copy of a struct."""
    attributes: str = ""
    instructions: list[Instruction] = field(default_factory=list)
    definitions: dict[int, Instruction] = field(default_factory=dict)
    values: int = 0
    locals: dict[int, Local] = field(default_factory=dict)
    lifetimes: dict[int, list[int]] = field(default_factory=dict)
    """For an allocation, the lines at which it comes to life."""
    has_loop: bool = False
    has_labels: bool = False
    """Whose addresses are taken, or that assembly defines: it cannot be copied."""

    @property
    def is_inline(self) -> bool:
        hinted = "inlinehint" in self.attributes or "alwaysinline" in self.attributes
        return hinted and "noinline" not in self.attributes

    def location(self, instruction: Instruction | None = None) -> Location:
        return self.module.location((instruction and instruction.debug) or self.debug)


@dataclass(eq=False)
class Symbol:
    """A function or a global. It has no `module` if the C files do not define it."""

    name: str
    module: "Module | None" = None
    function: Function | None = None
    is_function: bool = False
    is_private: bool = False
    is_weak: bool = False
    type: Type | None = None
    is_constant: bool = False
    is_thread_local: bool = False
    is_in_section: bool = False
    text: str | None = None
    """Of a constant string."""
    pointers: list[tuple[int, Constant]] = field(default_factory=list)
    """In its initializer, by offset."""


@dataclass(eq=False)
class Module:
    lines: list[str]
    types: Types
    symbols: dict[str, Symbol] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    declarations: dict[str, int] = field(default_factory=dict)
    places: dict[str, tuple[str, str, int, int]] = field(default_factory=dict)
    """Debug records by number: the scope, file, line and column, as far as each has them."""
    files: dict[str, str] = field(default_factory=dict)

    def location(self, debug: str) -> Location:
        scope, file, line, _ = self.places.get(debug, ("", "", 0, 0))
        while not file and scope in self.places:
            scope, file, _, _ = self.places[scope]
        return Location(self.files.get(file, "?"), line)


@dataclass(eq=False)
class Program:
    modules: list[Module] = field(default_factory=list)
    exported: dict[str, Symbol] = field(default_factory=dict)
    constructors: list[Symbol] = field(default_factory=list)
    assembly: str = ""
    """All of it, in which any name may stand."""
    field_names: dict[Field, set[str]] = field(default_factory=dict)
    """Structs of one layout are one type, so a field may have several."""
