jaxpad_add_module(_cpu module.cc boxes.cc compile.cc drift.cc geometry.cc instruction_set.cc layout.cc
  pages.cc prefetch.cc program.cc program_cache.cc recipe.cc stretches.cc walk.cc windows.cc)

# lines.cc holds the only vector code, and is compiled once for each instruction set.
function(jaxpad_add_lines name)
  add_library(jaxpad_lines_${name} OBJECT lines.cc)
  target_link_libraries(jaxpad_lines_${name} PRIVATE jaxpad_options)
  target_compile_definitions(jaxpad_lines_${name} PRIVATE JAXPAD_ISA=${name})
  target_compile_options(jaxpad_lines_${name} PRIVATE ${ARGN})
  target_link_libraries(_cpu PRIVATE jaxpad_lines_${name})
endfunction()

jaxpad_add_lines(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(_cpu PRIVATE JAXPAD_X86_SETS)
  jaxpad_add_lines(avx2 -mavx2 -mf16c)
  jaxpad_add_lines(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi)
endif()
