// The kernel families. Each entry point makes one launch, or throws.
#pragma once

#include "core/plan.h"

struct CUstream_st;

namespace jaxpad::cuda {

struct Call {
  Plan plan;
  Buffers buffers;
  CUstream_st* stream;
};

// Chooses the family. Launches nothing if the target is empty.
void run(const Call& call);

// Any gather or placement.
void launch_copy(const Call& call);

// Any weighted gather.
void launch_weighted_copy(const Call& call);

// A gather or placement that only reorders short runs. Returns false for any other.
bool try_launch_transpose(const Call& call);

// A gather, weighted or not, or a placement, whose direct loads would scatter. Returns false for
// any other.
bool try_launch_staged_copy(const Call& call);

// A sum of few terms over few axes, each of which has_two_runs(). One thread adds all the terms.
void launch_plain_sum(const Call& call);
void launch_weighted_sum(const Call& call);

// Such a sum whose direct loads would scatter, with the same bits. Returns false for any other.
bool try_launch_staged_sum(const Call& call);

// Any sum. A team of threads shares an element's terms.
void launch_team_sum(const Call& call);

}  // namespace jaxpad::cuda
