"""Reads the record that a rewritten file carries of itself. manifest.h gives the layout."""

import struct

from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.report import Function, Manifest

_SECTION = ".rewritelab"
_FORMAT = 1
_HEADER = struct.Struct("<II")
_FUNCTION = struct.Struct("<QQIII")
_LAYOUT = struct.Struct("<IIIf")


def read_manifest(elf: ElfFile) -> Manifest | None:
    """None for a file that the lab did not rewrite."""
    section = elf.section(_SECTION)
    if section is None:
        return None
    data = elf.contents(section)
    try:
        version, count = _HEADER.unpack_from(data)
        if version > _FORMAT:
            raise BadInput(f"{elf.path}: was rewritten by a newer rewritelab; upgrade this one")
        end = _HEADER.size + count * _FUNCTION.size
        defense, *reasons = data[end:].decode().split("\0")
        functions = tuple(
            Function(address, size, moved, moved_size, reasons[reason - 1] if reason else None)
            for address, moved, size, moved_size, reason in _FUNCTION.iter_unpack(
                data[_HEADER.size : end]
            )
        )
        code, readable, entropy = 0, 0, 0.0
        if layout := elf.section(f"{_SECTION}.layout"):
            _, code, readable, entropy = _LAYOUT.unpack_from(elf.contents(layout))
    except (struct.error, IndexError, UnicodeDecodeError):
        raise BadInput(f"{elf.path}: its {_SECTION} section is damaged; rewrite it again") from None
    return Manifest(
        defense, functions, round(entropy, 1) or None, readable / code if code else None
    )
