"""Says where a guest was when a signal killed it: module, symbol and instruction."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rewritelab.emu.guest import Death
from rewritelab.isa import Isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput


def describe_place(death: Death, isa: Isa) -> Iterator[str]:
    yield f"at {death.address:#x}{_in_module(death)}"
    if instruction := _disassemble(death, isa):
        yield instruction


def _in_module(death: Death) -> str:
    if not death.module:
        return ", in no file"
    # The file may have changed or have damaged symbols; the rest of the report still stands.
    with suppress(BadInput):
        elf = read_elf(Path(death.module))
        if (address := elf.address_of(death.offset)) is not None:
            symbol = elf.symbol_at(address)
            name = f"{symbol.name}+{address - symbol.address:#x}, " if symbol else ""
            return f" in {name}{death.module} at {address:#x}"
    return f" in {death.module} at offset {death.offset:#x}"


def _disassemble(death: Death, isa: Isa) -> str:
    for instruction in isa.disassembler().disasm(death.code, death.address, count=1):
        return (
            f"{instruction.bytes.hex(' ')}    {instruction.mnemonic} {instruction.op_str}".strip()
        )
    return f"{death.code.hex(' ')}    (not decoded)" if death.code else ""
