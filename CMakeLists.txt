cmake_minimum_required(VERSION 3.25)
project(rewritelab CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(ISAS x86_64 aarch64 riscv64)

# An isolated build unpacks its wheels at a new path each time. Reaching them
# through a fixed path keeps command lines stable, and so builds incremental.
set(wheels ${PROJECT_BINARY_DIR}/wheels)
foreach(name nanobind unicorn capstone ziglang)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0], end='')"
    OUTPUT_VARIABLE dir COMMAND_ERROR_IS_FATAL ANY)
  if(name STREQUAL ziglang) # too large to copy, and only needed during the build
    file(CREATE_LINK ${dir} ${wheels}/ziglang SYMBOLIC)
  else()
    file(COPY ${dir} DESTINATION ${wheels} PATTERN "*.a" EXCLUDE)
  endif()
endforeach()

function(wheel_library name file)
  add_library(${name} SHARED IMPORTED)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION ${wheels}/${name}/lib/${file}
    INTERFACE_INCLUDE_DIRECTORIES ${wheels}/${name}/include)
endfunction()
wheel_library(unicorn libunicorn.so.2)
wheel_library(capstone libcapstone.so)
file(CREATE_LINK libcapstone.so ${wheels}/capstone/lib/libcapstone.so.5 SYMBOLIC)
find_package(nanobind CONFIG REQUIRED PATHS ${wheels}/nanobind/cmake NO_DEFAULT_PATH)

# What all of our own C++ shares. An interface target leaves no build files behind.
add_library(project_options INTERFACE)
target_include_directories(project_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(project_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers)

# Define no compiled targets here: a fresh configure deletes the top CMakeFiles/ folder.
add_subdirectory(isa)
add_subdirectory(emu)
add_subdirectory(rewriters)

# Only ci/test builds the C++ tests, by name.
find_package(Catch2 QUIET)
if(Catch2_FOUND)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
