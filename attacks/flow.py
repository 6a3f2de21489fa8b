"""Disassembles by following direct jumps and calls, and so only ever reads real instructions.

Constants are carried along each path, since a jump may be built from two instructions, and a
rewriter may turn a call into a jump that sets its own return address.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rewritelab.attacks.symbolic import Fault, Machine, Stack
from rewritelab.attacks.walk import Code, calls_runtime, execute, jump_of, step_over
from rewritelab.isa.effects import Assign, Expression, Load, Operation


class Starts(NamedTuple):
    """Where gadgets may begin, the shortest first."""

    loaders: tuple[int, ...]
    callers: tuple[int, ...]


@dataclass
class Flow:
    successors: dict[int, list[int]] = field(default_factory=dict)
    """For every instruction found. A call has none here."""
    callees: dict[int, int] = field(default_factory=dict)
    return_sites: set[int] = field(default_factory=set)
    returns: list[int] = field(default_factory=list)
    """And other jumps to an address that the code does not name."""
    system_calls: list[int] = field(default_factory=list)
    loads: set[int] = field(default_factory=set)
    links: dict[int, int] = field(default_factory=dict)
    """The return site of each call."""

    def starts(self, allowed: Callable[[int], bool]) -> Starts:
        # A loader gains nothing by starting before its first load, if it may start there.
        loaders = [
            address
            for address in self.leading_to(self.returns, through_calls=False)
            if allowed(address)
            and (address in self.loads or not all(map(allowed, self.successors[address])))
        ]
        callers = self.leading_to(self.system_calls)
        return Starts(tuple(loaders), tuple(filter(allowed, callers)))

    def leading_to(self, ends: Iterable[int], *, through_calls: bool = True) -> list[int]:
        """The instructions from which a way leads to one of `ends`, the nearest first."""
        callees = self.callees if through_calls else {}
        predecessors: dict[int, list[int]] = {}
        for address, onward in self.successors.items():
            for target in [callees[address]] if address in callees else onward:
                predecessors.setdefault(target, []).append(address)
        found = list(dict.fromkeys(ends))
        seen = set(found)
        for address in found:
            earlier = [each for each in predecessors.get(address, ()) if each not in seen]
            seen.update(earlier)
            found += earlier
        return found


def explore(code: Code, roots: Iterable[int]) -> Flow:
    """All that can be reached from `roots`, apart from a defense's runtime."""
    flow, queue = Flow(), deque(roots)
    while queue:
        address: int | None = queue.popleft()
        machine = Machine({code.isa.stack_pointer: Stack(0)}, range(0), reach=0)
        while address is not None and address not in flow.successors:
            address = _step(code, machine, address, flow, queue)
    return flow


def _step(code: Code, machine: Machine, address: int, flow: Flow, queue: deque[int]) -> int | None:
    """Records one instruction, and says where its path goes on. Other paths go in the queue."""
    decoded = None if address in code.runtime else code.at(address)
    if decoded is None:
        return None
    instruction, effects = decoded
    onward = flow.successors[address] = []
    if any(isinstance(e, Assign) and isinstance(e.value, Load) for e in effects):
        flow.loads.add(address)
    jump = jump_of(effects)
    if jump and calls_runtime(code, machine, *decoded):
        onward.append(step_over(machine, *decoded))
        return instruction.end
    target = machine.evaluate(jump.target) if jump else None
    if jump and code.isa.link_register and _mentions(jump.target, code.isa.link_register):
        machine.registers[code.isa.link_register] = None  # it served as a temporary
    try:
        if execute(machine, *decoded) == [None]:
            flow.system_calls.append(address)
    except Fault:
        return None

    if jump is None or jump.condition != 1:
        onward.append(instruction.end)
        if isinstance(target, int):
            onward.append(target)
            queue.append(target)
        return instruction.end
    link = machine.evaluate(code.isa.link_register or Load(code.isa.stack_pointer))
    if isinstance(link, int) and link in code.text:
        flow.return_sites.add(link)
        flow.links[address] = link
        queue.append(link)
        if isinstance(target, int):
            flow.callees[address] = target
            queue.append(target)
        return None
    if not isinstance(target, int):
        flow.returns.append(address)
        return None
    onward.append(target)
    return target


def _mentions(expression: Expression, register: str) -> bool:
    if isinstance(expression, Operation):
        return register in (expression.left, expression.right)
    return expression == register
