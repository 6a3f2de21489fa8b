/* The symbol version under which C libraries look for the functions of the vDSO. */
LINUX_2.6.39 { global: __kernel_*; local: *; };
