cmake_minimum_required(VERSION 3.25)
project(sum C)
enable_testing()

add_library(sum SHARED sum.c)
add_executable(sum_test sum_test.c)
target_link_libraries(sum_test sum)

# CMake puts the emulator before a command that names a target.
add_test(NAME sum COMMAND sum_test ${PROJECT_SOURCE_DIR}/data/numbers.txt total.txt)
