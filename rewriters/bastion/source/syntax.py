"""Splits LLVM's text into its parts, and lays out its types.

Types are equal by structure, since each C file names its own `struct.anon` or `struct.job`.
"""

import re
from dataclasses import dataclass
from functools import cached_property

NAME = r'(?:[-\w.$]+|"[^"]*")'
GLOBAL_NAME = re.compile(rf"@({NAME})")

_MARKS = re.compile(r'"[^"]*"|[(\[{<]|[)\]}>]|,')
_NESTING = re.compile(r'["(\[{<]')
_SIMPLE_TYPE = re.compile(rf"%{NAME}|\w+(?: addrspace\(\d+\))?")
_ARRAY = re.compile(r"\[(\d+) x (.*)\]", re.DOTALL)
_ATTRIBUTES = re.compile(
    r"(?:\s*(?:align \d+|(?:noundef|signext|zeroext|nonnull|noalias|inreg|returned|immarg|writable"
    r"|readonly|writeonly|readnone|dead_on_\w+|nofree|nest|noext)\b"
    r"|(?:byval|sret|elementtype|dereferenceable\w*|captures|range|nofpclass|alignstack|align)"
    r"\([^()]*\)))*\s*"
)
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")


def split(text: str) -> list[str]:
    """At the commas that no bracket or string holds."""
    if not _NESTING.search(text):
        return text.split(", ") if text else []
    parts, depth, start = [], 0, 0
    for mark in _MARKS.finditer(text):
        sign = mark[0]
        if sign == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        depth += (sign in "([{<") - (sign in ")]}>")
    return [*parts, text[start:].strip()]


def closing(text: str, start: int) -> int:
    """The index after the bracket that closes the one at `start`."""
    depth = 0
    for mark in _MARKS.finditer(text, start):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if depth == 0:
            return mark.end()
    return len(text)


def typed(text: str) -> tuple[str, str]:
    """The type and the value of an operand, without the attributes between them."""
    simple = _SIMPLE_TYPE.match(text)
    end = simple.end() if simple else closing(text, 0)
    attributes = _ATTRIBUTES.match(text, end)
    assert attributes
    return text[:end], text[attributes.end() :]


def without_attributes(text: str) -> str:
    attributes = _ATTRIBUTES.match(text)
    assert attributes
    return text[attributes.end() :]


def unescape(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    data = _ESCAPE.sub(lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), data)
    return data.decode(errors="replace")


@dataclass(frozen=True, eq=False)
class Type:
    """A struct has `fields` and an array an `element`. A union is just bytes."""

    size: int
    fields: tuple["Type", ...] = ()
    offsets: tuple[int, ...] = ()
    element: "Type | None" = None
    is_union: bool = False
    is_named: bool = False

    @cached_property
    def core(self) -> "Type":
        """What an array, of however many dimensions, consists of."""
        return self.element.core if self.element else self

    @property
    def is_bytes(self) -> bool:
        return self.element is not None and self.core.size == 1 and not self.core.fields


class Types:
    """Those of one module. `known` is shared by all the modules of a program."""

    def __init__(self, layout: str, named: dict[str, str], known: dict[object, Type]) -> None:
        from llvmlite import binding  # slow to import, and a cached build never needs it

        self.named = named
        self._known = known
        self._parse = binding.parse_assembly
        self._target = binding.create_target_data(layout)
        self._by_text: dict[str, Type] = {}
        self._declarations = "".join(f"{name} = type {body}\n" for name, body in named.items())
        self._laid_out: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._lay_out([name for name, body in named.items() if body != "opaque"])

    def __getitem__(self, text: str) -> Type:
        if text not in self._by_text:
            self._by_text[text] = self._make(text)
        return self._by_text[text]

    def _make(self, text: str) -> Type:
        if array := _ARRAY.fullmatch(text):
            element = self[array[2]]
            made = Type(int(array[1]) * element.size, element=element)
            return self._known.setdefault((array[1], element), made)
        if self.named.get(text) == "opaque":
            return self._known.setdefault("opaque", Type(0))
        if text not in self._laid_out:
            self._lay_out([text])
        size, offsets = self._laid_out[text]
        if text.startswith(("%union.", '%"union.')):
            return self._known.setdefault(("union", size), Type(size, is_union=True))
        fields = tuple(self[member] for member in self._members(text))
        made = Type(size, fields, offsets, is_named=text in self.named)
        return self._known.setdefault((fields, offsets, size, made.is_named), made)

    def _members(self, text: str) -> list[str]:
        body = self.named.get(text, text)
        if body.startswith("<{"):
            body = body[1:-1]
        return split(body[1:-1].strip()) if body.startswith("{") else []

    def _lay_out(self, texts: list[str]) -> None:
        probes = "".join(f"@t{n} = external global {text}\n" for n, text in enumerate(texts))
        module = self._parse(self._declarations + probes)
        for text, probe in zip(texts, module.global_variables, strict=True):
            kind = probe.global_value_type
            members = range(len(self._members(text)))
            offsets = tuple(self._target.get_element_offset(kind, index) for index in members)
            self._laid_out[text] = self._target.get_abi_size(kind), offsets
