set(sources
  codegen/assembler.cc
  codegen/kernel.cc
  codegen/loads.cc
  codegen/lookahead.cc
  codegen/tiling.cc
  products/offsets.cc
  products/staging.cc
  products/tiles.cc
  products/tiling.cc
  resize/execute.cc
  resize/schedule.cc
  runtime/kernel_cache.cc
  runtime/pages.cc
  runtime/scatter.cc
  runtime/walk.cc
  schedule/geometry.cc
  schedule/schedule.cc
  simd/instruction_set.cc
)

# Compiled once for each instruction set. See simd/instruction_set.h.
set(vector_sources
  products/blocks.cc
  products/contract.cc
  resize/kernels.cc
  simd/interpreter.cc
  simd/runs.cc
)

# The test driver runs index maps only. A cross build still compiles the rest, as nothing else does.
if(JAXPAD_NATIVE_TESTS AND NOT CMAKE_CROSSCOMPILING)
  list(FILTER sources EXCLUDE REGEX "^(products|resize)/")
  list(FILTER vector_sources EXCLUDE REGEX "^(products|resize)/")
endif()

add_library(jaxpad_cpu_common OBJECT ${sources})
target_link_libraries(jaxpad_cpu_common PRIVATE jaxpad_options)
add_library(jaxpad_cpu INTERFACE)
target_link_libraries(jaxpad_cpu INTERFACE jaxpad_core)
target_sources(jaxpad_cpu INTERFACE $<TARGET_OBJECTS:jaxpad_cpu_common>)

# The linker keeps the first copy of an inline function, so the oldest set must come first.
function(jaxpad_add_instruction_set name)
  set(target jaxpad_cpu_${name})
  add_library(${target} OBJECT ${vector_sources})
  target_link_libraries(${target} PRIVATE jaxpad_options)
  target_compile_definitions(${target} PRIVATE JAXPAD_ISA=${name})
  target_compile_options(${target} PRIVATE -fopenmp-simd ${ARGN})
  target_sources(jaxpad_cpu INTERFACE $<TARGET_OBJECTS:${target}>)
  if(LINUX AND NOT SKBUILD AND NOT name STREQUAL baseline)
    add_custom_command(OUTPUT ${name}.checked
      COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DSET=${name} "-DOBJECTS=$<TARGET_OBJECTS:${target}>"
              "-DBASELINE=$<TARGET_OBJECTS:jaxpad_cpu_baseline>"
              -P ${CMAKE_CURRENT_SOURCE_DIR}/simd/check_symbols.cmake
      DEPENDS $<TARGET_OBJECTS:${target}> $<TARGET_OBJECTS:jaxpad_cpu_baseline> VERBATIM)
    add_custom_target(${target}_check DEPENDS ${name}.checked)
    add_dependencies(${target}_check ${target} jaxpad_cpu_baseline)  # Make needs to be told
    add_dependencies(jaxpad_cpu ${target}_check)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # jaxlib itself needs AVX, so every processor that gets here has SSE4.
  jaxpad_add_instruction_set(baseline -msse4.2)
  jaxpad_add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  jaxpad_add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mfma -mf16c)
else()
  jaxpad_add_instruction_set(baseline)
endif()

jaxpad_add_module(_cpu module.cc)
target_link_libraries(_cpu PRIVATE jaxpad_cpu)
