#include "cuda/reduce/sum.h"

namespace jaxpad::cuda {

void launch_weighted_sum(const Call& call) {
  visit_weighted_sum(call.plan.source_type,
                     [&](auto accumulator) { launch_sum<true>(accumulator, call); });
}

}  // namespace jaxpad::cuda
