# How the guest runtime is compiled.
set(guest_flags -mgeneral-regs-only -mno-red-zone -fcf-protection=branch)
set(guest_page_size 4096)
set(guest_decoder_flags -m80387) # the C++ headers declare functions of long double
