"""A small binary rewriter: `free` returns at once, so no freed object is ever used again.

nofree PROGRAM OUTPUT
"""

import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

FUNCTION = "free"
RETURN = {"EM_X86_64": "c3", "EM_AARCH64": "c0035fd6", "EM_RISCV": "8280"}


def main() -> None:
    source, output = map(Path, sys.argv[1:])
    data = bytearray(source.read_bytes())
    with source.open("rb") as file:
        elf = ELFFile(file)
        code = bytes.fromhex(RETURN[elf["e_machine"]])
        for symbol in elf.get_section_by_name(".symtab").get_symbol_by_name(FUNCTION) or ():
            for offset in elf.address_offsets(symbol["st_value"]):
                data[offset : offset + len(code)] = code
    output.write_bytes(data)
    output.chmod(0o755)


if __name__ == "__main__":
    main()
