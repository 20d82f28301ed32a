// The boxes into which a transposition is cut.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cuda/common/strided_dims.h"

namespace jaxpad::cuda {

// Enough for a shuffle of three spatial axes, with channels and a batch.
inline constexpr int kMaxTiledDims = 8;

struct Tiling {
  std::vector<TiledDim> by_source, by_target;  // innermost first
  int64_t tile_units, tiles;
  int load_units, store_units;  // in one access to global memory
  bool stores_alike;            // whether every store takes the same shape from the box
};

// Returns nothing unless the move has no border, and a direct copy would waste sectors on it.
std::optional<Tiling> plan_tiling(const Plan& plan, const Buffers& buffers, int unit_bytes);

}  // namespace jaxpad::cuda
