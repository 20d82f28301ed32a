cmake_minimum_required(VERSION 3.26...4.5)
project(jaxpad LANGUAGES CXX)

string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME}" Linux on_linux)
option(JAXPAD_CUDA "Build the CUDA kernels" ${on_linux})
option(JAXPAD_CUDA_REPLAY "For tests: build a CPU handler that replays the CUDA launches" OFF)
option(JAXPAD_NATIVE_TESTS "Build the C++ test driver in place of the modules" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_library(jaxpad_options INTERFACE)
target_include_directories(jaxpad_options INTERFACE cpp)
# Without contraction, every instruction set rounds a weighted sum alike.
target_compile_options(jaxpad_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=off>")

add_library(jaxpad_core STATIC cpp/core/plan.cc cpp/core/shifts.cc
  cpp/core/products/plan.cc cpp/core/resize/plan.cc)
target_link_libraries(jaxpad_core PUBLIC jaxpad_options)

if(JAXPAD_NATIVE_TESTS)
  # The tests need neither Python nor XLA, so the modules are declared and never built.
  function(jaxpad_add_module name)
    add_library(${name} MODULE EXCLUDE_FROM_ALL ${ARGN})
  endfunction()
else()
  # 3.12 is for `make gpu-check`, which builds against whatever a GPU machine has.
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)

  # jaxlib.version has no imports of its own, so the build needs neither jax nor a working backend.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import jaxlib.version as v, os; print(v.__version__, os.path.dirname(v.__file__), sep=';', end='')"
    OUTPUT_VARIABLE jaxlib COMMAND_ERROR_IS_FATAL ANY)
  list(GET jaxlib 0 jaxlib_version)
  list(GET jaxlib 1 jaxlib_dir)
  target_include_directories(jaxpad_options SYSTEM INTERFACE "${jaxlib_dir}/include")
  target_compile_definitions(jaxpad_options INTERFACE JAXPAD_JAXLIB_VERSION="${jaxlib_version}")

  function(jaxpad_add_module name)
    nanobind_add_module(${name} STABLE_ABI FREE_THREADED NOMINSIZE NB_SUPPRESS_WARNINGS ${ARGN})
    target_link_libraries(${name} PRIVATE jaxpad_core)
    install(TARGETS ${name} LIBRARY DESTINATION jaxpad)
  endfunction()
endif()

add_subdirectory(cpp/cpu)
if(JAXPAD_CUDA OR JAXPAD_CUDA_REPLAY)
  add_subdirectory(cpp/cuda)
endif()
if(JAXPAD_NATIVE_TESTS)
  add_subdirectory(tests/native)
endif()
