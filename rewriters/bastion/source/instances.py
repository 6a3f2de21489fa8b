"""Functions in their contexts.

A helper that fills a path in one place and a name in another may write the path only in the first.
So each call of a function that is not recursive gets an instance of its own, as far as the size of
the program allows. All other calls share the function's *root* instance.
"""

from dataclasses import dataclass, field
from functools import cache

from rewritelab.rewriters.bastion.source.places import Object
from rewritelab.rewriters.bastion.source.pointers import Node
from rewritelab.rewriters.bastion.source.program import (
    Constant,
    Function,
    Instruction,
    Kind,
    Location,
    Program,
    Value,
)

_SIZES_TO_COPY = (20_000, 5_000, 1_500, 500, 150, 60)
"""Instructions in a function and in the instances below it. The first that fits is the limit."""
_MOST_COPIED = 150_000


@dataclass(eq=False)
class Instance:
    function: Function
    is_root: bool
    callers: list[tuple["Instance", Instruction]] = field(default_factory=list)
    callees: dict[Instruction, list["Instance"]] = field(default_factory=dict)
    is_called_indirectly: bool = False
    is_called_from_outside: bool = False
    nodes: dict[int, Node] = field(default_factory=dict)
    returned: Node = field(default_factory=Node)
    extra_arguments: Object | None = None

    def location(self, instruction: Instruction | None = None) -> Location:
        return self.function.location(instruction)


def direct_callee(instruction: Instruction) -> Function | None:
    callee = instruction.callee
    return callee.symbol.function if isinstance(callee, Constant) and callee.symbol else None


def functions_to_copy(program: Program) -> set[Function]:
    callees = {
        function: [each for each in map(direct_callee, function.instructions) if each]
        for module in program.modules
        for function in module.functions
    }
    order, recursive = _callees_first(callees)
    for limit in _SIZES_TO_COPY:
        sizes: dict[Function, int] = {}
        copied: set[Function] = set()
        added = 0
        for function in order:
            below = sum(sizes[callee] for callee in callees[function] if callee in copied)
            sizes[function] = len(function.instructions) + below
            if sizes[function] <= limit and function not in recursive and not function.has_labels:
                copied.add(function)
        called = {callee for each in callees.values() for callee in each}
        for function in order:
            if function not in copied or function not in called:
                added += sizes[function] - len(function.instructions)
        if added <= _MOST_COPIED:
            break
    return copied


def _callees_first(callees: dict[Function, list[Function]]) -> tuple[list[Function], set[Function]]:
    """Also gives functions that between them break every cycle."""
    order, recursive = [], set()
    is_open: dict[Function, bool] = {}
    for start, called in callees.items():
        stack = [] if start in is_open else [(start, iter(called))]
        is_open.setdefault(start, True)
        while stack:
            callee = next(stack[-1][1], None)
            if callee is None:
                order.append(stack.pop()[0])
                is_open[order[-1]] = False
            elif callee not in is_open:
                is_open[callee] = True
                stack.append((callee, iter(callees[callee])))
            elif is_open[callee]:
                recursive.add(callee)
    return order, recursive


class LocalFlow:
    """Which stores each load of a function's scalar variables may see."""

    def __init__(self, function: Function) -> None:
        self.stores: dict[Instruction, list[Instruction]] = {}
        self.in_order: set[Instruction] = set()
        """The loads before which only the lines since their first store can have run."""
        lines, block = function.module.lines, 0
        blocks = {}
        for index in range(function.start, function.end):
            block += lines[index][:1] not in ("", " ")
            blocks[index] = block
        can_return_twice = any("setjmp" in lines[i.line] for i in function.instructions)
        for local in function.locals.values():
            for load in local.loads:
                earlier = [store for store in local.stores if store.line < load.line]
                is_near = bool(earlier) and blocks[earlier[-1].line] == blocks[load.line]
                if is_near and not can_return_twice:
                    self.stores[load] = earlier[-1:]
                elif function.has_loop or can_return_twice:
                    self.stores[load] = local.stores
                    continue
                else:
                    self.stores[load] = earlier
                self.in_order.add(load)
        self._function = function
        self._origins: dict[int, Value] = {}

    def origin(self, value: Value) -> Value:
        """The value of which this one is a mere copy, or the variable that it is read from."""
        passed = []
        while isinstance(value, int) and value not in self._origins:
            self._origins[value] = value
            passed.append(value)
            source = self._function.definitions.get(value)
            if source is not None and source.kind is Kind.MOVE and not source.moves:
                value = source.operands[0]
            elif source in self.stores:
                stores = self.stores[source]
                value = stores[0].operands[1] if len(stores) == 1 else source.operands[0]
        value = self._origins[value] if isinstance(value, int) else value
        self._origins.update(dict.fromkeys(passed, value))
        return value


local_flow = cache(LocalFlow)


def constant_of(
    instance: Instance, value: Value, *, only_inlined: bool = False
) -> tuple[Constant, Location | None] | None:
    """The value, if it is a constant in this context, and the call that passes it down."""
    where = None
    while True:
        function = instance.function
        value = local_flow(function).origin(value)
        if isinstance(value, Constant):
            return value, where
        if value >= len(function.parameters) or instance.is_root:
            return None
        if only_inlined and not function.is_inline:
            return None
        instance, call = instance.callers[0]
        if value >= len(call.operands):
            return None
        value, where = call.operands[value], instance.location(call)
