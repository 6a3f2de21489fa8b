/* The hook's runtime as two segments that work at any base. SPDX-License-Identifier: MIT */
ENTRY(hook_entry)
PHDRS {
  data PT_LOAD FLAGS(6);
  code PT_LOAD FLAGS(5);
}
SECTIONS {
  .data : { *(.data* .sdata* .bss* .sbss*) } :data
  . = ALIGN(CONSTANT(MAXPAGESIZE));
  .text : { hook_text = .; *(.text*) hook_text_end = .; } :code
  .rodata : { *(.rodata* .srodata*) } :code
  .fixed : { *(.fixed) } :code
  .eh_frame : { *(.eh_frame) } :code
  .rela.dyn : { *(.rela*) } :code
  ASSERT(SIZEOF(.rela.dyn) == 0, "the runtime must not hold addresses: nothing relocates it")
  /DISCARD/ : { *(.dynamic .dynsym .dynstr .hash .gnu.hash .note* .comment) }
}
