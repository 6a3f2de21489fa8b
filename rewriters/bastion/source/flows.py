"""Walks the code that can run, and tells the pointer analysis how addresses flow through it."""

import re
from collections.abc import Callable
from functools import partial

from rewritelab.rewriters.bastion.source.accesses import Read, Site, Way, Write
from rewritelab.rewriters.bastion.source.effects import RESULT, Extent, strings
from rewritelab.rewriters.bastion.source.instances import (
    Instance,
    functions_to_copy,
    local_flow,
)
from rewritelab.rewriters.bastion.source.places import READ_ONLY, UNKNOWN, Object, Place, Storage
from rewritelab.rewriters.bastion.source.pointers import Node, Pointers, moved
from rewritelab.rewriters.bastion.source.program import (
    Constant,
    Function,
    Instruction,
    Kind,
    Offset,
    Program,
    Symbol,
    Value,
)

_LARGE_PROGRAM = 20_000
_MOST_PLACES, _MOST_PLACES_IF_LARGE = 256, 24
_POINTER_SIZE = 8
_COUNT = re.compile(r"%(\d+\$)?[hljzt]*n")
_ALLOCATOR = re.compile(r"(?<!re)(?<!de)alloc", re.IGNORECASE)


class Flows:
    """`call_outside` deals with assembly, and with a call to a symbol that has no body here."""

    def __init__(
        self,
        program: Program,
        is_outside: Callable[[Symbol], bool],
        call_outside: Callable[[Site, Symbol | None], None],
    ) -> None:
        size = sum(len(f.instructions) for module in program.modules for f in module.functions)
        self.is_large = size > _LARGE_PROGRAM
        most = _MOST_PLACES_IF_LARGE if self.is_large else _MOST_PLACES
        self.program = program
        self.pointers = Pointers(most, is_hasty=self.is_large, on_escape=self.call_from_outside)
        self.instances: list[Instance] = []
        self.roots: dict[Function, Instance] = {}
        self.globals: dict[Symbol, Place] = {}
        self.writes: dict[Object, list[tuple[Place, Write]]] = {}
        self.escaped_functions: set[Symbol] = set()
        self.arguments = Object("the program's arguments", Storage.HEAP).at()
        self._is_outside = is_outside
        self._call_outside = call_outside
        self._copied = functions_to_copy(program)
        self._constants: dict[Constant, Node] = {}
        self._pieces = 0

    def start_at(self, main: Function, *, owns_environment: bool) -> None:
        instance = self._root(main)
        instance.is_called_indirectly = True
        site = Site(instance, Instruction(Kind.CALL, main.body_start - 1, main.debug))
        for index in range(1, min(3, len(main.parameters))):
            if index == 2 and not owns_environment:
                self.pointers.add(self.node(instance, index), UNKNOWN)
                continue
            vector = Object(main.parameters[index][1][1:], Storage.HEAP).at()
            self.pointers.add(self.node(instance, index), vector)
            self.pointers.store(self.holding(self.arguments), vector)
            for place, extent in zip((vector, self.arguments), strings(index), strict=True):
                self.note_write(place, Write(site, extent, Way.STARTS))

    def call_from_outside(self, symbol: Symbol) -> None:
        self.escaped_functions.add(symbol)
        if symbol.function:
            instance = self._root(symbol.function)
            instance.is_called_from_outside = True
            for index in range(len(symbol.function.parameters)):
                if index in symbol.function.copied:
                    self.pointers.copy(UNKNOWN, self._own_copy(instance, index))
                else:
                    self.pointers.add(self.node(instance, index), UNKNOWN)
            self.pointers.store(self.holding(UNKNOWN), self.extra_arguments(instance))
            self.pointers.escape(instance.returned, f"is returned by {symbol.name} to unknown code")

    def call_back(self, site: Site, callee: Value, arguments: list[Node]) -> None:
        """A library calls the function with those arguments."""

        def connect(place: Place) -> None:
            symbol = place.object.symbol
            if place is UNKNOWN or not symbol or not symbol.function:
                for argument in arguments:
                    self.pointers.escape(argument, f"is passed to unknown code at {site.location}")
                return
            instance = self._root(symbol.function)
            instance.is_called_indirectly = True
            for index, argument in enumerate(arguments[: len(symbol.function.parameters)]):
                self.pointers.flow(argument, self.node(instance, index))
            self.pointers.escape(instance.returned, f"is returned by {symbol.name} to the library")

        self.pointers.watch(self.node(site.instance, callee), connect)

    def node(self, instance: Instance, value: Value) -> Node:
        value = local_flow(instance.function).origin(value)
        if isinstance(value, int):
            if value not in instance.nodes:
                instance.nodes[value] = Node()
            return instance.nodes[value]
        if value not in self._constants:
            self._constants[value] = Node()
            if value.symbol:
                place = moved(self.place_of(value.symbol), value.moves)
                self.pointers.add(self._constants[value], place)
        return self._constants[value]

    def holding(self, place: Place) -> Node:
        node = Node()
        self.pointers.add(node, place)
        return node

    def contents(self, node: Node) -> Node:
        loaded = Node()
        self.pointers.watch(node, lambda place: self.pointers.load(place, loaded))
        return loaded

    def note_write(self, place: Place, write: Write) -> None:
        if not place.object.has_escaped:
            self.writes.setdefault(place.object, []).append((place, write))

    def extra_arguments(self, instance: Instance) -> Place:
        if not instance.extra_arguments:
            name = f"the variable arguments of {instance.function.symbol.name}"
            instance.extra_arguments = Object(name, Storage.ARGUMENTS)
        return instance.extra_arguments.at()

    def place_of(self, symbol: Symbol) -> Place:
        if symbol not in self.globals:
            self._add_global(symbol)
        return self.globals[symbol]

    def _add_global(self, symbol: Symbol) -> None:
        if symbol.is_function:
            self.globals[symbol] = Object(symbol.name, Storage.FUNCTION, symbol=symbol).at()
            return
        if symbol.name == "optarg" and not symbol.module:  # points into the program's own memory
            self.globals[symbol] = Object(symbol.name, Storage.VARIABLE).at()
            self.pointers.hide(self.globals[symbol], "belongs to the library")
            return
        if not symbol.module or (symbol.is_constant and not symbol.pointers):
            self.globals[symbol] = READ_ONLY if symbol.module else UNKNOWN
            return
        storage = Storage.CONSTANT if symbol.is_constant else Storage.VARIABLE
        function, _, name = symbol.name.removeprefix("__const.").partition(".")
        name = f"{name.partition('.')[0]} in {function}" if name[:1].isalpha() else function
        name = name if function else "a temporary"
        whole = self.globals[symbol] = Object(name, storage, symbol.type, symbol).at()
        if symbol.is_thread_local:
            self.pointers.hide(whole, "is thread-local")

        def initialize() -> None:
            for offset, value in symbol.pointers:
                if value.symbol:
                    target = self.holding(moved(self.place_of(value.symbol), value.moves))
                    self.pointers.store(target, whole.moved(Offset(offset)).accessed(_POINTER_SIZE))

        self.pointers.later(initialize)

    def _root(self, function: Function) -> Instance:
        if function not in self.roots:
            self.roots[function] = self._instance(function, is_root=True)
        return self.roots[function]

    def _instance(self, function: Function, *, is_root: bool) -> Instance:
        instance = Instance(function, is_root)
        self.instances.append(instance)
        self.pointers.later(partial(self._walk, instance))
        return instance

    def _own_copy(self, instance: Instance, index: int) -> Place:
        node, function = self.node(instance, index), instance.function
        if not node.places:
            kind = function.module.types[function.copied[index]]
            name = f"{function.parameters[index][1][1:]} in {function.symbol.name}"
            self.pointers.add(node, Object(name, Storage.VARIABLE, kind).at())
        return next(iter(node.places))

    def _walk(self, instance: Instance) -> None:
        pointers, node = self.pointers, partial(self.node, instance)
        variables = instance.function.locals
        for instruction in instance.function.instructions:
            kind, operands = instruction.kind, instruction.operands
            if kind is Kind.LOAD:
                if operands[0] not in variables:
                    self._access(instance, instruction)
            elif kind is Kind.STORE and operands[0] in variables:
                pointers.flow(node(operands[1]), node(operands[0]))
            elif kind is Kind.STORE or kind is Kind.EXCHANGE:
                self._access(instance, instruction)
            elif kind is Kind.MOVE:
                if instruction.moves:
                    pointers.move(node(operands[0]), instruction.moves, node(instruction.result))
            elif kind is Kind.ARITHMETIC:
                for operand in operands:
                    pointers.move(node(operand), instruction.moves, node(instruction.result))
            elif kind is Kind.MERGE:
                for operand in operands:
                    pointers.flow(node(operand), node(instruction.result))
            elif kind is Kind.RETURN:
                pointers.flow(node(operands[0]), instance.returned)
            elif kind is Kind.ALLOCA:
                if instruction.result not in variables:
                    self._allocate(instance, instruction)
            elif kind is Kind.ASSEMBLY:
                self._call_outside(Site(instance, instruction), None)
            elif kind is Kind.CALL:
                self._call(Site(instance, instruction))

    def _allocate(self, instance: Instance, instruction: Instruction) -> None:
        function = instance.function
        types, is_array = function.module.types, bool(instruction.operands)
        kind = types[f"[2 x {instruction.type}]" if is_array else instruction.type]
        place = Object(local_name(function, instruction), Storage.VARIABLE, kind).at()
        self.pointers.add(self.node(instance, instruction.result), place)
        extent = Extent(RESULT, factors=(0,) * is_array, unit=types[instruction.type].size)
        self.note_write(place, Write(Site(instance, instruction), extent, Way.DECLARES))

    def _access(self, instance: Instance, instruction: Instruction) -> None:
        size = instance.function.module.types[instruction.type].size
        address, *values = instruction.operands
        stored = [self.node(instance, value) for value in values]
        loaded = self.node(instance, instruction.result) if instruction.result >= 0 else None
        write = None
        if values:
            write = Write(Site(instance, instruction), Extent(0, unit=size), inputs=tuple(values))

        def reach(place: Place) -> None:
            place = place.accessed(size)
            if loaded:
                self.pointers.load(place, loaded)
            for node in stored:
                self.pointers.store(node, place)
            if write:
                self.note_write(place, write)

        self.pointers.watch(self.node(instance, address), reach)

    def _call(self, site: Site) -> None:
        callee = site.instruction.callee
        line = site.instance.function.module.lines[site.instruction.line]
        if "...) " in line and "scanf(" not in line:
            self._note_counts(site)
        if not isinstance(callee, Constant) or not callee.symbol:
            self.pointers.watch(self.node(site.instance, callee), partial(self._call_place, site))
        elif not callee.symbol.function or self._is_outside(callee.symbol):
            self._call_outside(site, callee.symbol)
        elif callee.symbol.function in self._copied:
            self._connect(site, self._instance(callee.symbol.function, is_root=False))
        else:
            self._connect(site, self._root(callee.symbol.function))

    def _note_counts(self, site: Site) -> None:
        """A format with %n is written through, whichever function passes it on to printf."""
        hide = partial(self.pointers.hide, reason=f"may be changed by %n at {site.location}")
        operands = site.instruction.operands
        for index in range(len(operands) - 1):
            if _COUNT.search((site.text(index) or "").replace("%%", "")):
                for operand in operands[index + 1 :]:
                    self.pointers.watch(self.node(site.instance, operand), hide)

    def _call_place(self, site: Site, place: Place) -> None:
        symbol = place.object.symbol
        if place is UNKNOWN:
            self._call_outside(site, None)
        elif symbol and symbol.function:
            instance = self._root(symbol.function)
            instance.is_called_indirectly = True
            self._connect(site, instance)
        elif symbol and symbol.is_function:
            self._call_outside(site, symbol)

    def _connect(self, site: Site, callee: Instance) -> None:
        caller, call, function = site.instance, site.instruction, callee.function
        callee.callers.append((caller, call))
        caller.callees.setdefault(call, []).append(callee)
        for index, operand in enumerate(call.operands):
            argument = self.node(caller, operand)
            if index in function.copied:
                self._pass_by_value(site, index, callee)
            elif index < len(function.parameters):
                self.pointers.flow(argument, self.node(callee, index))
            else:
                self.pointers.store(argument, self.extra_arguments(callee))
                if "byval(" in caller.function.module.lines[call.line]:
                    self.pointers.store(self.contents(argument), self.extra_arguments(callee))
        if call.result < 0:
            return
        counts = tuple(n for n, (kind, _) in enumerate(call.texts) if kind in ("i32", "i64"))
        if call.type == "ptr" and counts and _ALLOCATOR.search(function.symbol.name):
            self._hand_out(site, callee, Extent(RESULT, factors=counts[:2]))
        else:
            self.pointers.flow(callee.returned, self.node(caller, call.result))

    def _pass_by_value(self, site: Site, index: int, callee: Instance) -> None:
        own = self._own_copy(callee, index)
        argument = self.node(site.instance, site.instruction.operands[index])
        self.pointers.watch(argument, lambda place: self.pointers.copy(place, own))
        extent = Extent(index, unit=own.type.size if own.type else 0)
        entry = Site(callee, Instruction(Kind.CALL, callee.function.body_start - 1, ""))
        read = Read(site, extent, argument)
        self.note_write(own, Write(entry, extent, Way.RECEIVES, reads=(read,)))

    def _hand_out(self, site: Site, allocator: Instance, extent: Extent) -> None:
        """What the program's own allocator cuts from a pool is an object of its own."""
        self._pieces += 1
        number, write = self._pieces, Write(site, extent, Way.HANDS_OUT)

        def cut(place: Place) -> None:
            piece = place.allocated(number)
            self.pointers.add(self.node(site.instance, site.instruction.result), piece)
            if piece is not place:
                self.note_write(piece, write)

        self.pointers.watch(allocator.returned, cut)


def local_name(function: Function, alloca: Instruction) -> str:
    name = alloca.name[1:].strip('"').removesuffix(".addr")
    is_unnamed = "." in name or re.fullmatch(r"(retval|vla)?\d*", name)
    return f"{'a temporary' if is_unnamed else name} in {function.symbol.name}"
