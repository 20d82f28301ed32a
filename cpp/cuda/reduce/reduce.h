// Sums, in which each image element adds up the cells that read it.
#pragma once

#include "cuda/common/call.h"

namespace jaxpad::cuda {

// A sum of few terms over few axes, each of which has_two_runs(). One thread adds all the terms.
void launch_plain_sum(const Call& call);
void launch_weighted_sum(const Call& call);

// Takes such a sum if its direct loads would scatter, and gives the same bits.
bool try_launch_staged_sum(const Call& call);

// Any sum. A group of threads shares an element's terms.
void launch_cooperative_sum(const Call& call);

}  // namespace jaxpad::cuda
