"""Properties of the reader of LLVM's text, on which BASTION's source path rests."""

import ctypes
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as some

from rewritelab.rewriters.bastion.source.parsing import parse_program
from rewritelab.rewriters.bastion.source.syntax import closing, split, typed, unescape

LAYOUT = 'target datalayout = "e-m:e-i64:64-n32:64-S128"\n'


class Sample(NamedTuple):
    """A constant, its type as ctypes lays it out, and where in it the pointers are."""

    type: str
    value: str
    model: type
    pointers: tuple[int, ...] = ()

    def __str__(self):
        return f"{self.type} {self.value}"


def escaped(data):
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)


def string(text):
    data = text.encode()
    return Sample(f"[{len(data)} x i8]", f'c"{escaped(data)}"', ctypes.c_char * len(data))


def array(element, count):
    size = ctypes.sizeof(element.model)
    pointers = tuple(n * size + offset for n in range(count) for offset in element.pointers)
    value = f"[{', '.join([str(element)] * count)}]"
    return Sample(f"[{count} x {element.type}]", value, element.model * count, pointers)


def struct(members, is_packed):
    fields = [(f"f{n}", member.model) for n, member in enumerate(members)]
    model = type("Model", (ctypes.Structure,), {"_pack_": int(is_packed), "_fields_": fields})
    pointers = tuple(
        getattr(model, f"f{n}").offset + offset
        for n, member in enumerate(members)
        for offset in member.pointers
    )
    form = "<{{ {} }}>" if is_packed else "{{ {} }}"
    kind = form.format(", ".join(member.type for member in members))
    return Sample(kind, form.format(", ".join(map(str, members))), model, pointers)


TEXTS = some.text('ab ,@%"\\()[]{}<>\né', max_size=8)
SCALARS = [
    Sample("i8", "-1", ctypes.c_int8),
    Sample("i16", "2", ctypes.c_int16),
    Sample("i32", "3", ctypes.c_int32),
    Sample("double", "1.0", ctypes.c_double),
    Sample("ptr", "null", ctypes.c_void_p),
    Sample("ptr", "@target", ctypes.c_void_p, (0,)),
    Sample("ptr", "getelementptr inbounds (i8, ptr @target, i64 4)", ctypes.c_void_p, (0,)),
    Sample("i64", "ptrtoint (ptr @target to i64)", ctypes.c_int64, (0,)),
]
SAMPLES = some.recursive(
    some.sampled_from(SCALARS) | TEXTS.map(string),
    lambda inner: (
        some.builds(array, inner, some.integers(1, 3))
        | some.builds(struct, some.lists(inner, min_size=1, max_size=4), some.booleans())
    ),
    max_leaves=8,
)


@given(some.lists(SAMPLES, max_size=3), some.sampled_from(["", "noundef align 8 ", "byval(%a) "]))
def test_operands_come_apart_as_they_were_joined(samples, attributes):
    text = ", ".join(f"{each.type} {attributes}{each.value}" for each in samples)
    assert [typed(part) for part in split(text)] == [each[:2] for each in samples]
    assert closing(f"f({text}) #1, (", 1) == len(text) + 3


@given(SAMPLES)
def test_a_global_has_its_size_and_its_pointers_where_c_has_them(sample):
    text = f"{LAYOUT}@target = global i64 0\n@sample = global {sample}, align 8\n"
    symbols = parse_program([text], "").exported
    assert symbols["sample"].type.size == ctypes.sizeof(sample.model)
    found = [(offset, value.symbol) for offset, value in symbols["sample"].pointers]
    assert found == [(offset, symbols["target"]) for offset in sample.pointers]


@given(TEXTS)
def test_escapes_are_undone(text):
    assert unescape(escaped(text.encode())) == text
