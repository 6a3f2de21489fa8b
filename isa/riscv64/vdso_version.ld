/* The symbol version under which C libraries look for the functions of the vDSO. */
LINUX_4.15 { global: __vdso_*; local: *; };
