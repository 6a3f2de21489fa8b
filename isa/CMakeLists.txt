add_library(elf STATIC elf.cc)
target_link_libraries(elf PUBLIC project_options)

nanobind_add_module(_elf NB_SUPPRESS_WARNINGS bindings.cc)
target_link_libraries(_elf PRIVATE elf)
install(TARGETS _elf LIBRARY DESTINATION rewritelab/isa)
