// The inner loops of runtime/scatter.h. A total is a double, or a uint64 where integers stay so.
#pragma once

#include <cstdint>

#include "core/plan.h"
#include "cpu/simd/instruction_set.h"

namespace jaxpad::cpu {

// totals[i * total_step + c] +=
//     terms[first_term + i * term_step + c] * weights[first_weight + i * weight_step]
// for i < count and c < channels. `weights` may be null.
struct Run {
  void* totals;
  const void *terms, *weights;
  int64_t first_term, first_weight, count, channels, total_step, term_step, weight_step;
};

// target[i * target_step + c] = totals[i * channels + c] / divisors[i]. `divisors` may be null.
struct Tile {
  const void *totals, *divisors;
  void* target;
  int64_t count, channels, target_step;
};

JAXPAD_DECLARE_PER_ISA(void add_run(Element type, const Run& run))
JAXPAD_DECLARE_PER_ISA(void add_totals(bool is_float, void* to, const void* from, int64_t count))
JAXPAD_DECLARE_PER_ISA(void round_totals(const Plan& plan, const Tile& tile))

}  // namespace jaxpad::cpu
