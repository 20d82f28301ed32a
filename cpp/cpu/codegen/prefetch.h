// Decides what the kernels prefetch, and when.
#pragma once

#include <cstdint>

#include "cpu/codegen/compile.h"

namespace jaxpad::cpu {

// Where the target will soon read and write as it does now: further on along one dimension.
struct Lookahead {
  int dim = 0;
  // If above 1, that dimension is walked in such steps, one remainder after another. A sum then
  // stays with the same taps, and reads on where it left off.
  int64_t step = 1;
  int64_t source_bytes = 0, target_bytes = 0;
};

// Marks the steps that prefetch.
Lookahead plan_prefetches(const Geometry& geometry, int block_lines, Code& code);

}  // namespace jaxpad::cpu
