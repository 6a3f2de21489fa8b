"""Follows each argument of a sensitive call backward, to the memory that it was computed from.

Such memory is a *cell*, and gets a shadow copy. Every write that may legitimately reach a cell is
found by the pointer analysis, and what it writes is followed in turn. Where some write could go
unseen, the chain ends in a gap, since a shadow copy would then raise false alarms.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rewritelab.rewriters.bastion.source.accesses import Read, Sink, Site, Way, Write
from rewritelab.rewriters.bastion.source.effects import RESULT, Extent, Shape
from rewritelab.rewriters.bastion.source.flows import local_name
from rewritelab.rewriters.bastion.source.instances import Instance, local_flow
from rewritelab.rewriters.bastion.source.naming import Names
from rewritelab.rewriters.bastion.source.outside import Outside
from rewritelab.rewriters.bastion.source.places import READ_ONLY, UNKNOWN, Object, Place, Storage
from rewritelab.rewriters.bastion.source.pointers import Node, counterpart
from rewritelab.rewriters.bastion.source.program import (
    Constant,
    Function,
    Instruction,
    Kind,
    Location,
    Value,
)

_MOST_WRITES, _MOST_CALLERS = 64, 8
"""In a large program, what is written or called in more places is likely to be too hot to watch."""
_FIXED = (Storage.CONSTANT, Storage.FUNCTION, Storage.ARGUMENTS)


class Use(NamedTuple):
    instance: Instance
    value: int


Link = Use | Read | Place | Write


@dataclass(eq=False)
class Cell:
    place: Place
    key: object
    """The same for a function's variable in all of its instances."""
    location: Location
    writes: list[Write] = field(default_factory=list)
    copied_from: list[tuple[Write, Place]] = field(default_factory=list)


