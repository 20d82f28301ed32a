// A shuffle program: the loads and byte shuffles that make one line of the target, vector by
// vector.
#pragma once

#include <cstdint>
#include <vector>

namespace jaxpad::cpu {

// In a shuffle's control, marks a byte that takes nothing.
inline constexpr uint8_t kUnusedByte = 0xff;

// Loads from the source and shuffles, so that some lanes of a vector get their next term. The steps
// of one *round* serve different lanes, and are added as one. With weights, each round that reads
// the source is followed by one that reads them. All offsets count bytes.
struct Step {
  int64_t offsets[2];  // AVX2 shuffles each half of a vector apart, so each has a load of its own
  int32_t prefetch;    // from the first load to what it prefetches, or 0
  uint32_t ends_round : 1, reads_weights : 1;
  uint32_t control : 30;  // in the table of controls
};

// Consecutive vectors with `steps` steps each. If the loop *repeats*, the first vector's steps
// serve them all, with their loads further on each time, and there are whole blocks of vectors.
struct Loop {
  uint32_t vectors, steps;
  bool repeats;
  bool is_plain;          // it repeats, and each step is one load with no shuffle
  uint8_t partial_bytes;  // if not 0, its only vector ends the line and stores just so many
  int64_t source_step, weight_step;
};

struct Program {
  std::vector<Loop> loops;
  std::vector<Step> steps;
  int64_t reach = 0;  // the offset of its last load from the source
  // In one run: all, and those outside repeating loops, with a few for starting each loop.
  int64_t shuffles = 0, lone_shuffles = 0;
};

}  // namespace jaxpad::cpu
