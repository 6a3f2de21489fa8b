"""Runs the user's own tools on the victims, before any cell starts. Nothing of it is cached.

Each victim is made twice, for the target and for the attacker's own copy, so that a tool which
randomizes its output gives the attacker another layout.
"""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from rewritelab.attacks.model import Victim
from rewritelab.attacks.victims.linking import cached_victim, link_obstacle
from rewritelab.cell import Cell
from rewritelab.cell_setup import Setup
from rewritelab.emu.engine import find_engine
from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.isa.files import read_file, write_file
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.oracles.attack_stage import Placed
from rewritelab.oracles.attack_symbols import can_lend_symbols, lost_symbols
from rewritelab.oracles.outside_compiler import OutsideCompiler, without_hardening
from rewritelab.oracles.outside_rewriter import (
    Tool,
    ToolFailed,
    fill_in,
    rewrite_with,
    target_values,
)
from rewritelab.workers import all_cores

Role: TypeAlias = Literal["victim", "target", "copied"]
"""The control, the target and the attacker's copy. Equally long, since paths reach the stack."""


class Order(NamedTuple):
    setup: Setup
    isa: str
    victim: str
    role: Role

    @classmethod
    def of(cls, cell: Cell, role: Role) -> "Order":
        setup = replace(cell.setup, require_blocked=())
        return cls(setup, cell.isa.name, cell.attack.victim.name, role)


@dataclass(frozen=True)
class Missing:
    """Why a tool made no program."""

    reason: str
    untestable: bool = False


@dataclass(frozen=True)
class Products:
    """What the user's own tools made for one run.

    All its files lie in `folder`, which a cluster's workers get under the same path.
    """

    folder: Path
    made: Mapping[Order, Placed | Missing] = field(default_factory=dict)

    def get(self, cell: Cell, role: Role) -> Placed | Missing | None:
        return self.made.get(Order.of(cell, role))


def make_products(cells: Sequence[Cell], folder: Path, jobs: int | None = None) -> Products:
    """A tool's failure is left to its cells."""
    orders = {
        Order.of(cell, role): cell for cell in cells if cell.is_external for role in _roles(cell)
    }
    stop = threading.Event()

    def make(n: int, order: Order) -> Placed | Missing:
        cell, place = orders[order], folder / f"{n:04}"
        try:
            return _make(cell.setup, cell.attack.victim, cell.isa, order.role, place, stop)
        except ToolFailed as failure:
            return Missing(str(failure).replace(f"{place}/", ""))

    with ThreadPoolExecutor(jobs or all_cores()) as pool:
        try:
            made = pool.map(make, range(len(orders)), orders)
            return Products(folder, dict(zip(orders, made, strict=True)))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def obstacle_of(cell: Cell) -> str | None:
    """Why no victim of this cell could run here."""
    return link_obstacle(cell.isa, cell.setup.victim_link, cell.setup.sysroot)


def _roles(cell: Cell) -> list[Role]:
    try:
        if obstacle_of(cell) or find_engine(cell.engine).obstacle(cell.isa):
            return []
    except BadInput:
        raise
    except LabError:
        pass  # the judge meets it too, and reports it
    roles: list[Role] = ["target"] if cell.attack.blind else ["target", "copied"]
    return roles if cell.setup.cc is None else [*roles, "victim"]


def check_tools(setup: Setup, isa: Isa) -> None:
    """One that cannot be started is bad input."""
    values = target_values(isa, find_sysroot(isa, setup.sysroot), Path())
    for flag, command in setup.commands.items():
        Tool(command, flag).check(values)


def _make(
    setup: Setup, victim: Victim, isa: Isa, role: Role, place: Path, stop: threading.Event
) -> Placed | Missing:
    source, output, outdir = (place / name for name in ("in", "out", "outdir"))
    for each in (source, output, outdir):
        each.mkdir(parents=True)
    source, output = source / victim.name, output / victim.name
    sysroot = find_sysroot(isa, setup.sysroot)
    values = target_values(isa, sysroot, outdir) | {"in": str(source), "out": str(output)}

    def tool(flag: str) -> Tool | None:
        command = setup.commands.get(flag)
        if command is None and flag == "--cc-control" and setup.cc is not None:
            command = without_hardening(setup.cc)
        if command is None:
            return None
        return Tool(command, flag, setup.tool_timeout, "--tool-timeout", stop)

    rewriter = None if role == "victim" else tool("--rewriter")
    if theirs := tool("--cc-control" if role == "victim" else "--cc"):
        compiler = OutsideCompiler(theirs, isa, setup.victim_link, sysroot)
        if obstacle := compiler.obstacle(outdir):
            return Missing(obstacle, untestable=True)
        compiler.build(victim, source if rewriter else output, outdir)
    else:
        built = cached_victim(victim, isa, setup.victim_link, setup.sysroot)
        write_file(source, read_file(built), executable=True)

    lender = None
    if rewriter:
        original = read_elf(source)
        rewrite_with(rewriter, original, output, outdir, sysroot)
        if role == "copied":
            lender = _lender(original, output, place / "symbols")
    _make_runnable(output)
    environment = {name: fill_in(value, values) for name, value in setup.rewritten_env}
    return Placed(output, environment, (place,), lender)


def _lender(original: ElfFile, output: Path, path: Path) -> Path | None:
    """The tool's input is written anew, since the tool may have changed it in place."""
    try:
        made = read_elf(output)
        if not lost_symbols(original, made) or not can_lend_symbols(original, made):
            return None
    except BadInput as error:
        raise ToolFailed(f"the rewriter's output is damaged: {error}") from None
    write_file(path, original.data)
    return path


def _make_runnable(output: Path) -> None:
    """A file of its own, even if the tool left a link or no right to execute."""
    data = read_file(output)
    output.unlink()
    write_file(output, data, executable=True)
