# How the guest runtime is compiled.
set(guest_flags -mgeneral-regs-only -mno-outline-atomics -mbranch-protection=bti -ffixed-x18)
set(guest_page_size 65536)
