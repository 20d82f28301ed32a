// The instruction sets that vector code is compiled for, and the choice among them.
//
// Each of `vector_sources` in CMakeLists.txt is compiled once for each set, and puts its code in
// `namespace JAXPAD_ISA`. Other code declares an entry point and calls the chosen set's version:
//
//   JAXPAD_DECLARE_PER_ISA(void scale(float* row, int64_t size))
//   JAXPAD_CHOSEN_ISA(scale)(row, size);
#pragma once

#include <array>
#include <string>
#include <vector>

// Calls APPLY(set, ...) for each set, from the oldest.
#ifdef __x86_64__
#define JAXPAD_FOR_EACH_ISA(APPLY, ...) \
  APPLY(baseline, __VA_ARGS__) APPLY(avx2, __VA_ARGS__) APPLY(avx512, __VA_ARGS__)
#else
#define JAXPAD_FOR_EACH_ISA(APPLY, ...) APPLY(baseline, __VA_ARGS__)
#endif

#define JAXPAD_DECLARE_IN(set, ...) \
  namespace set {                   \
  __VA_ARGS__;                      \
  }
#define JAXPAD_ADDRESS_IN(set, ...) &set::__VA_ARGS__,

#define JAXPAD_DECLARE_PER_ISA(...) JAXPAD_FOR_EACH_ISA(JAXPAD_DECLARE_IN, __VA_ARGS__)
#define JAXPAD_CHOSEN_ISA(...)                        \
  (*std::array{JAXPAD_FOR_EACH_ISA(JAXPAD_ADDRESS_IN, \
                                   __VA_ARGS__)}[::jaxpad::cpu::chosen_instruction_set()])

namespace jaxpad::cpu {

// The names of all sets, from the oldest, and of those that this processor runs.
std::vector<std::string> built_instruction_sets();
std::vector<std::string> supported_instruction_sets();

// A place in those lists: the newest supported set, unless another has been asked for.
int chosen_instruction_set();
void use_instruction_set(const std::string& name);

}  // namespace jaxpad::cpu
