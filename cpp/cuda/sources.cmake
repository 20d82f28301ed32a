set(kernel_sources team_sum.cu copy.cu staged_copy.cu staged_sum.cu
  sum_plain.cu sum_weighted.cu transpose.cu)
set(host_sources families.cc sum_box.cc sweep.cc tiling.cc widen.cc)
list(TRANSFORM kernel_sources PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
list(TRANSFORM host_sources PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
