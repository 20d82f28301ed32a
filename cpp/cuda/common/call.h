// One call of an index map, as the kernel families take it.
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

}  // namespace jaxpad::cuda
