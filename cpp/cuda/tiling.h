// Dimensions of two strided arrays, cut into boxes, and the boxes of a move with no border.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/plan.h"

namespace jaxpad::cuda {

// Enough for a shuffle of three spatial axes, with channels and a batch.
inline constexpr int kMaxTiledDims = 8;

// Strides count units. A tile holds its box in the source's order.
struct TiledDim {
  int64_t size, source_stride, target_stride;
  int64_t extent = 1, tile_stride = 0;

  int64_t tiles() const { return ceil_div(size, extent); }
};

using Stride = int64_t TiledDim::*;
inline constexpr Stride kSource = &TiledDim::source_stride, kTarget = &TiledDim::target_stride;

struct Tiling {
  std::vector<TiledDim> by_source, by_target;  // innermost first
  int64_t tile_units, tiles;
  int load_units, store_units;  // in one access to global memory
  bool stores_alike;            // whether every store takes the same shape from the box
};

// A move's dimensions in the target's order, as they run away from any border. None if it resizes.
std::vector<TiledDim> strided_dims(const Plan& plan);

// Returns nothing unless the move has no border, and a direct copy would waste sectors on it.
std::optional<Tiling> plan_tiling(const Plan& plan, const Buffers& buffers, int unit_bytes);

}  // namespace jaxpad::cuda
