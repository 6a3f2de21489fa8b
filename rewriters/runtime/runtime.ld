/* The guest runtime as two segments that work at any base. SPDX-License-Identifier: MIT */
ENTRY(call_with_saved_registers)
PHDRS {
  data PT_LOAD FLAGS(6);
  code PT_LOAD FLAGS(5);
}
SECTIONS {
  .data : { *(.data* .sdata* .bss* .sbss*) } :data
  . = ALIGN(CONSTANT(MAXPAGESIZE));
  .rodata : { *(.rodata* .srodata*) } :code
  .eh_frame : { *(.eh_frame) } :code
  /* On pages of its own, so that it can be made execute-only. */
  .text ALIGN(CONSTANT(MAXPAGESIZE)) : {
    runtime_text = .;
    /* The traditional shadow stack's stubs, on a page of their own, and then its slow path. */
    *(.text.stubs)
    ASSERT(. - runtime_text <= 4096, "the stubs must fit into the smallest page");
    . = ALIGN(4096);
    *(.text.restartable.first) *(.text.restartable)
    restartable_end = .;
    *(.text*)
  } :code
  .rela.dyn : { *(.rela*) } :code
  ASSERT(SIZEOF(.rela.dyn) == 0, "the runtime must not hold addresses: nothing relocates it")
  /DISCARD/ : { *(.dynamic .dynsym .dynstr .hash .gnu.hash .note* .comment) }
}
