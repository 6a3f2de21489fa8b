"""The call graph of a program with its loader and libraries, from each file's own (graph.cc).

A name that the loader binds is a node too, which jumps to every function that has that name. So a
call through a PLT needs no rule of its own.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import naming
from rewritelab.rewriters import _engine
from rewritelab.rewriters.call_policy.values import AS_ENTERED, Atom, Row, Value

ENTRY, IN_DATA, JUMPS_INDIRECTLY, HAS_HIDDEN_CASES, IS_STUB, IS_NAME = (1 << n for n in range(6))
LOOKUPS = frozenset({"dlsym", "dlvsym"})

_NODE = struct.Struct("<QII")
_EDGE = struct.Struct("<QIiII4i")
_ROW = struct.Struct("<8I")
_IDENTIFIER = re.compile(rb"\w{2,}(?=\0)")
_LONGEST_NAME = 256


class Kind(IntEnum):
    CALLS = 0
    JUMPS = 1
    """To the other's start."""
    BRANCHES = 2
    """Into its middle."""
    TAKES = 3
    """Its address."""
    MENTIONS = 4
    CALLS_INDIRECTLY = 5
    CALLS_KERNEL = 6


class Edge(NamedTuple):
    kind: int
    source: int
    target: int
    row: Row
    after: int = 0
    """A call's return address."""
    rule: tuple[int, ...] = ()


@dataclass(frozen=True)
class Module:
    name: str
    elf: ElfFile
    moved: bytes | None = None
    """The file that will run, if another defense has changed it."""


class Graph:
    """Nodes are numbered across all the modules, of which the first is the program."""

    def __init__(self, modules: Sequence[Module], loader: int) -> None:
        self.modules, self.loader = modules, loader
        self.addresses: list[int] = []
        self.homes: list[int] = []
        """Each node's module; -1 for a name."""
        self.flags: list[int] = []
        self.edges: list[Edge] = []
        """Those from one node to another."""
        self.indirect_calls: list[Edge] = []
        self.sites: list[Edge] = []
        self.names: dict[str, int] = {}
        self.exported: set[str] = set()
        self.taken_addresses: list[Sequence[int]] = []
        self._looks_up_names: list[bool] = []
        self._exports: list[set[str]] = []
        for number, module in enumerate(modules):
            self._add(number, module.elf)
        for number in range(len(modules)):
            for name in self._names_looked_up(number):
                self.flags[self.names[name]] |= IN_DATA

        self.outgoing: defaultdict[int, list[Edge]] = defaultdict(list)
        self.incoming: defaultdict[int, list[Edge]] = defaultdict(list)
        for edge in self.edges:
            self.outgoing[edge.source].append(edge)
            self.incoming[edge.target].append(edge)

    @property
    def lookers(self) -> list[Module]:
        """The modules that find functions by name as they run."""
        return [m for m, looks in zip(self.modules, self._looks_up_names, strict=True) if looks]

    def flagged(self, flags: int) -> set[int]:
        return {node for node, own in enumerate(self.flags) if own & flags}

    def after(self, nodes: Iterable[int], kinds: Iterable[int]) -> set[int]:
        """These nodes, and all that such edges lead to."""
        return _closure(nodes, self.outgoing, frozenset(kinds), Edge._fields.index("target"))

    def before(self, nodes: Iterable[int], kinds: Iterable[int]) -> set[int]:
        return _closure(nodes, self.incoming, frozenset(kinds), Edge._fields.index("source"))

    def name_of(self, node: int) -> str:
        """Its symbol, or where it lies."""
        home = self.homes[node]
        if home < 0:
            return self._labels[node]
        address = self.addresses[node]
        return self._symbols[home].get(address) or f"{self.modules[home].name}+{address:#x}"

    @cached_property
    def _labels(self) -> dict[int, str]:
        return {node: name for name, node in self.names.items()}

    @cached_property
    def _symbols(self) -> list[dict[int, str]]:
        """Of several names for one function, the plainest."""
        tables = []
        for module in self.modules:
            functions = (symbol for symbol in module.elf.symbols if symbol.is_function)
            ranked = sorted(functions, key=lambda s: (s.name[:1] == "_", len(s.name), s.name))
            tables.append({symbol.address: symbol.name for symbol in reversed(ranked)})
        return tables

    def _node_for(self, name: str) -> int:
        if name not in self.names:
            self.names[name] = len(self.flags)
            self.addresses.append(0)
            self.homes.append(-1)
            self.flags.append(IS_NAME)
        return self.names[name]

    def _add(self, number: int, elf: ElfFile) -> None:
        with naming(elf.path):
            nodes, edges, rows, taken, values, names, in_data, exports = _call_graph(elf.data)
        first = len(self.flags)
        is_started = number in (0, self.loader)
        for address, _, flags in _NODE.iter_unpack(nodes):
            self.addresses.append(address)
            self.homes.append(number)
            self.flags.append(flags if is_started else flags & ~ENTRY)
        self.taken_addresses.append(memoryview(taken).cast("Q"))

        known: list[Value] = [tuple(Atom.of(*atom, number) for atom in each) for each in values]
        all_rows = [tuple(known[n] for n in row) for row in _ROW.iter_unpack(rows)]
        named = [self._node_for(name) for name in names]
        lists = {Kind.CALLS_INDIRECTLY: self.indirect_calls, Kind.CALLS_KERNEL: self.sites}
        for after, source, to, kind, row, *rule in _EDGE.iter_unpack(edges):
            target = first + to if to >= 0 else named[~to]
            edge = Edge(kind, first + source, target, all_rows[row], after, tuple(rule))
            lists.get(kind, self.edges).append(edge)
        for name in in_data:
            self.flags[self._node_for(name)] |= IN_DATA
        for name, node, is_resolver in exports:
            source = self._node_for(name)
            self.flags[source] |= JUMPS_INDIRECTLY if is_resolver else 0
            kind = Kind.TAKES if is_resolver else Kind.JUMPS
            self.edges.append(Edge(kind, source, first + node, AS_ENTERED))
        self._exports.append({name for name, _, _ in exports})
        self.exported |= self._exports[-1]
        self._looks_up_names.append(bool(LOOKUPS.intersection([*names, *in_data])))

    def _names_looked_up(self, number: int) -> set[str]:
        """Any text in a module that looks names up may be one. glibc does so for itself too."""
        if self._looks_up_names[number] or number == self.loader:
            wanted = self.exported
        elif LOOKUPS & self._exports[number]:
            wanted = self.exported - self._exports[number]
        else:
            return set()
        return wanted.intersection(_words(self.modules[number].elf)) if wanted else set()


_call_graph = lru_cache(maxsize=4)(_engine.call_graph)


def _closure(
    nodes: Iterable[int], edges: dict[int, list[Edge]], kinds: frozenset[int], end: int
) -> set[int]:
    found = set(nodes)
    pending = list(found)
    while pending:
        for edge in edges.get(pending.pop(), ()):
            node = edge[end]
            assert isinstance(node, int)
            if edge.kind in kinds and node not in found:
                found.add(node)
                pending.append(node)
    return found


def _words(elf: ElfFile) -> Iterator[str]:
    """Linkers let one string be the end of another."""
    sections = [each for each in elf.sections if each.name.startswith((".rodata", ".data"))]
    for part in sections or elf.segments:
        for word in set(_IDENTIFIER.findall(elf.contents(part))):
            text = word[-_LONGEST_NAME:].decode()
            yield from (text[start:] for start in range(len(text) - 1))
