// Decides what a kernel prefetches.
//
// A program may load in any order, but memory is fast only along a few long *stretches*. So the
// target is cut into *units*, and while one is written, the next one's stretches are fetched from
// end to end.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/codegen/program.h"
#include "cpu/schedule/schedule.h"

namespace jaxpad::cpu {

struct Lookahead {
  // A unit is one index of this dimension, or `lines` lines if it is the split one. -1 for none.
  int dim = -1;
  int64_t lines = 0;  // in a unit, or 0 if it has whole slabs
  int64_t slabs = 0;  // in such a unit
  // If above 1, that dimension is visited phase by phase: with 3, as 0 3 6 1 4 2 5. A strided sum
  // then stays with the same taps, and reads on where it left off.
  int64_t phases = 1;
  // Each row of a unit has one stretch, repeated along each of these. Strides count elements.
  struct Repeat {
    int64_t count, stride;
  };
  std::vector<Repeat> repeats;
  int64_t stretch_bytes = 0;
  int64_t lead_bytes = 0;    // a small unit fetches this much further on
  int64_t units = 0;         // in the whole call
  double rounds = 0;         // about how many a unit takes
  int64_t target_bytes = 0;  // how far a block of lines prefetches its target
};

// `work` is that of the whole call.
Lookahead plan_lookahead(const Geometry& geometry, const Schedule& schedule, int block_lines,
                         const Work& work);

// Lists where each stretch begins, in elements, for the unit that begins at the target's `index`.
// They need not be exact, and may lie outside the source.
void list_stretches(const Geometry& geometry, const Lookahead& lookahead, const int64_t* index,
                    std::vector<int64_t>& starts);

}  // namespace jaxpad::cpu
