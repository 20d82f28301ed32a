// Both backends cut the target into tiles, and resize a tile's part of the source one axis after
// another. Only the first pass reads main memory, and only the last writes it.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "core/resize/plan.h"

namespace jaxpad::resize {

// A number for each axis of a plan.
using Extents = std::array<int64_t, kMaxAxes>;

inline int64_t product(const Extents& extents, int begin, int end) {
  int64_t product = 1;
  for (int axis = begin; axis < end; ++axis) product *= extents[axis];
  return product;
}

// The most that a tile reads along each axis.
inline Extents spans(const Plan& plan, const Extents& tile) {
  Extents spans;
  for (size_t axis = 0; axis < plan.axes.size(); ++axis) {
    spans[axis] = plan.axes[axis].span(tile[axis]);
  }
  return spans;
}

// Into how many contiguous pieces a tile's inputs and its outputs fall, together.
inline double stretches(const Plan& plan, const Extents& inputs, const Extents& outputs) {
  const auto count = [&](const Extents& box, int64_t Band::* whole) {
    int axis = plan.axes.size() - 1;
    while (axis > 0 && box[axis] >= plan.axes[axis].*whole) --axis;
    return double(product(box, 0, axis));
  };
  return count(inputs, &Band::size) + count(outputs, &Band::outputs);
}

// The resized axes in their cheapest order, given what a pass costs for each element that it reads.
// Those that shrink come first. Among equals, the passes that touch main memory take the outer
// axes.
template <class Cost>
std::vector<int> order_axes(const Plan& plan, Cost cost) {
  std::vector<int> order;
  std::array<std::pair<double, int>, kMaxAxes> keys;
  for (int axis = 0; axis < std::ssize(plan.axes); ++axis) {
    const Band& band = plan.axes[axis];
    if (band.passes_through()) continue;
    const double growth = double(band.outputs) / band.size - 1;
    keys[axis] = {growth / cost(axis), growth < 0 ? axis : -axis};
    order.push_back(axis);
  }
  std::ranges::sort(order, {}, [&](int axis) { return keys[axis]; });
  return order;
}

// Starts from the whole target, and halves the axis that adds least to the cost of all tiles, for
// as long as should_halve(tile, the factor by which that cost would grow).
template <class Cost, class ShouldHalve>
Extents choose_tile(const Plan& plan, Cost cost, ShouldHalve should_halve) {
  const int rank = plan.axes.size();
  const auto cost_per_element = [&](const Extents& tile) {
    return cost(tile) / product(tile, 0, rank);
  };
  Extents tile{};
  for (int axis = 0; axis < rank; ++axis) tile[axis] = plan.axes[axis].outputs;
  for (double current = cost_per_element(tile);;) {
    double least = std::numeric_limits<double>::infinity();
    int best = -1;
    for (int axis = 0; axis < rank; ++axis) {
      if (tile[axis] == 1) continue;
      Extents half = tile;
      half[axis] = ceil_div<int64_t>(tile[axis], 2);
      if (const double next = cost_per_element(half); next < least) least = next, best = axis;
    }
    if (best < 0 || !should_halve(tile, least / current)) return tile;
    tile[best] = ceil_div<int64_t>(tile[best], 2), current = least;
  }
}

}  // namespace jaxpad::resize
