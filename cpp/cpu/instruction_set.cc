#include "cpu/instruction_set.h"

#include <atomic>
#include <stdexcept>

namespace jaxpad::cpu {

// clang-format off
namespace baseline { extern const InstructionSet kInstructionSet; }
namespace avx2 { extern const InstructionSet kInstructionSet; }
namespace avx512 { extern const InstructionSet kInstructionSet; }
// clang-format on

namespace {

std::vector<const InstructionSet*> supported() {
  std::vector sets{&baseline::kInstructionSet};
#ifdef JAXPAD_X86_SETS
  __builtin_cpu_init();
  // Every processor with AVX2 has F16C, and every one with VBMI has AVX-512 F, BW, DQ and VL.
  if (__builtin_cpu_supports("avx2")) sets.push_back(&avx2::kInstructionSet);
  if (__builtin_cpu_supports("avx512vbmi")) sets.push_back(&avx512::kInstructionSet);
#endif
  return sets;
}

std::atomic<const InstructionSet*> chosen = supported().back();

}  // namespace

const char* built_instruction_sets() {
#ifdef JAXPAD_X86_SETS
  return "baseline avx2 avx512";
#else
  return "baseline";
#endif
}

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet* set : supported()) names.push_back(set->name);
  return names;
}

const InstructionSet& instruction_set() { return *chosen; }

void use_instruction_set(const std::string& name) {
  for (const InstructionSet* set : supported()) {
    if (set->name == name) return chosen.store(set);
  }
  throw std::invalid_argument("this processor does not run " + name);
}

}  // namespace jaxpad::cpu
