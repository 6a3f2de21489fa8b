# The guest runtime, aslr's launcher and the hook: an image of each for each ISA, in the engine.
set(zig ${wheels}/ziglang/zig)
file(GLOB runtime_sources CONFIGURE_DEPENDS */*.c)
file(GLOB launcher_sources CONFIGURE_DEPENDS aslr/launcher/*.c runtime/launching/*.c)
file(GLOB hook_sources CONFIGURE_DEPENDS syscall_hook/runtime/*.c runtime/launching/*.c
  runtime/memory.c)

# The decoders are C++, and use headers of the standard library but none of its code.
set(guest_cxx_flags -std=c++20 -fno-exceptions -fno-rtti -fbuiltin -fjump-tables -Wno-missing-field-initializers
  -D_LIBCPP_ABI_VERSION=1 -D_LIBCPP_ABI_NAMESPACE=__1 -D_LIBCPP_HAS_THREADS=0
  -D_LIBCPP_HAS_MUSL_LIBC=1 -D_LIBCPP_PSTL_BACKEND_SERIAL
  -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE -I${wheels}/ziglang/lib/libcxx/include)

# Writes the source of embedded_WHAT(), from some files in each ISA's folder and the C files.
function(embed what script own_sources)
  set(embedded "#include <string_view>\n#include \"isa/bytes.h\"\n")
  foreach(isa ${ISAS})
    set(folder ${PROJECT_SOURCE_DIR}/isa/${isa})
    include(${folder}/guest.cmake)
    set(image ${CMAKE_CURRENT_BINARY_DIR}/${what}-${isa})
    set(symbol ${what}_${isa})
    set(objects)
    list(TRANSFORM own_sources PREPEND ${folder}/ OUTPUT_VARIABLE of_isa)
    foreach(source ${ARGN} ${of_isa})
      set(language_flags)
      if(source MATCHES "\\.cc$")
        set(language_flags ${guest_cxx_flags} ${guest_decoder_flags}
          -idirafter ${wheels}/ziglang/lib/libc/include/${isa}-linux-musl
          -idirafter ${wheels}/ziglang/lib/libc/include/generic-musl)
      endif()
      # The hook is to be small. These parts are hot, or lie on a stack that gets unwound.
      if(source MATCHES "syscall_hook/" AND NOT source MATCHES "/(calls|exploring|signal_delivery)\\.c$")
        set(language_flags -Oz -fno-asynchronous-unwind-tables -fno-unwind-tables)
      endif()
      file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
      string(MAKE_C_IDENTIFIER ${name} name)
      list(APPEND objects ${image}-${name}.o)
      add_custom_command(OUTPUT ${image}-${name}.o
        COMMAND ${zig} clang --target=${isa}-linux-none ${guest_flags} -O2 -Wall -Wextra -Werror
          -ffreestanding -nostdinc -isystem ${wheels}/ziglang/lib/include -fPIE -fno-stack-protector
          -fno-jump-tables -fasynchronous-unwind-tables -Wno-unused-command-line-argument
          -I${PROJECT_SOURCE_DIR} -I${folder} ${language_flags} -MD -MF ${image}-${name}.d
          -c ${source} -o ${image}-${name}.o
        DEPENDS ${source} DEPFILE ${image}-${name}.d)
    endforeach()
    add_custom_command(OUTPUT ${image}
      COMMAND ${zig} ld.lld -pie --no-dynamic-linker -z max-page-size=${guest_page_size}
        -T ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${objects} -o ${image}
      DEPENDS ${objects} ${script})
    list(APPEND images ${image})
    string(APPEND embedded "asm(R\"(.section .rodata\n${symbol}_begin: .incbin \"${image}\"\n"
      "${symbol}_end:\n.text)\");\n"
      "extern \"C\" [[gnu::visibility(\"hidden\")]] "
      "const uint8_t ${symbol}_begin[], ${symbol}_end[];\n")
    string(APPEND choices "  if (isa == \"${isa}\") return {${symbol}_begin, ${symbol}_end};\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded_${what}.cc @ONLY CONTENT "${embedded}
namespace rewritelab::rewriters {
ByteView embedded_${what}(std::string_view isa) {
${choices}  return {};
}
}\n")
  set(embedded_source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${what}.cc)
  set_source_files_properties(${embedded_source} PROPERTIES OBJECT_DEPENDS "${images}")
  set(embedded_sources ${embedded_sources} ${embedded_source} PARENT_SCOPE)
endfunction()
embed(runtime runtime/runtime.ld "guest.S;compact_stack.S" ${runtime_sources})
embed(launcher aslr/launcher/launcher.ld launcher.S ${launcher_sources})
embed(hook syscall_hook/runtime/hook.ld "hook.S;detour.c;guest_decoder.cc" ${hook_sources})

file(GLOB sources CONFIGURE_DEPENDS *.cc */*.cc bastion/monitor/*.cc)
list(FILTER sources EXCLUDE REGEX "/bindings\\.cc$")
add_library(rewriter STATIC ${sources} ${embedded_sources})
target_link_libraries(rewriter PUBLIC instructions elf)

nanobind_add_module(_engine NB_SUPPRESS_WARNINGS bindings.cc)
target_link_libraries(_engine PRIVATE rewriter)
install(TARGETS _engine LIBRARY DESTINATION rewritelab/rewriters)
