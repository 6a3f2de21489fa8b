# How the guest runtime is compiled.
set(guest_flags -mgeneral-regs-only -mno-outline-atomics -mbranch-protection=bti -ffixed-x18)
set(guest_page_size 65536)
set(guest_decoder_flags -DR_AARCH64_IRELATIVE=1032) # musl's <elf.h> lacks it
