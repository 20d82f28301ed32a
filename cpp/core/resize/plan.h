// A smooth resize: one banded matrix for each resized axis. The kernels know no filter.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/plan.h"
#include "core/portable.h"

namespace jaxpad::resize {

// Output i of an axis is the sum over k < taps of weights[row(i)][k] * input[first(i) + k].
// A tap whose weight is zero is skipped, so that a NaN under it does not spread.
struct Band {
  int64_t size, outputs;
  int64_t taps;  // 0 if the axis passes through
  int64_t numerator = 1, offset = 0, denominator = 1;
  bool wraps = false;  // inputs are counted modulo `size`
  // The table leaves out `repeats` periods of `denominator` rows, equal to the one from `head` on.
  int64_t head = 0, repeats = 0;
  int64_t table = 0;  // where its weights start, among those of all axes

  JAXPAD_INLINE bool passes_through() const { return taps == 0; }

  // Never decreases, even where the axis wraps. `period` divides by `denominator`.
  JAXPAD_INLINE int64_t first(int64_t output, const auto& period) const {
    const int64_t first = period.quotient(greater<int64_t>(output * numerator + offset, 0));
    return wraps ? first : lesser(first, size - taps);
  }

  // Where an output's weights start.
  JAXPAD_INLINE int64_t row(int64_t output, const auto& period) const {
    const int64_t periods = lesser(period.quotient(greater<int64_t>(output - head, 0)), repeats);
    return table + (output - periods * denominator) * taps;
  }

  JAXPAD_INLINE int64_t quotient(int64_t n) const { return n / denominator; }
  JAXPAD_INLINE int64_t first(int64_t output) const { return first(output, *this); }
  JAXPAD_INLINE int64_t row(int64_t output) const { return row(output, *this); }

  // input % size, which seldom needs the division.
  JAXPAD_INLINE int64_t wrapped(int64_t input) const {
    return input < size ? input : input - size < size ? input - size : input % size;
  }

  // The most inputs that `count` neighbouring outputs span.
  int64_t span(int64_t count) const {
    if (passes_through()) return count;
    const int64_t span = ceil_div((count - 1) * numerator, denominator) + taps;
    return wraps ? span : lesser(span, size);
  }
};

inline constexpr int kBandFields = 9;
// With a pass-through axis on either side of each spatial one.
inline constexpr int kMaxAxes = 2 * kMaxSpatialAxes + 1;

// Everything that a call says, none of it trusted.
struct Request {
  // For each axis, the fields of a Band up to `repeats`. Those of a pass-through axis are zero: its
  // size is read from the buffers, because XLA's partitioner shrinks those and not attributes.
  std::span<const int64_t> bands;
  ArrayType source, weights, target;
};

// Neighbouring pass-through axes are merged, and a complex number is an axis of two real ones.
// Whatever the weights hold, no band reaches outside its buffers.
struct Plan {
  std::vector<Band> axes;  // none if the target is empty
  Element source, target;
  Element sum;  // of the weights too: kF32 or kF64
  int64_t source_elements, target_elements;
};

// Throws std::invalid_argument.
Plan make_plan(const Request& request);

}  // namespace jaxpad::resize
