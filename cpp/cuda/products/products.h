// Window products on CUDA.
#pragma once

#include "core/products/plan.h"
#include "cuda/common/context.h"

namespace jaxpad::products::cuda {

void run(const Plan& plan, const Arrays& arrays, jaxpad::cuda::Stream stream);

}  // namespace jaxpad::products::cuda
