"""Finds the function that a user means."""

import difflib
import re

from rewritelab.isa.elf import ElfFile, Symbol, parse_elf
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import parse_defense
from rewritelab.rewriters.driver import explain
from rewritelab.rewriters.manifest import read_manifest

MOST_BYTES = 1 << 20


def find_function(elf: ElfFile, wanted: str) -> Symbol:
    functions = [symbol for symbol in elf.symbols if symbol.is_function and symbol.size]
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", wanted):
        found = _at_address(elf, int(wanted, 16), functions)
    else:
        found = _named(elf, wanted, functions)
    if found.size > MOST_BYTES:
        raise BadInput(f"{elf.path}: {wanted} is larger than the limit of {MOST_BYTES >> 20} MiB")
    return found


def _named(elf: ElfFile, name: str, functions: list[Symbol]) -> Symbol:
    found = {symbol.address: symbol for symbol in functions if symbol.name == name}
    if len(found) > 1:
        places = ", ".join(f"{address:#x}" for address in sorted(found)[:8])
        raise BadInput(f"{elf.path}: has {len(found)} functions {name}; name one of {places}")
    if not found:
        near = difflib.get_close_matches(name, [each.name for each in functions], n=1)
        remedy = f"did you mean {near[0]!r}?" if near else "give an address, such as 0x1234"
        raise BadInput(f"{elf.path}: has no function {name!r}; {remedy}")
    return found.popitem()[1]


def _at_address(elf: ElfFile, address: int, functions: list[Symbol]) -> Symbol:
    for symbol in functions:
        if 0 <= address - symbol.address < symbol.size:
            return symbol
    # Without a symbol, the rewriter's own analysis tells where the function lies.
    moved, _ = explain(elf, parse_defense("relocate"), range(0))
    manifest = read_manifest(parse_elf(moved, elf.path))
    for each in manifest.functions if manifest else ():
        if 0 <= address - each.address < each.size:
            return Symbol(f"{each.address:#x}", each.address, each.size, True)
    raise BadInput(f"{elf.path}: has no function at {address:#x}")
