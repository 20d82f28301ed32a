include(sources.cmake)

if(JAXPAD_CUDA_REPLAY)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tests/replay" replay)
endif()
if(NOT JAXPAD_CUDA)
  return()
endif()

include(toolkit.cmake)

jaxpad_add_module(_cuda module.cc driver.cc ${handler_sources} ${host_sources} ${kernel_sources})
set_target_properties(_cuda PROPERTIES
  CUDA_ARCHITECTURES "${cuda_architectures}"
  CUDA_STANDARD 20
  CUDA_VISIBILITY_PRESET hidden
  # So that the module imports where there is no driver.
  CUDA_RUNTIME_LIBRARY Static)
target_compile_definitions(_cuda PRIVATE JAXPAD_CUDA_ARCHITECTURES="${architecture_names}")
target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# Without fused multiply-adds, a weighted sum rounds as it does in the replay.
target_compile_options(_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xfatbin=-compress-all;-Xptxas=--warn-on-local-memory-usage,--warn-on-spills>")
# Keeps this copy of the CUDA runtime apart from any other in the process.
target_link_options(_cuda PRIVATE "LINKER:--exclude-libs,ALL")
target_link_libraries(_cuda PRIVATE ${CMAKE_DL_LIBS})
