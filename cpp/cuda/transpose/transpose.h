// Moves with no border, through a tile in shared memory.
#pragma once

#include "cuda/common/call.h"

namespace jaxpad::cuda {

// Takes a gather or placement that only reorders short runs.
bool try_launch_transpose(const Call& call);

}  // namespace jaxpad::cuda
