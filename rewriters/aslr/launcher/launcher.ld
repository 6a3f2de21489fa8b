/* The launcher as one segment that works at any base. SPDX-License-Identifier: MIT */
ENTRY(launcher_entry)
PHDRS { code PT_LOAD FLAGS(5); }
SECTIONS {
  .text : { *(.record) *(.text*) *(.rodata* .srodata*) } :code
  .last ALIGN(CONSTANT(MAXPAGESIZE)) : { *(.last) } :code
  .rela.dyn : { *(.rela*) } :code
  .data : { *(.data* .sdata* .bss* .sbss*) } :code
  ASSERT(SIZEOF(.rela.dyn) + SIZEOF(.data) == 0, "the launcher can hold no addresses or variables")
  /DISCARD/ : { *(.dynamic .dynsym .dynstr .hash .gnu.hash .note* .comment .eh_frame) }
}
