# How the guest runtime is compiled.
set(guest_flags -mgeneral-regs-only -mno-red-zone -fcf-protection=branch)
set(guest_page_size 4096)
