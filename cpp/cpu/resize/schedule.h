// How the CPU runs a resize: the order of the axes, the loop for each, and the tile.
#pragma once

#include <cstdint>
#include <vector>

#include "core/resize/tiling.h"

namespace jaxpad::resize::cpu {

// More taps than this are added in groups, whose sums are added as doubles.
inline constexpr int64_t kMaxPlainTaps = 64;

// See kernels.h. Only the innermost resized axis can take the last three.
enum class Loop { kCopy, kCombine, kShuffle, kTranspose, kDot };

struct Pass {
  Loop loop;
  int axis;
  int windows = 0;  // of a shuffle
};

struct Schedule {
  std::vector<Pass> passes;
  Extents tile;
  int64_t tiles;
  int64_t scratch_elements;  // the most that any pass but the last writes
  int64_t tile_cycles;       // of arithmetic, roughly
  bool prefetches_source, prefetches_target;
};

// Depends on the plan and the vectors alone, so the number of threads changes no sum.
Schedule make_schedule(const Plan& plan, int lanes, int max_windows);

}  // namespace jaxpad::resize::cpu
