# The test driver runs index maps only.
if(JAXPAD_NATIVE_TESTS)
  list(FILTER kernel_sources EXCLUDE REGEX "/cpp/cuda/(products|resize)/")
  list(FILTER host_sources EXCLUDE REGEX "/cpp/cuda/(products|resize)/")
endif()

# The kernels' own sources, built by the host's compiler.
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
add_library(jaxpad_replay STATIC grid.cc ${host_sources} ${kernel_sources})
target_link_libraries(jaxpad_replay PUBLIC jaxpad_core)
target_include_directories(jaxpad_replay PUBLIC ..)
target_compile_definitions(jaxpad_replay PUBLIC JAXPAD_REPLAY)
# Shared memory is written and read in different widths. -O1 builds several times faster than -O3.
target_compile_options(jaxpad_replay PRIVATE -fno-strict-aliasing $<$<CONFIG:Release>:-O1>)

jaxpad_add_module(_cuda_replay module.cc ${handler_sources})
target_link_libraries(_cuda_replay PRIVATE jaxpad_replay)
