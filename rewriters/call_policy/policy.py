"""A derived policy, in the terms in which a person reviews it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rewritelab.rewriters.call_policy.callers import ENTERED_INDIRECTLY, Callers
from rewritelab.rewriters.call_policy.calls import argument_counts, call_numbers
from rewritelab.rewriters.call_policy.derivation import Rules
from rewritelab.rewriters.call_policy.graph import IS_NAME, IS_STUB, Edge, Kind
from rewritelab.rewriters.call_policy.reach import TAILS, Reach
from rewritelab.rewriters.call_policy.values import (
    ADDRESS,
    CONSTANT,
    NUMBER,
    Row,
    Value,
    joined,
    seen_from,
)

NOT_CALLABLE, DIRECT, INDIRECT = "not-callable", "directly-callable", "indirectly-callable"
_UNKNOWN_FRAME = 0


@dataclass(frozen=True)
class Caller:
    function: str
    module: str
    return_address: int
    arguments: tuple[str | None, ...]
    """The system call's, for a call from there; None where one is not a constant."""


@dataclass(frozen=True)
class Way:
    """A wrapper through which reachable code makes a call."""

    wrapper: str
    module: str
    is_indirect: bool
    """Whether it may be called through a pointer."""
    callers: tuple[Caller, ...]


@dataclass(frozen=True)
class Call:
    name: str
    number: int
    call_type: str
    is_sensitive: bool
    ways: tuple[Way, ...]


@dataclass(frozen=True)
class OpenSite:
    """A system call whose number is not known, so that any call is allowed there."""

    function: str
    module: str
    return_address: int


class Policy:
    """Its parts are worked out when they are first asked for."""

    def __init__(self, reach: Reach, callers: Callers | None, rules: Rules) -> None:
        self._reach, self._graph, self._rules = reach, reach.graph, rules
        self._callers = callers
        self._numbers = call_numbers(self._graph.modules[0].elf.isa)

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(str(module.elf.path) for module in self._graph.modules)

    @property
    def allowed(self) -> tuple[str, ...]:
        return self._names(self._rules.allowed)

    @property
    def loaders(self) -> tuple[str, ...]:
        """The calls that are allowed to the dynamic loader alone."""
        return self._names(self._rules.loaders)

    @property
    def sensitive(self) -> tuple[str, ...]:
        """None for the allowlist."""
        return self._names(self._rules.sensitive)

    @property
    def known_calls(self) -> int:
        return len(self._numbers)

    @property
    def covers_variables(self) -> bool:
        return bool(self._rules.bindings)

    @property
    def lookers(self) -> tuple[str, ...]:
        """The modules that use `dlsym`. Only names that stand in their files are allowed for."""
        return tuple(module.name for module in self._graph.lookers)

    @cached_property
    def open_sites(self) -> tuple[OpenSite, ...]:
        edges = (site.edge for site in self._reach.sites if self._reach.is_open(site))
        return tuple(OpenSite(*self._place(edge.source), edge.after) for edge in edges)

    @cached_property
    def blind_calls(self) -> tuple[OpenSite, ...]:
        """Those at which a walk ends unchecked, since their caller's frame cannot be found."""
        if self._callers is None:
            return ()
        direct = (edge for edge in self._callers.calls() if edge.target in self._callers.relevant)
        return tuple(
            OpenSite(*self._place(edge.source), edge.after)
            for edge in (*(site.edge for site in self._callers.sites), *direct)
            if edge.rule[0] == _UNKNOWN_FRAME and edge.source in self._reach.reachable
        )

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        """The allowed calls and the sensitive ones, by name."""
        wrappers = defaultdict(list)
        for site in self._reach.sites:
            for wrapper in site.wrappers:
                if wrapper.node in self._reach.reachable:
                    wrappers[wrapper.number].append(wrapper)
        indirect = self._graph.after(self._reach.taken, TAILS)
        callable_calls = self._rules.allowed | self._rules.loaders
        calls = []
        for name in self._names(callable_calls | self._rules.sensitive):
            number = self._numbers[name]
            is_sensitive = bool(self._rules.sensitive >> number & 1)
            rows: dict[int, Row] = {}
            for node, _, row in wrappers[number]:
                rows[node] = tuple(map(joined, rows.get(node, row), row))
            ways = tuple(
                Way(
                    *self._place(node),
                    node in indirect,
                    tuple(self._callers_of(node, row, name) if is_sensitive else ()),
                )
                for node, row in rows.items()
            )
            call_type = DIRECT if callable_calls >> number & 1 else NOT_CALLABLE
            if any(way.is_indirect for way in ways) or self._rules.granted >> number & 1:
                call_type = INDIRECT
            calls.append(Call(name, number, call_type, is_sensitive, ways))
        return tuple(calls)

    def chains(self) -> Iterator[tuple[str, bool, tuple[str, ...]]]:
        """Each reachable function on a way to a sensitive call: whether a pointer may lead to it,
        and its direct callers."""
        if self._callers is None:
            return
        for node in sorted(self._callers.relevant & self._reach.reachable):
            if not self._graph.flags[node] & (IS_NAME | IS_STUB):
                names = {self._graph.name_of(edge.source) for edge in self._calls_into(node)}
                is_indirect = bool(self._callers.flags(node) & ENTERED_INDIRECTLY)
                yield self._graph.name_of(node), is_indirect, tuple(sorted(names))

    def _names(self, calls: int) -> tuple[str, ...]:
        return tuple(sorted(name for name, number in self._numbers.items() if calls >> number & 1))

    def _place(self, node: int) -> tuple[str, str]:
        return self._graph.name_of(node), self._graph.modules[self._graph.homes[node]].name

    def _calls_into(self, node: int) -> Iterator[Edge]:
        for entered in sorted(self._graph.before([node], TAILS)):
            for edge in self._graph.incoming.get(entered, ()):
                if edge.kind == Kind.CALLS and edge.source in self._reach.reachable:
                    yield edge

    def _callers_of(self, wrapper: int, made: Row, call: str) -> Iterator[Caller]:
        assert self._callers
        count = argument_counts().get(call, NUMBER)
        for edge in self._calls_into(wrapper):
            passed = seen_from(self._callers.tails(edge.target)[wrapper], made)
            row = seen_from(self._callers.trusted(edge), passed)
            yield Caller(*self._place(edge.source), edge.after, tuple(map(self._show, row[:count])))

    def _show(self, value: Value) -> str | None:
        if len(value) != 1 or value[0].kind not in (CONSTANT, ADDRESS):
            return None
        kind, number, _, module = value[0]
        if kind == ADDRESS:
            return f"{self._graph.modules[module].name}+{number:#x}"
        return str(number) if -4096 < number < 10 else hex(number & (1 << 64) - 1)
