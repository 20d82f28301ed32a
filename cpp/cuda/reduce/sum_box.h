// The box of image elements that one block of a staged sum adds up.
//
// An axis's readers recur after a *period*, so an index splits into two dimensions:
//
//   index = low + period * high
//
// Along `low` the tap changes, and along `high` the position. A box spans some of each, so that
// its threads can follow the cell array wherever that keeps its taps. Along two axes, a thread has
// several elements, which lie the box's extent in `high` apart.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/common/strided_dims.h"

namespace jaxpad::cuda {

// Three spatial axes and three others, and one of one element that may stand last.
inline constexpr int kMaxBoxAxes = 7;

struct BoxAxis {
  Axis axis;
  int lanes = 1;
  // Sizes and extents count threads.
  TiledDim low = {}, high = {};

  int64_t indices() const { return low.extent * high.extent * lanes; }
};

struct SumBox {
  // The last four nest as in the image, and the middle two of them have lanes. Any others pass
  // through. The box has at most kBlockThreads threads, and as many indices on all axes together.
  std::vector<BoxAxis> axes;

  // The product of measure(dim) over all dimensions.
  template <class Measure>
  int64_t product(Measure measure) const {
    int64_t result = 1;
    for (const BoxAxis& axis : axes) {
      result *= std::invoke(measure, axis.low) * std::invoke(measure, axis.high);
    }
    return result;
  }

  // The same over those that come before `end` in an array. Equal strides keep a fixed order.
  template <class Measure>
  int64_t before(const TiledDim& end, Stride stride, Measure measure) const {
    return product([&](const TiledDim& dim) {
      const bool is_before = std::pair(dim.*stride, &dim) < std::pair(end.*stride, &end);
      return is_before ? std::invoke(measure, dim) : 1;
    });
  }

  int64_t threads() const { return product(&TiledDim::extent); }
  int64_t blocks() const { return product(&TiledDim::tiles); }

  // The last box may reach past the image.
  int64_t largest_index() const {
    int64_t largest = 0;
    for (const auto& [axis, lanes, low, high] : axes) {
      largest = greater(largest, (high.tiles() * high.extent * lanes + 1) * low.size);
    }
    return largest;
  }
};

// Returns nothing unless windows overlap, and a direct sum's scattered loads would cost more.
std::optional<SumBox> plan_sum_box(const Plan& plan);

}  // namespace jaxpad::cuda
