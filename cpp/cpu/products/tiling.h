// Cuts a product into tiles that fit a cache, and lays out their staged copies.
//
// A kernel takes one *tile* of the target at a time, and goes through the *chunks* of its sums. For
// each chunk it stages both operands: it copies what the chunk reads, in the sum's type and with
// the boundary applied, so that the arithmetic is the same for every layout, stride and mode.
// One axis is innermost in all staged copies. Vector lanes run along this *lane axis*.
//
// Nothing here depends on the machine or its thread count, and so no sum's order does.
#pragma once

#include "core/products/plan.h"

namespace jaxpad::products {

// The widest vector, in elements. Narrower ones use the same tiles, and so give the same bits.
inline constexpr int kLanes = 16;

// A sum in float32 takes at most this many terms in a row, which keeps its error under 8e-6.
inline constexpr int kMaxChainTerms = 128;

// How the positions, taps or phases of an axis are shared among tiles or among chunks.
struct Cut {
  int64_t extent = 1, count = 1;
  int64_t place = 1;  // the value of this digit in a tile's or a chunk's number
  bool is_summed = false;

  JAXPAD_INLINE int64_t first(int64_t tile, int64_t chunk) const {
    return count == 1 ? 0 : (is_summed ? chunk : tile) / place % count * extent;
  }
};

// One axis of a staged array: `groups` runs of coordinates, each `length` long.
//
// Taps share a run where theirs would overlap. For example, 5 taps with a stride of 2 and 4
// positions make two groups, of the coordinates 0 2 4 6 8 10 and 1 3 5 7 9 11. Tap 3 starts one
// place into the second.
struct StagedAxis {
  int groups = 1, length = 1;
  int period = 1, shift = 0;  // every `period` taps start `shift` places further on
  int group_pitch = 0, pitch = 0;
  bool is_skewed = false;    // each group starts one dilation after the last
  bool is_reversed = false;  // the dilation is negative, so the last tap starts first

  JAXPAD_INLINE int tap_offset(int tap, int taps) const {
    return tap % groups * group_pitch +
           (is_reversed ? taps - 1 - tap : tap) / period * shift * pitch;
  }
};

// The positions of an axis, or its taps. In a staged array, the runs stand for the taps.
struct StagedDim {
  uint8_t axis;
  bool is_group;
};

struct StagedArray {
  StagedAxis axes[kMaxAxes];
  StagedDim order[2 * kMaxAxes];  // outermost first, and with the skewed groups before all others
  int size;
};

// A place in each staged array.
struct Offsets {
  int32_t first, second, target;

  JAXPAD_INLINE Offsets operator+(const Offsets& more) const {
    return {first + more.first, second + more.second, target + more.target};
  }
  JAXPAD_INLINE Offsets operator-(const Offsets& less) const {
    return {first - less.first, second - less.second, target - less.target};
  }
};

// A chunk's positions or taps along one axis.
struct Loop {
  uint8_t axis;
  bool is_taps, is_summed;
  bool is_shared;  // it goes over outputs that have the same second operand

  JAXPAD_INLINE int count(const Range* ranges) const {
    return static_cast<int>(is_taps ? ranges[axis].taps : ranges[axis].positions);
  }
};

struct Tiling {
  Plan plan;
  int lane_axis;
  // The two operands. Neighbouring outputs share more of the second than of the first, and only the
  // second can lack the lane axis.
  Operand first, second;
  struct {
    Cut positions, taps, phases;
  } cuts[kMaxAxes];
  int64_t tiles, chunks;
  StagedArray staged[kOperands];
  // Where the lane axis is summed, each element of the target has this many sums, one per lane.
  // Else it is 1.
  int sums_per_element;
  // All but the lanes and those of one step: innermost first, starting with the shared ones.
  Loop loops[2 * kMaxAxes];
  int loop_count;

  JAXPAD_INLINE bool sums_lanes() const { return cuts[lane_axis].positions.is_summed; }

  JAXPAD_INLINE bool broadcasts() const { return plan.axes[lane_axis].arrays[second].step == 0; }

  // How far step `i` of a loop of `count` steps goes.
  JAXPAD_INLINE Offsets offsets(Loop loop, int i, int count) const {
    const auto offset = [&](Operand operand) {
      const StagedAxis& copy = staged[operand].axes[loop.axis];
      return loop.is_taps ? copy.tap_offset(i, count) : copy.length > 1 ? i * copy.pitch : 0;
    };
    return {offset(first), offset(second), offset(plan.target) * sums_per_element};
  }

  // What one chunk of one tile covers. It may have no taps or no positions.
  JAXPAD_INLINE Range range(int number, int64_t tile, int64_t chunk) const {
    const Axis& axis = plan.axes[number];
    const auto& [positions, taps, phases] = cuts[number];
    const int64_t position = positions.first(tile, chunk), tap = taps.first(tile, chunk);
    Range range = phase_range(axis, plan.target, phases.first(tile, chunk));
    range.positions = greater<int64_t>(lesser(range.positions - position, positions.extent), 0);
    range.taps = greater<int64_t>(lesser(range.taps - tap, taps.extent), 0);
    range.weight_offset += tap * axis.arrays[kWeights].tap_stride;
    for (int operand = 0; operand < kOperands; ++operand) {
      const Access& access = axis.arrays[operand];
      const StagedAxis& copy = staged[operand].axes[number];
      range.start[operand] += position * access.step + tap * access.dilation;
      if (copy.is_reversed) range.start[operand] -= (range.taps - 1) * copy.shift;
    }
    return range;
  }

  // The first chunk of a part of the sums. The part ends where the next begins.
  JAXPAD_INLINE int64_t first_chunk(int64_t part) const { return part * chunks / plan.parts; }
};

// How much of a staged axis a range uses.
JAXPAD_INLINE int used_groups(const StagedAxis& copy, const Range& range) {
  return copy.groups == 1 ? 1 : static_cast<int>(lesser<int64_t>(copy.groups, range.taps));
}

JAXPAD_INLINE int used_length(const StagedAxis& copy, const Access& access, const Range& range) {
  if (access.step == 0) return 1;
  return static_cast<int>(range.positions) +
         static_cast<int>(range.taps - 1) / copy.period * copy.shift;
}

// `tile_bytes` is for the staged operands and target together.
Tiling make_tiling(const Plan& plan, int64_t tile_bytes);

}  // namespace jaxpad::products
