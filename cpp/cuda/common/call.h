// One call of an index map, and the kernel families that take it. Each makes one launch, or throws.
// A try_ function returns false, having launched nothing, for a call that it does not take.
#pragma once

#include "core/plan.h"
#include "cuda/common/context.h"

namespace jaxpad::cuda {

struct Call {
  Plan plan;
  Buffers buffers;
  Stream stream;

  LaunchContext context() const {
    const size_t source = plan.source_elements() * byte_width(plan.source_type);
    const size_t target = plan.target_elements() * byte_width(plan.target_type);
    const size_t extra =
        (is_weighted(plan.operation) ? plan.weight_elements : 1) * plan.extra_width();
    return {stream, {{{buffers.source, source}, {buffers.extra, extra}}}, {buffers.target, target}};
  }
};

// Any gather or placement.
void launch_copy(const Call& call);

// Any weighted gather.
void launch_weighted_copy(const Call& call);

// Takes any of those whose direct loads would scatter.
bool try_launch_staged_copy(const Call& call);

// Takes a gather or placement that only reorders short runs.
bool try_launch_transpose(const Call& call);

// A sum of few terms over few axes, each of which has_two_runs(). One thread adds all the terms.
void launch_plain_sum(const Call& call);
void launch_weighted_sum(const Call& call);

// Takes such a sum if its direct loads would scatter, and gives the same bits.
bool try_launch_staged_sum(const Call& call);

// Any sum. A group of threads shares an element's terms.
void launch_cooperative_sum(const Call& call);

}  // namespace jaxpad::cuda
