# How the guest runtime is compiled.
set(guest_flags -march=rv64imac -mabi=lp64 -mno-relax)
set(guest_page_size 4096)
set(guest_decoder_flags)
