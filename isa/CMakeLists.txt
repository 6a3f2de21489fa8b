add_library(elf STATIC elf.cc elf_writer.cc)
target_link_libraries(elf PUBLIC project_options)

nanobind_add_module(_elf NB_SUPPRESS_WARNINGS bindings.cc)
target_link_libraries(_elf PRIVATE elf)
install(TARGETS _elf LIBRARY DESTINATION rewritelab/isa)

add_library(instructions STATIC architecture.cc assembler.cc frame_slot.cc spills.cc)
foreach(isa ${ISAS})
  target_sources(instructions PRIVATE ${isa}/decode.cc ${isa}/encode.cc ${isa}/hooks.cc
    ${isa}/spills.cc ${isa}/temporaries.cc ${isa}/data_flow.cc
    ${isa}/compact_stack.cc ${isa}/frame_slot.cc)
endforeach()
target_link_libraries(instructions PUBLIC project_options)
