#include "cuda/dispatch.h"

#include <algorithm>
#include <stdexcept>

#include "cuda/common/memory.h"
#include "cuda/common/readers.h"

namespace jaxpad::cuda {
namespace {

// Depends on the spatial rules alone, because the two families add in different orders.
bool needs_cooperation(const Plan& plan) {
  const int sums = plan.operation == Operation::kWeightedMean ? 2 : 1;  // their errors add up
  return std::ranges::count(plan.axes, false, &Axis::passes_through) > kNestedAxes ||
         !std::ranges::all_of(plan.axes, has_two_runs, &Axis::rule) ||
         most_terms(plan) >
             (plan.target_type == Element::kF32 ? kMaxSerialFloat32Terms / sums : kMaxSerialTerms);
}

void check_alignment(const Plan& plan, const Buffers& buffers) {
  if (!is_aligned(buffers.source, byte_width(plan.source_type)) ||
      !is_aligned(buffers.extra, plan.extra_width()) ||
      !is_aligned(buffers.target, byte_width(plan.target_type))) {
    throw std::invalid_argument("jaxpad: a buffer is not aligned to its dtype");
  }
}

}  // namespace

void run(const Call& call) {
  const Plan& plan = call.plan;
  if (plan.target_elements() == 0) return;
  check_alignment(plan, call.buffers);
  if (is_move(plan.operation)) {
    if (!try_launch_transpose(call) && !try_launch_staged_copy(call)) launch_copy(call);
  } else if (plan.gathers()) {
    if (!try_launch_staged_copy(call)) launch_weighted_copy(call);
  } else if (needs_cooperation(plan)) {
    launch_cooperative_sum(call);
  } else if (!try_launch_staged_sum(call)) {
    is_weighted(plan.operation) ? launch_weighted_sum(call) : launch_plain_sum(call);
  }
}

}  // namespace jaxpad::cuda
