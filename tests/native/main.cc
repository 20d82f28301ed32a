// Usage: driver FIRST_SEED CASES [CALLERS [KERNELS]]
//
// Checks a good and a corrupted request for each seed, from several calling threads at once.
// KERNELS is a file that names the CUDA kernels. With it, a path that is never taken is a failure.
#include <cxxabi.h>

#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <vector>

#include "check.h"
#include "choices.h"

#ifdef JAXPAD_REPLAY
#include "replay/grid.h"
#endif

namespace jaxpad::test {
namespace {

Counts check_seeds(int64_t begin, int64_t end, int64_t step) {
  Counts counts;
  for (int64_t seed = begin; seed < end; seed += step) {
    generator.seed(seed);
    try {
      for (bool corrupted : {false, true}) check_random_case(corrupted, counts);
    } catch (const std::exception& error) {
      std::cerr << "seed " << seed << ": " << error.what() << std::endl;
      std::_Exit(1);
    }
  }
  return counts;
}

// Returns false if the file names none.
bool count_kernels(const char* path, Counts& counts) {
  std::ifstream names(path);
  int listed = 0;
  for (std::string name; std::getline(names, name); ++listed) counts["cuda kernel " + name] = 0;
#ifdef JAXPAD_REPLAY
  for (const auto& [key, launches] : cuda::replay::launch_counts()) {
    char* const name = abi::__cxa_demangle(key.second.c_str(), nullptr, nullptr, nullptr);
    counts.at(std::string("cuda kernel ") + name) = launches;
    free(name);
  }
#endif
  return listed > 0;
}

}  // namespace
}  // namespace jaxpad::test

int main(int argc, char** argv) {
  using namespace jaxpad::test;
  if (argc < 3) return std::cerr << "usage: driver FIRST_SEED CASES [CALLERS [KERNELS]]\n", 2;
  const int64_t first = atoll(argv[1]), end = first + atoll(argv[2]);
  const int callers = argc > 3 ? atoi(argv[3]) : 1;
  check_cache();
  std::vector<std::future<Counts>> runs;
  for (int caller = 0; caller < callers; ++caller) {
    runs.push_back(std::async(std::launch::async, check_seeds, first + caller, end, callers));
  }
  Counts counts;
  for (auto& run : runs) {
    for (const auto& [path, times] : run.get()) counts[path] += times;
  }
  const bool needs_all = argc > 4;
  if (needs_all && !count_kernels(argv[4], counts)) return std::cerr << "no kernel is named\n", 2;
  int missed = 0;
  for (const auto& [path, times] : counts) {
    std::cout << times << "\t" << path << "\n";
    if (needs_all && times == 0) ++missed, std::cerr << "never reached: " << path << "\n";
  }
  return missed > 0;
}
