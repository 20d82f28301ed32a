option(JAXPAD_LIBFUZZER "Let libFuzzer steer the driver" OFF)

find_package(Threads REQUIRED)
add_executable(driver cache.cc check.cc)
set_target_properties(driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_link_libraries(driver PRIVATE jaxpad_cpu Threads::Threads $<TARGET_NAME_IF_EXISTS:jaxpad_replay>)
# The reference reads its buffers as several types.
target_compile_options(driver PRIVATE -fno-strict-aliasing)
if(JAXPAD_LIBFUZZER)
  target_sources(driver PRIVATE libfuzzer.cc)
  target_link_options(driver PRIVATE -fsanitize=fuzzer)
else()
  target_sources(driver PRIVATE main.cc)
endif()
