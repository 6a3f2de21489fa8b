"""Which system calls a program can make, and from where.

A call belongs to its *wrapper*: the function in which its number is a constant. That may lie some
calls above the instruction, as it does for `syscall(SYS_gettid)`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rewritelab.rewriters.call_policy.graph import ENTRY, IN_DATA, LOOKUPS, Edge, Graph, Kind
from rewritelab.rewriters.call_policy.values import (
    CONSTANT,
    NOTHING,
    NUMBER,
    PARAMETER,
    Row,
    seen_from,
)

CALL_NUMBERS = 512
EVERY_CALL = (1 << CALL_NUMBERS) - 1
"""Sets of calls are bits of an integer."""

TAILS = (Kind.JUMPS, Kind.BRANCHES)
_ROWS_PER_NODE = 16


class Wrapper(NamedTuple):
    node: int
    number: int | None
    """None if it is not known."""
    row: Row
    """The system call's, in the wrapper's terms."""


@dataclass(frozen=True)
class Site:
    edge: Edge
    wrappers: tuple[Wrapper, ...]
    relays: frozenset[int]
    """The functions that take its number as a parameter."""


class Reach:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.reachable = graph.after(graph.flagged(ENTRY | IN_DATA), Kind)
        takes = [edge for edge in graph.edges if edge.kind == Kind.TAKES]
        self.taken = graph.flagged(IN_DATA) | {
            e.target for e in takes if e.source in self.reachable
        }
        self.taken_anywhere = self.taken | {edge.target for edge in takes}
        self.sites = [self._trace(edge) for edge in graph.sites]

    def calls_of(self, site: Site) -> int:
        """Those that reachable code is known to make there."""
        used = (each for each in site.wrappers if each.node in self.reachable)
        return sum({1 << each.number for each in used if each.number is not None})

    def is_open(self, site: Site) -> bool:
        """Whether reachable code makes a call there whose number is not known."""
        unknown = (each.node for each in site.wrappers if each.number is None)
        return not self.reachable.isdisjoint(unknown) or not self.taken.isdisjoint(site.relays)

    @staticmethod
    def is_blind(site: Site) -> bool:
        """Whether the function itself makes the number up, whoever calls it."""
        return any(w.number is None and w.node == site.edge.source for w in site.wrappers)

    def calls_by_export(self) -> dict[str, int]:
        """What code that is loaded later can reach through each name."""
        graph = self.graph
        calls: defaultdict[int, int] = defaultdict(int)
        relays = {node for site in self.sites for node in site.relays}
        for site in self.sites:
            for node, number, _ in site.wrappers:
                if number is not None:
                    calls[node] |= 1 << number
                elif node != site.edge.source:
                    calls[node] = EVERY_CALL
        for edge in graph.edges:
            if edge.kind == Kind.TAKES and edge.target in relays:
                calls[edge.source] = EVERY_CALL
        pending = dict.fromkeys(calls)
        while pending:
            changed, pending = pending, {}
            for node in changed:
                for edge in graph.incoming.get(node, ()):
                    if calls[node] & ~calls[edge.source]:
                        calls[edge.source] |= calls[node]
                        pending[edge.source] = None
        nodes = {name: graph.names[name] for name in sorted(graph.exported)}
        unlimited = LOOKUPS | {name for name, node in nodes.items() if node in relays}
        return {name: EVERY_CALL if name in unlimited else calls[n] for name, n in nodes.items()}

    def _trace(self, edge: Edge) -> Site:
        wrappers: dict[Wrapper, None] = {}
        seen: defaultdict[int, set[Row]] = defaultdict(set)
        relays = set()
        pending = [(edge.source, edge.row)]
        while pending:
            node, row = pending.pop()
            # Recursion could go on making new rows. The number alone is soon the same.
            if len(seen[node]) >= _ROWS_PER_NODE:
                row = (*NOTHING[:NUMBER], row[NUMBER], ())
            if row in seen[node]:
                continue
            seen[node].add(row)
            wrappers.update(dict.fromkeys(_wrappers(node, row)))
            if parameters := tuple(atom for atom in row[NUMBER] if atom.kind == PARAMETER):
                relays.add(node)
                passed = (*row[:NUMBER], parameters, ())
                pending += (
                    (entry.source, seen_from(entry.row, passed))
                    for entry in self.graph.incoming.get(node, ())
                    if entry.kind in (Kind.CALLS, Kind.JUMPS)
                )
        return Site(edge, tuple(wrappers), frozenset(relays))


def _wrappers(node: int, row: Row) -> Iterator[Wrapper]:
    if not row[NUMBER]:
        yield Wrapper(node, None, row)
    for atom in row[NUMBER]:
        if atom.kind != PARAMETER:
            number = atom.number & 0xFFFF_FFFF
            is_known = atom.kind == CONSTANT and number < CALL_NUMBERS
            yield Wrapper(node, number if is_known else None, row)