class Chains:
    def __init__(self, outside: Outside, *, is_optimized: bool) -> None:
        self.cells: dict[Place, Cell] = {}
        self.checks: dict[Read, list[Place]] = {}
        self.calls: dict[Link, set[str]] = {}
        """The sensitive calls that each link feeds."""
        self.passed: dict[Instance, set[int]] = {}
        """The parameters that go to a sensitive call without passing through memory."""
        self.partial_copies: set[Write] = set()
        self.blind_copies: set[Write] = set()
        self.gaps = list(outside.gaps)
        self._outside, self._flows = outside, outside.flows
        self.name_of = Names(outside.flows).of
        self._is_optimized = is_optimized
        self._links: dict[Link, list[Link]] = {}
        self._locals: dict[Use, Place] = {}
        self._hazards: dict[Function, list[int]] = {}
        self._variadic: dict[Object | None, Instance] = {
            instance.extra_arguments: instance for instance in self._flows.instances
        }
        for sink in outside.sinks:
            self._follow(sink)

    def allowed_writes(self, places: Iterable[Place]) -> set[Write]:
        """Whose mark the shadow copy of those may bear. A copied struct keeps its source's."""
        seen, waiting = set(places), list(places)
        for place in waiting:
            for write, source in self.cells[place].copied_from:
                if self.keeps_shadow(write) and source not in seen:
                    seen.add(source)
                    waiting.append(source)
        return {write for place in seen for write in self.cells[place].writes}

    def keeps_shadow(self, write: Write) -> bool:
        """A struct is copied with its shadow, as not all of its fields can be checked."""
        return write in self.partial_copies and write not in self.blind_copies

    def _follow(self, sink: Sink) -> None:
        given = [each.value for each in (sink.selector, *sink.site.arguments[: sink.count]) if each]
        uses = list(self._uses(sink.site.instance, given))
        waiting: list[Link] = [*uses, *sink.reads]
        while waiting:
            link = waiting.pop()
            if sink.name not in self.calls.setdefault(link, set()):
                self.calls[link].add(sink.name)
                if link not in self._links:
                    self._links[link] = list(self._sources(link))
                waiting += self._links[link]
        self._find_passed(uses)

    def _find_passed(self, uses: list[Use]) -> None:
        seen = set(uses)
        for use in uses:
            function = use.instance.function
            source = function.definitions.get(use.value)
            if source is None:
                self.passed.setdefault(use.instance, set()).add(use.value)
            elif source.kind is Kind.CALL or source.kind is Kind.ASSEMBLY:
                continue
            for link in self._links[use]:
                if isinstance(link, Use) and link not in seen:
                    seen.add(link)
                    uses.append(link)

    def _uses(self, instance: Instance, values: Iterable[Value]) -> Iterator[Use]:
        return (Use(instance, value) for value in values if isinstance(value, int))

    def _sources(self, link: Link) -> Iterable[Link]:
        if isinstance(link, Use):
            return self._sources_of_value(*link)
        if isinstance(link, Read):
            return self._sources_of_read(link)
        if isinstance(link, Place):
            return self._sources_of_cell(self.cells[link])
        reads = link.reads if link.way is Way.STORES else ()
        return [*self._uses(link.site.instance, link.inputs), *reads]

    def _sources_of_value(self, instance: Instance, value: int) -> Iterator[Link]:
        function = instance.function
        source = function.definitions.get(value)
        if source is None:
            yield from self._sources_of_parameter(instance, value)
        elif source in local_flow(function).stores:
            yield from self._sources_of_local(instance, source)
        elif source.kind in (Kind.LOAD, Kind.EXCHANGE):
            size = function.module.types[source.type].size
            node = self._flows.node(instance, source.operands[0])
            yield Read(Site(instance, source), Extent(0, unit=size), node)
        elif source.kind in (Kind.CALL, Kind.ASSEMBLY):
            yield from self._outside.results.get((instance, source), ())
            for callee in instance.callees.get(source, ()):
                yield from self._returned_by(callee, instance.location(source))
        elif source.kind is not Kind.ALLOCA:
            yield from self._uses(instance, source.operands)

    def _sources_of_parameter(self, instance: Instance, index: int) -> Iterator[Link]:
        function = instance.function
        if instance.is_called_from_outside:
            name = function.parameters[index][1][1:]
            reason = f"{name} is passed to {function.symbol.name} by code that is not followed"
            self.gaps.append((instance.location(), reason))
        if index not in function.copied:
            for caller, call in instance.callers:
                yield from self._uses(caller, call.operands[index : index + 1])

    def _returned_by(self, callee: Instance, location: Location) -> Iterator[Link]:
        function = callee.function
        if self._flows.is_large and len(callee.callers) > _MOST_CALLERS:
            reason = (
                f"the result of {function.symbol.name} is not followed: it has too many callers"
            )
            self.gaps.append((location, reason))
            return
        for each in function.instructions:
            if each.kind is Kind.RETURN:
                yield from self._uses(callee, each.operands)

    def _sources_of_local(self, instance: Instance, load: Instruction) -> Iterator[Link]:
        stores = local_flow(instance.function).stores[load]
        yield from self._uses(instance, (store.operands[1] for store in stores))
        is_folded = len(stores) == 1 and isinstance(stores[0].operands[1], Constant)
        if (is_folded and self._is_optimized) or not self._is_exposed(instance.function, load):
            return
        assert isinstance(load.operands[0], int)
        node = Node()
        node.places[self._local_place(Use(instance, load.operands[0]))] = None
        size = instance.function.module.types[load.type].size
        yield Read(Site(instance, load), Extent(0, unit=size), node)

    def _is_exposed(self, function: Function, load: Instruction) -> bool:
        """Whether a stray write may come between the variable's store and this load.

        Optimized, it is in a register, which only a call puts on the stack.
        """
        if function not in self._hazards:
            stray = () if self._is_optimized else (Kind.STORE,)
            self._hazards[function] = [
                each.line
                for each in function.instructions
                if each.kind in (Kind.CALL, Kind.ASSEMBLY)
                or (each.kind in stray and each.operands[0] not in function.locals)
            ]
        hazards, flow = self._hazards[function], local_flow(function)
        if load not in flow.in_order or not flow.stores[load]:
            return bool(hazards and flow.stores[load])
        return bisect(hazards, flow.stores[load][0].line) < bisect(hazards, load.line)

    def _local_place(self, variable: Use) -> Place:
        if variable not in self._locals:
            instance, function = variable.instance, variable.instance.function
            local = function.locals[variable.value]
            place = Object(local_name(function, local.alloca), Storage.VARIABLE).at()
            self._locals[variable] = place
            types = function.module.types
            whole = Extent(RESULT, unit=types[local.alloca.type].size)
            writes = [Write(Site(instance, local.alloca), whole, Way.DECLARES)]
            for store in local.stores:
                writes.append(Write(Site(instance, store), Extent(0, unit=types[store.type].size)))
            where = instance.location(local.loads[0])
            self.cells[place] = Cell(place, local.alloca, where, writes)
            self._links[place] = []
        return self._locals[variable]

    def _sources_of_read(self, read: Read) -> Iterator[Link]:
        site = read.site
        places = list(dict.fromkeys(self._places_of(read)))
        for place in places:
            if place.object.storage is Storage.ARGUMENTS:
                callee = self._variadic[place.object]
                for caller, call in callee.callers:
                    yield from self._uses(caller, call.operands[len(callee.function.parameters) :])
                return
        cells = self._cells_at(places, site.location)
        if cells is None:
            return
        if cells:
            self.checks[read] = cells
        yield from cells
        if (pointer := site.argument(read.extent.pointer)) and not read.offset:
            yield from self._uses(site.instance, [pointer.value])

    def _places_of(self, read: Read) -> Iterator[Place]:
        size = read.site.size(read.extent)
        for place in read.node.places:
            if read.site.instruction.kind in (Kind.LOAD, Kind.EXCHANGE):
                yield place.accessed(size or 0)
            elif read.extent.shape is not Shape.BYTES or not read.extent.is_exact:
                is_head = bool(place.path) and place.path[-1].number == 0
                yield place.filled(size) if size or is_head else place
            else:
                yield place.filled(size)

    def _cells_at(self, places: list[Place], where: Location) -> list[Place] | None:
        """Those that need a shadow copy. None, and a gap, if one of them cannot have it."""
        places = [p for p in places if p is not READ_ONLY and p.object.storage not in _FIXED]
        for place in places:
            if (reason := self._obstacle(place)) is not None:
                if reason:
                    self.gaps.append((where, reason))
                return None
        for place in places:
            self.cells.setdefault(place, Cell(place, place, where))
        return places

    def _obstacle(self, place: Place) -> str | None:
        """Empty for the compiler's own bookkeeping, which is no variable of the program's."""
        if place is UNKNOWN:
            return "this reads memory that the library owns, or whose pointer is not followed"
        if (reason := self._flows.pointers.why_spoiled(place)) is not None:
            return reason and f"{self.name_of(place)} {reason}"
        if self._flows.is_large and place not in self.cells:
            writes = {write.site.instruction for _, write in self._writes_to(place)}
            if len(writes) > _MOST_WRITES:
                return f"{self.name_of(place)} is written in too many places"
        return None

    def _writes_to(self, place: Place) -> list[tuple[Place, Write]]:
        return [
            each for each in self._flows.writes.get(place.object, ()) if each[0].overlaps(place)
        ]

    def _sources_of_cell(self, cell: Cell) -> Iterator[Link]:
        for target, write in self._writes_to(cell.place):
            cell.writes.append(write)
            yield write
            if write.way is Way.COPIES:
                yield from self._sources_of_copy(cell, target, write)
            elif write.way is Way.RECEIVES:
                yield self._field_passed(cell.place, target, write.reads[0])

    def _sources_of_copy(self, cell: Cell, target: Place, write: Write) -> Iterator[Link]:
        read = write.reads[0]
        if target.below(cell.place) is not None:
            yield read
        else:
            self.partial_copies.add(write)
        parts = [counterpart(cell.place, target, source) for source in read.node.places]
        sources = self._cells_at(parts, write.site.location)
        if sources is None or any(part.object.storage is Storage.ARGUMENTS for part in parts):
            self.blind_copies.add(write)
            return
        cell.copied_from += [(write, source) for source in sources]
        yield from sources
        if pointer := write.site.argument(read.extent.pointer):
            yield from self._uses(write.site.instance, [pointer.value])

    def _field_passed(self, cell: Place, whole: Place, read: Read) -> Read:
        """The machine copies such a struct unseen, so its caller checks the field beforehand."""
        offset, kind, part = 0, whole.type, whole
        for step in cell.path:
            if kind is not step.struct:
                break
            offset, kind = offset + kind.offsets[step.number], kind.fields[step.number]
            part = part.moved(step)
        node = Node()
        node.places = dict.fromkeys(counterpart(part, whole, each) for each in read.node.places)
        return Read(read.site, replace(read.extent, unit=kind.size if kind else 0), node, offset)
