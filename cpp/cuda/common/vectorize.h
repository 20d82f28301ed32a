// Plans over units of several elements, so that kernels move more with each access.
#pragma once

#include "core/plan.h"

namespace jaxpad::cuda {

// Each rewrites the plan and returns true, or leaves it alone and returns false.
// Both keep the order of every sum.

// Makes a unit of every two neighbours, where they are neighbours in both arrays.
bool pair_elements(Plan& plan);

// Makes a unit of every two neighbouring cells, where they read the same image element.
bool pair_cells(Plan& plan);

// Pairs elements as far as the plan and the addresses allow. Returns a source unit's bytes.
int vectorize(Plan& plan, const Buffers& buffers);

}  // namespace jaxpad::cuda
