// Gathers and placements, in which each unit of the target has one source.
#pragma once

#include "cuda/common/call.h"

namespace jaxpad::cuda {

// Any gather or placement.
void launch_copy(const Call& call);

// Any weighted gather.
void launch_weighted_copy(const Call& call);

// Takes any of those whose direct loads would scatter.
bool try_launch_staged_copy(const Call& call);

}  // namespace jaxpad::cuda
