// Runs one random request on the CPU kernels and the CUDA replay, with no XLA in between.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace jaxpad::test {

// How often each path was taken. One that never was has the count 0.
using Counts = std::map<std::string, int64_t>;

// Throws at a wrong result. A corrupted request must be refused, or else give the right one.
void check_random_case(bool corrupted, Counts& counts);

// Throws if the CPU's cache of kernels forgets too much or too little.
void check_cache();

}  // namespace jaxpad::test
