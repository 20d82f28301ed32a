// Apart from the weighted sums, so that the two compile side by side.
#include "cuda/reduce/sum.h"

namespace jaxpad::cuda {

void launch_plain_sum(const Call& call) {
  visit_plain_sum(call.plan.source_type,
                  [&](auto accumulator) { launch_sum<false>(accumulator, call); });
}

}  // namespace jaxpad::cuda
