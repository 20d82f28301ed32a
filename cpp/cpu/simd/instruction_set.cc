#include "cpu/simd/instruction_set.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace jaxpad::cpu {
namespace {

// Each set includes those before it. CMakeLists.txt has the flags that these must match.
int newest_supported() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor with AVX2 has F16C, and every one with VBMI has AVX-512 F, BW, DQ and VL.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  return __builtin_cpu_supports("avx512vbmi") ? 2 : 1;
#else
  return 0;
#endif
}

std::atomic<int> chosen = newest_supported();

}  // namespace

#define JAXPAD_NAME_OF(set, ...) #set,
std::vector<std::string> built_instruction_sets() {
  return {JAXPAD_FOR_EACH_ISA(JAXPAD_NAME_OF, )};
}

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names = built_instruction_sets();
  names.resize(newest_supported() + 1);
  return names;
}

int chosen_instruction_set() { return chosen; }

void use_instruction_set(const std::string& name) {
  const std::vector<std::string> names = supported_instruction_sets();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("this processor does not run " + name);
  chosen = static_cast<int>(found - names.begin());
}

}  // namespace jaxpad::cpu
