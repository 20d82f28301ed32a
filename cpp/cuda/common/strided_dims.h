// Dimensions of two strided arrays, cut into boxes.
#pragma once

#include <algorithm>
#include <vector>

#include "core/plan.h"

namespace jaxpad::cuda {

// Strides count units. A tile holds its box in the source's order.
struct TiledDim {
  int64_t size, source_stride, target_stride;
  int64_t extent = 1, tile_stride = 0;

  int64_t tiles() const { return ceil_div(size, extent); }
};

using Stride = int64_t TiledDim::*;
inline constexpr Stride kSource = &TiledDim::source_stride, kTarget = &TiledDim::target_stride;

using Dims = std::vector<TiledDim>;

inline Dims sorted(Dims dims, Stride stride) {
  std::ranges::stable_sort(dims, {}, stride);
  return dims;
}

// A move's dimensions in the target's order, as they run away from any border. None if it resizes.
// Neighbours are merged where both arrays keep them together.
inline Dims strided_dims(const Plan& plan) {
  Dims dims, merged;
  for (const CellDim& dim : plan.cell_dims) {
    if (dim.size == 1) continue;
    const Axis& axis = plan.axes[dim.axis];
    if (axis.rule.resizes()) return {};
    const int64_t cell = dim.is_tap ? axis.tap_stride : axis.position_stride;
    const int64_t image = axis.image_stride * (dim.is_tap ? axis.rule.dilation : axis.rule.stride);
    dims.push_back({dim.size, plan.gathers() ? image : cell, plan.gathers() ? cell : image});
  }
  for (const TiledDim& dim : sorted(dims, kTarget)) {
    if (!merged.empty() && merged.back().size * merged.back().source_stride == dim.source_stride) {
      merged.back().size *= dim.size;
    } else {
      merged.push_back(dim);
    }
  }
  return merged;
}

}  // namespace jaxpad::cuda
