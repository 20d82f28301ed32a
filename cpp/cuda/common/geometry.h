// A plan's axes as kernel parameters: from a flat index in the target to offsets in the source.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/plan.h"
#include "cuda/common/tuning.h"

namespace jaxpad::cuda {

// Spatial axes that a kernel holds in registers.
inline constexpr int kNestedAxes = 4;

// 32-bit kernels take few axes, which keeps their parameters small. 64-bit kernels take any plan:
// a pass-through axis can lie on either side of every tap axis and every position axis.
template <class Index>
inline constexpr int kSpatialCapacity = sizeof(Index) == 4 ? kNestedAxes : kMaxSpatialAxes;
template <class Index>
inline constexpr int kThroughCapacity = 2 * kSpatialCapacity<Index> + 1;

// `largest` bounds the numbers that a kernel computes besides those of the plan.
inline bool fits_narrow_indices(const Plan& plan, int64_t largest) {
  const double limit = static_cast<double>(tuning.narrow_index_limit);
  const auto fits = [&](const Axis& axis) {
    return axis.passes_through() || largest_intermediate(axis.rule) <= limit;
  };
  return std::max({plan.image_elements, plan.cell_elements, largest}) <= limit &&
         std::ranges::all_of(plan.axes, fits) &&
         std::ranges::count(plan.axes, false, &Axis::passes_through) <= kSpatialCapacity<int32_t>;
}

// The sum of two offsets, or kFill if either is.
template <class Index>
JAXPAD_INLINE Index add_offsets(Index a, Index b) {
  return (a | b) < 0 ? kFill : a + b;
}

// One coordinate of a flat index.
template <class Index>
struct Digit {
  Divisor<Index> stride, size;

  Digit() = default;
  Digit(int64_t stride, int64_t size) : stride(size > 1 ? stride : 1), size(size) {}

  JAXPAD_INLINE Index of(Index flat) const { return size.remainder(stride.quotient(flat)); }
};

// An offset that is linear in some of a flat index's coordinates.
template <class Index>
class LinearOffset {
 public:
  void add(Digit<Index> digit, int64_t stride) {
    axes_[count_++] = {digit, static_cast<Index>(stride)};
  }

  JAXPAD_INLINE Index offset(Index flat) const {
    Index sum = 0;
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0; i < count_; ++i) sum += axes_[i].digit.of(flat) * axes_[i].stride;
    return sum;
  }

 private:
  struct Entry {
    Digit<Index> digit;
    Index stride = 0;
  };

  int count_ = 0;
  Entry axes_[kThroughCapacity<Index>];
};

template <class SpatialAxis, class Index, int kCapacity = kSpatialCapacity<Index>>
struct KernelAxes {
  LinearOffset<Index> through;  // what the pass-through axes add to an offset in the source
  int count = 0;
  SpatialAxis spatial[kCapacity];  // innermost first

  explicit KernelAxes(const Plan& plan) {
    for (auto axis = plan.axes.rbegin(); axis != plan.axes.rend(); ++axis) {
      int64_t source = axis->position_stride, target = axis->image_stride;
      if (plan.gathers()) std::swap(source, target);
      if (axis->passes_through())
        through.add({target, axis->rule.size}, source);
      else
        spatial[count++] = SpatialAxis(*axis);
    }
  }
};

}  // namespace jaxpad::cuda
