file(GLOB sources CONFIGURE_DEPENDS */*_test.cc)
add_executable(unit ${sources})
target_compile_options(unit PRIVATE -O0)
target_link_libraries(unit PRIVATE
  elf
  emulator
  instructions
  capstone
  Catch2::Catch2WithMain)

# The tests are written for Catch2 2, as in Debian 12. Later releases carry 3, which renamed things.
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_include_directories(unit PRIVATE support/catch2_v3)
endif()
