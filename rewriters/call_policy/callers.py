"""Who may call whom, on the ways to the sensitive calls. A walk up the stack meets nothing else."""

from collections.abc import Iterator

from rewritelab.rewriters.call_policy import graph as graphs
from rewritelab.rewriters.call_policy.graph import Edge, Kind
from rewritelab.rewriters.call_policy.reach import TAILS, Reach, Site
from rewritelab.rewriters.call_policy.values import AS_ENTERED, NOTHING, Row, joined, seen_from

# As in guest/tables.h.
ENTERED_INDIRECTLY = 1
ENTERED_FROM_OUTSIDE = 2
JUMPS_INDIRECTLY = 4
STARTS_PROGRAM = 8
BINDS_LAZILY = 16
CROSSES_MODULES = 32


class Callers:
    def __init__(self, reach: Reach, sensitive: int, *, whole: bool = False) -> None:
        """With `whole`, the calls that lead to no sensitive one are kept too."""
        self._graph = graph = reach.graph
        self.sites = [site for site in reach.sites if whole or _may_make(site, sensitive)]
        sources = range(len(graph.flags)) if whole else (site.edge.source for site in self.sites)
        self.relevant = graph.before(sources, (Kind.CALLS, *TAILS))

        exported = {graph.names[name] for name in graph.exported}
        indirect = graph.after(reach.taken, TAILS)
        jumping = graph.before(graph.flagged(graphs.JUMPS_INDIRECTLY), TAILS)
        is_dynamic = graph.loader != 0
        in_loader = {node for node in indirect if is_dynamic and graph.homes[node] == graph.loader}
        self._flagged = {
            ENTERED_INDIRECTLY: indirect,
            ENTERED_FROM_OUTSIDE: graph.after(reach.taken_anywhere | exported, TAILS),
            JUMPS_INDIRECTLY: jumping,
            STARTS_PROGRAM: _first_frames(graph),
            BINDS_LAZILY: in_loader & graph.flagged(graphs.JUMPS_INDIRECTLY),
            CROSSES_MODULES: graph.before(graph.flagged(graphs.IS_NAME), TAILS),
        }

    def flags(self, node: int) -> int:
        return sum(flag for flag, nodes in self._flagged.items() if node in nodes)

    def calls(self) -> Iterator[Edge]:
        """The direct ones after which a relevant function may be running."""
        kept = self.relevant.union(*(self._flagged[f] for f in (JUMPS_INDIRECTLY, CROSSES_MODULES)))
        return (e for e in self._graph.edges if e.kind == Kind.CALLS and e.target in kept)

    def trusted(self, edge: Edge) -> Row:
        """Its values, as far as a difference from them proves an attack."""
        return NOTHING if self._graph.flags[edge.source] & graphs.HAS_HIDDEN_CASES else edge.row

    def tails(self, node: int) -> dict[int, Row]:
        """The relevant functions that it reaches by jumps alone, each with its parameters."""
        rows = {node: AS_ENTERED}
        pending = [node]
        while pending:
            source = pending.pop()
            for edge in self._graph.outgoing.get(source, ()):
                if edge.kind not in TAILS or edge.target not in self.relevant:
                    continue
                known = rows.get(edge.target)
                if edge.kind == Kind.BRANCHES:
                    # What comes in at the side is unknown in the other's rows already.
                    row = known or NOTHING
                else:
                    row = seen_from(rows[source], self.trusted(edge))
                    row = tuple(map(joined, known, row)) if known else row
                if row != known:
                    rows[edge.target] = row
                    pending.append(edge.target)
        return {target: row for target, row in rows.items() if self._graph.homes[target] >= 0}


def _first_frames(graph: graphs.Graph) -> set[int]:
    """They run with whatever return address the program was started with. musl jumps to the last
    of them through a pointer."""
    first = graph.after(graph.flagged(graphs.ENTRY), TAILS)
    jumping = (node for node in first if graph.flags[node] & graphs.JUMPS_INDIRECTLY)
    edges = (edge for node in jumping for edge in graph.outgoing.get(node, ()))
    return first | graph.after([edge.target for edge in edges if edge.kind == Kind.TAKES], TAILS)


def _may_make(site: Site, calls: int) -> bool:
    numbers = (wrapper.number for wrapper in site.wrappers)
    return bool(site.relays) or any(number is None or calls >> number & 1 for number in numbers)
