"""Writes a policy in the form of guest/tables.h."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from rewritelab.isa.elf import ElfFile, parse_elf
from rewritelab.rewriters import _engine
from rewritelab.rewriters.call_policy.callers import Callers
from rewritelab.rewriters.call_policy.calls import argument_counts, call_numbers
from rewritelab.rewriters.call_policy.derivation import Rules
from rewritelab.rewriters.call_policy.graph import Edge, Kind, Module
from rewritelab.rewriters.call_policy.reach import CALL_NUMBERS, EVERY_CALL, Reach
from rewritelab.rewriters.call_policy.values import ADDRESS, UNKNOWN, Row, Value

_SET_SIZE = CALL_NUMBERS // 8
_POLICY = struct.Struct("<4I" + 4 * f"{_SET_SIZE}s" + "20I")
_MODULE = struct.Struct("<6Q8I")
_FUNCTION = struct.Struct("<4I")
_PLACE = struct.Struct("<IIiIII")
_VALUE = struct.Struct("<qii")
_CALLEES = {Kind.CALLS_INDIRECTLY: -1, Kind.CALLS_KERNEL: -2}
_LONGEST_PROOF = 1 << 16
_LONGEST_NAME = 80
_HASHED_NAME = 127

_Key = TypeVar("_Key", bound=Hashable)


class _Numbering(dict[_Key, int], Generic[_Key]):
    def __missing__(self, key: _Key) -> int:
        self[key] = len(self)
        return self[key]


def encode(reach: Reach, callers: Callers | None, rules: Rules) -> bytes:
    """Without `callers` it serves the allowlist alone."""
    return _Writer(reach, callers).write(rules)


class _Writer:
    def __init__(self, reach: Reach, callers: Callers | None) -> None:
        self._reach, self._graph, self._callers = reach, reach.graph, callers
        self._bytes = bytearray(_POLICY.size)
        self._text = bytearray(1)
        self._functions = _Numbering[int]()
        self._rules = _Numbering[tuple[int, ...]]()
        self._values = _Numbering[tuple[int, int, bool]]()
        self._rows = _Numbering[tuple[int, ...]]()
        self._sets = _Numbering[int]()
        self._known_rows: dict[tuple[Row, int], int] = {}

    def write(self, rules: Rules) -> bytes:
        graph = self._graph
        places = self._places()
        modules = [self._module(n, each, places[n]) for n, each in enumerate(graph.modules)]
        functions = self._all_functions()
        exports: defaultdict[int, int] = defaultdict(int)
        for name, calls in self._reach.calls_by_export().items() if graph.loader else ():
            exports[_hash(name.encode(errors="surrogateescape")[:_HASHED_NAME]) >> 32] |= calls
        by_hash = [(key, self._sets[calls]) for key, calls in sorted(exports.items()) if calls]
        names = {number: name for name, number in call_numbers(graph.modules[0].elf.isa).items()}
        in_order = (names.get(number, "") for number in range(CALL_NUMBERS))
        call_names = [(self._say(name), argument_counts().get(name, 6)) for name in in_order]
        tables = [
            self._table(_MODULE.format, modules),
            self._table(_FUNCTION.format, functions),
            self._table("<4i", self._rules),
            self._table(_VALUE.format, self._values),
            self._table("<8I", self._rows),
            self._table(f"{_SET_SIZE}s", [(_set(calls),) for calls in self._sets]),
            self._table("<II", by_hash),
            (self._append(self._text), len(self._text)),
            self._table("<II", call_names),
            (self._append(rules.bindings), len(rules.bindings)),
        ]
        sets = map(_set, (rules.allowed, rules.sensitive, rules.granted, rules.loaders))
        head = (len(self._bytes), rules.contexts, 0, graph.loader, *sets)
        _POLICY.pack_into(self._bytes, 0, *head, *(n for table in tables for n in table))
        return bytes(self._bytes)

    def _append(self, contents: bytes | bytearray) -> int:
        self._bytes += bytes(-len(self._bytes) % 8)
        self._bytes += contents
        return len(self._bytes) - len(contents)

    def _table(self, form: str, records: Iterable[tuple[object, ...]]) -> tuple[int, int]:
        packed = [struct.pack(form, *record) for record in records]
        return self._append(b"".join(packed)), len(packed)

    def _say(self, text: str) -> int:
        """A name comes from the file, and ends up on a terminal."""
        shown = "".join(c if c.isascii() and c.isprintable() else "?" for c in text[:_LONGEST_NAME])
        self._text += shown.encode() + b"\0"
        return len(self._text) - len(shown) - 1

    def _value(self, value: Value, module: int) -> int:
        kinds = {(atom.kind, atom.number, atom.module) for atom in value}
        if len(kinds) != 1 or (value[0].kind == ADDRESS and value[0].module != module):
            return self._values[0, UNKNOWN, False]
        return self._values[value[0].number, value[0].kind, any(atom.is_narrow for atom in value)]

    def _row(self, row: Row, module: int) -> int:
        if (row, module) not in self._known_rows:
            values = tuple(self._value(value, module) for value in row)
            self._known_rows[row, module] = self._rows[values]
        return self._known_rows[row, module]

    def _places(self) -> Mapping[int, list[tuple[int, ...]]]:
        """By module, with addresses for offsets."""
        places: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        for edge, calls in self._edges():
            assert self._callers
            home = self._graph.homes[edge.source]
            function = self._functions[edge.source]
            callee = _CALLEES.get(Kind(edge.kind)) or self._functions[edge.target]
            rule, row = self._rules[edge.rule], self._row(self._callers.trusted(edge), home)
            places[home].append((edge.after, function, callee, rule, row, self._sets[calls]))
        return places

    def _edges(self) -> Iterator[tuple[Edge, int]]:
        if self._callers is None:
            return
        for site in self._callers.sites:
            is_open = self._reach.is_open(site)
            yield site.edge, EVERY_CALL if is_open else self._reach.calls_of(site)
        for edge in (*self._callers.calls(), *self._graph.indirect_calls):
            yield edge, 0

    def _all_functions(self) -> list[tuple[int, ...]]:
        functions: list[tuple[int, ...]] = []
        callers, graph = self._callers, self._graph
        for node in list(self._functions):
            assert callers
            is_relevant = node in callers.relevant
            # One that has no place of its own is never found running.
            tails = sorted(
                (self._functions[target], self._row(row, graph.homes[target]))
                for target, row in (callers.tails(node).items() if is_relevant else ())
                if target in self._functions
            )
            name = self._say(graph.name_of(node)) if is_relevant else 0
            functions.append((callers.flags(node), name, *self._table("<II", tails)))
        return functions

    def _module(
        self, number: int, module: Module, places: list[tuple[int, ...]]
    ) -> tuple[int, ...]:
        reach, graph = self._reach, self._graph
        elf = parse_elf(module.moved, module.elf.path) if module.moved else module.elf
        code = [segment for segment in elf.segments if segment.executable] or elf.segments
        begin, end = code[0].address, code[-1].address + code[-1].size
        added = max(each.address + each.size for each in module.elf.segments) - begin
        copies = _engine.moved_sites(module.moved) if module.moved else []

        def with_copies(records: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
            rest = {after: others for after, *others in records}
            rest |= {copy: rest[after] for copy, after in copies if after in rest}
            return [(after - begin, *rest[after]) for after in sorted(rest)]

        open_sites = [
            (site.edge.after, not reach.is_open(site))
            for site in reach.sites
            if graph.homes[site.edge.source] == number
            and (reach.is_open(site) or reach.is_blind(site))
        ]
        taken = graph.taken_addresses[number] if self._callers else ()
        if self._callers and module.moved:
            taken = sorted({*taken, *_engine.returns_into_runtime(module.moved)})
        return (
            *(begin, end, code[0].offset, *_proof(elf), self._say(module.name), added),
            *self._table(_PLACE.format, with_copies(places)),
            *self._table("<II", with_copies(open_sites)),
            *self._table("<I", [(address - begin,) for address in taken]),
        )


def _set(calls: int) -> bytes:
    return calls.to_bytes(_SET_SIZE, "little")


def _hash(data: bytes) -> int:
    """FNV-1a."""
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 & 0xFFFF_FFFF_FFFF_FFFF
    return value


def _proof(elf: ElfFile) -> tuple[int, int, int]:
    """A stretch of the file that another build of it would not have, and its hash."""
    offset, size = 0, 4096
    if section := elf.section(".note.gnu.build-id") or elf.section(".dynsym"):
        offset, size = section.offset, min(section.file_size, _LONGEST_PROOF)
    proof = elf.data[offset : offset + size]
    return offset, len(proof), _hash(proof)
