// Lists where a chunk's outputs and terms lie, for the kernel that multiplies.
#pragma once

#include <vector>

#include "cpu/products/tiling.h"

namespace jaxpad::products::cpu {

// Outputs come in runs of `sharing` that have the same second operand.
struct Outputs {
  std::vector<Offsets> offsets;
  int sharing = 1;
};

// The arrays that are not staged. Their offsets are then those in the array.
struct InPlace {
  bool second = false, target = false;

  bool operator==(const InPlace&) const = default;
};

// Most loads of the first operand are unaligned, and they set the pace. Two outputs one dilation
// apart read the same elements of it, one tap apart, so they are computed as a pair.
struct ChunkOffsets {
  std::vector<Offsets> terms;
  Outputs singles, pairs;
  Offsets partner;  // from the output that `pairs` lists to the other one
  int lag = 0;      // the partner's term t reads what the listed output's term t + lag does

  void list(const Tiling& tiling, const Range* ranges, InPlace in_place);
};

}  // namespace jaxpad::products::cpu
