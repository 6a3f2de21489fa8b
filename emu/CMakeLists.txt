set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(zig ${CMAKE_COMMAND} -E env
  ZIG_GLOBAL_CACHE_DIR=${generated}/zig ZIG_LOCAL_CACHE_DIR=${generated}/zig ${wheels}/ziglang/zig)
set(isa_folder ${PROJECT_SOURCE_DIR}/isa)

file(GLOB sources CONFIGURE_DEPENDS */*.cc)
foreach(isa ${ISAS})
  string(APPEND isa_list "ISA(${isa})\n")
  set(from ${isa_folder}/${isa})
  set(vdso ${generated}/${isa}/vdso)
  file(MAKE_DIRECTORY ${generated}/${isa})
  add_custom_command(OUTPUT ${vdso}.inc
    COMMAND ${zig} cc -target ${isa}-linux-none -c ${from}/vdso.S -o ${vdso}.o
    COMMAND ${zig} ld.lld -shared -s -soname linux-vdso.so.1 --hash-style=both --eh-frame-hdr
      -z max-page-size=4096 -z norelro -T ${isa_folder}/vdso.ld
      --version-script ${from}/vdso_version.ld ${vdso}.o -o ${vdso}.so
    COMMAND ${CMAKE_COMMAND} -DINPUT=${vdso}.so -DOUTPUT=${vdso}.inc
      -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
    DEPENDS ${from}/vdso.S ${from}/vdso_version.ld ${isa_folder}/vdso.ld embed.cmake
    VERBATIM)
  list(APPEND sources ${from}/machine.cc ${from}/overrides.cc ${from}/signal_frame.cc ${vdso}.inc)
endforeach()
file(CONFIGURE OUTPUT ${generated}/isas.inc CONTENT "${isa_list}")

add_library(emulator STATIC ${sources} ${isa_folder}/machine.cc)
target_include_directories(emulator SYSTEM PRIVATE ${generated})
target_link_libraries(emulator PUBLIC elf unicorn ${CMAKE_DL_LIBS})
target_compile_options(emulator PRIVATE -fno-semantic-interposition)

add_executable(rewritelab-linux main.cc)
target_link_libraries(rewritelab-linux PRIVATE emulator)
set_target_properties(rewritelab-linux PROPERTIES INSTALL_RPATH $ORIGIN/../../unicorn/lib)
install(TARGETS rewritelab-linux RUNTIME DESTINATION rewritelab/emu)
