// Picks the kernel family for a call, by its memory pattern.
#pragma once

#include "cuda/common/call.h"

namespace jaxpad::cuda {

// Makes one launch, or none if the target is empty.
void run(const Call& call);

}  // namespace jaxpad::cuda
