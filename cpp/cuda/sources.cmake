# Files named handler*.cc speak to XLA or Python. The others need neither, so C++ tests can link them.
set(here "${CMAKE_CURRENT_LIST_DIR}")
file(GLOB kernel_sources CONFIGURE_DEPENDS "${here}/*/*.cu")
file(GLOB host_sources CONFIGURE_DEPENDS "${here}/dispatch.cc" "${here}/*/*.cc")
file(GLOB_RECURSE handler_sources CONFIGURE_DEPENDS "${here}/handler*.cc")
list(REMOVE_ITEM host_sources ${handler_sources})
