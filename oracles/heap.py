"""Whether oscar had a heap to protect. Its hook runs in any program, and so proves nothing."""

from rewritelab.emu.record import Record
from rewritelab.isa.elf import ElfFile
from rewritelab.oracles.hook import Hook, Part
from rewritelab.rewriters.oscar import OSCAR
from rewritelab.rewriters.oscar.embedding import lacks_allocator


def why_no_heap(original: ElfFile, hook: Hook | None, record: Record | None) -> str | None:
    """The runtime maps nothing before the program's first allocation."""
    if hook is None or OSCAR not in hook.defenses:
        return None
    if record is None:
        return "the program has no function called malloc" if lacks_allocator(original) else None
    maps = (tally.site for tally in record.tallies if tally.name == "mmap")
    if any(hook.part_at(site) is Part.PLUGIN for site in maps):
        return None
    return "the program never called malloc or its like; give it work that does"
