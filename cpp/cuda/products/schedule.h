// Shares a window product's outputs and terms among threads.
//
// An *item* is what one thread sums: one output, or a pack of neighbours, or a few *repeats* that
// have the same second operand. Where items are few, or their terms lie side by side in memory, a
// *team* of threads shares each. No property of the card decides this, or a sum's order.
#pragma once

#include "core/products/plan.h"

namespace jaxpad::products::cuda {

// A thread adds this many terms in a row, and then this many such sums, to stay under an error
// of 1e-5 in float32. Beyond that, the outer sum needs float64.
inline constexpr int kChainTerms = 64, kMaxFloat32Chains = 64;

// The repeats that have a kernel. Windows are mostly odd, and channels multiples of eight.
inline constexpr int kRepeats[] = {1, 3, 5, 8};

// What a thread loads sixteen bytes of at once.
enum class Packing {
  kNone,
  kFirst,  // neighbouring outputs, which have the same second operand
  kBoth,   // neighbouring outputs, each with its own second operand
  kTerms,  // neighbouring terms of one output
};

// One digit of an item's number.
struct Place {
  int64_t value = 1, count = 1;
};

struct Schedule {
  Operand first, second;
  Packing packing = Packing::kNone;
  int lanes = 1, lane_axis = -1;
  // Repeat r of an item lies r times the digit's count further on, so threads stay neighbours.
  int repeats = 1, repeat_axis = -1;
  bool repeats_taps = false;
  Place positions[kMaxAxes], taps[kMaxAxes];
  // Items that differ only in their highest digits, `rereads` in all, read the same second operand.
  // They take turns in runs of 2^run_bits threads, so that they find it in a cache.
  int64_t distinct = 1, rereads = 1, slots = 1;
  int run_bits = 0;

  // The summed axes, innermost first. A *segment* is up to `segment_terms` steps of the first.
  int summed[kMaxAxes], summed_count = 0;
  int64_t terms[kMaxAxes];  // by axis, in packs
  int64_t segment_terms = 1, inner_segments = 1, segments = 1, segments_per_chain = 1;
  // A team's neighbouring threads share each segment, and its distant ones take different segments.
  int near_bits = 0, far_bits = 0;
  int64_t chains = 1;  // of one thread
};

// `lanes` is the elements in a pack, or 1 where the arrays allow none.
Schedule make_schedule(const Plan& plan, int lanes, bool may_repeat);

inline Operand first_operand(Operand target) { return target == kImage ? kValues : kImage; }
inline Operand second_operand(Operand target) { return target == kWeights ? kValues : kWeights; }

}  // namespace jaxpad::products::cuda
