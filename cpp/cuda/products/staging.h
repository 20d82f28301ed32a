// Shares the elements of a staged array among a block's threads, in the order that memory has them.
#pragma once

#include <algorithm>
#include <ranges>

#include "core/products/tiling.h"
#include "cuda/common/memory.h"

namespace jaxpad::products::cuda {

// Where a staged element lies in its array, and in shared memory.
struct Place {
  int64_t offset;
  int at;
  bool is_used, is_fill;

  JAXPAD_INLINE Place operator+(const Place& more) const {
    return {offset + more.offset, at + more.at, is_used && more.is_used, is_fill || more.is_fill};
  }
};

// A thread takes a *column* at a time: up to kRows elements along one dimension. It works out the
// other axes once for them all, and has all their loads in flight together.
class Columns {
 public:
  static constexpr int kRows = 8;

  Columns() = default;

  Columns(const Tiling& tiling, Operand operand) : operand_(operand) {
    const auto extent = [&](StagedDim dim) {
      const StagedAxis& staged = tiling.staged[operand].axes[dim.axis];
      return dim.is_group ? staged.groups : staged.length;
    };
    std::vector<StagedDim> dims = memory_order(tiling.plan, operand);
    std::erase_if(dims, [&](StagedDim dim) { return extent(dim) == 1; });
    // Neighbouring threads keep the innermost dimension.
    if (dims.size() > 1) {
      row_dim_ = *std::ranges::max_element(dims.begin(), dims.end() - 1, {}, extent);
      rows_ = kRows;
    }
    for (const StagedDim dim : dims | std::views::reverse) {
      const bool is_rows = dim.axis == row_dim_.axis && dim.is_group == row_dim_.is_group;
      const int size = ceil_div(extent(dim), is_rows ? rows_ : 1);
      digits_[dim.axis][dim.is_group] = {Divisor<int>(count_), Divisor<int>(size)};
      count_ *= size;
    }
  }

  JAXPAD_INLINE int count() const { return count_; }

  JAXPAD_INLINE void locate(const Tiling& tiling, const Range* ranges, int column,
                            Place (&places)[kRows]) const {
    Place others{0, 0, true, false};
    for (int axis = 0; axis < tiling.plan.rank; ++axis) {
      if (axis == row_dim_.axis) continue;
      const auto [index, group] = digits_[axis];
      others = others + place(tiling, axis, ranges[axis], group.of(column), index.of(column));
    }
    const int axis = row_dim_.axis;
    const int index = digits_[axis][false].of(column), group = digits_[axis][true].of(column);
    JAXPAD_DEVICE_UNROLL()
    for (int row = 0; row < kRows; ++row) {
      places[row] = others + place(tiling, axis, ranges[axis],
                                   row_dim_.is_group ? group * rows_ + row : group,
                                   row_dim_.is_group ? index : index * rows_ + row);
      places[row].is_used &= row < rows_;
    }
  }

 private:
  struct Digit {
    Divisor<int> place, size;

    JAXPAD_INLINE int of(int column) const { return size.remainder(place.quotient(column)); }
  };

  JAXPAD_INLINE Place place(const Tiling& tiling, int number, const Range& range, int group,
                            int index) const {
    const Axis& axis = tiling.plan.axes[number];
    const Access& access = axis.arrays[operand_];
    const StagedAxis& staged = tiling.staged[operand_].axes[number];
    int64_t coordinate = range.start[operand_] + index * access.step;
    if (staged.is_skewed) coordinate += group * access.dilation;
    if (access.is_bounded) coordinate = axis.boundary.read(coordinate);
    return {coordinate * access.stride + group * access.tap_stride +
                (operand_ == kWeights ? range.weight_offset : 0),
            group * staged.group_pitch + index * staged.pitch,
            group < used_groups(staged, range) && index < used_length(staged, access, range),
            coordinate == kFill};
  }

  Operand operand_ = kImage;
  StagedDim row_dim_{};
  int rows_ = 1, count_ = 1;
  Digit digits_[kMaxAxes][2];  // by is_group
};

}  // namespace jaxpad::products::cuda
