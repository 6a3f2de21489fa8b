# How the guest runtime is compiled.
set(guest_flags -mgeneral-regs-only -fcf-protection=branch)
set(guest_page_size 4096)
