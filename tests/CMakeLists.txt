file(GLOB sources CONFIGURE_DEPENDS */*_test.cc)
add_executable(unit ${sources})
target_compile_options(unit PRIVATE -O0)
target_link_libraries(unit PRIVATE
  elf
  capstone
  Catch2::Catch2WithMain)
