// A band's weights for one tile, in the forms that the loops take.
#pragma once

#include <algorithm>
#include <utility>

#include "core/resize/plan.h"
#include "cpu/resize/buffer.h"
#include "cpu/resize/kernels.h"

namespace jaxpad::resize::cpu {

// The outputs of a tile along one axis, and where its inputs are.
struct Slice {
  int64_t begin, count;
  int64_t stride;  // in bytes, from one input to the next
  int64_t wrap;    // the inputs from this one on lie a whole axis further back

  bool operator==(const Slice&) const = default;
};

// Calls visit(the first input, counted from the slice's, the weights) for each output in turn.
// This is Band::first and Band::row without their divisions.
template <class Real, class Visit>
void for_each_output(const Band& band, const Real* weights, const Slice& slice, Visit visit) {
  const int64_t origin = band.first(slice.begin), period = band.denominator;
  const int64_t whole = band.numerator / period, part = band.numerator % period;
  const int64_t position = slice.begin * band.numerator + band.offset;
  int64_t remainder = (position % period + period) % period,
          first = (position - remainder) / period;
  const int64_t period_end = band.table + (band.head + period) * band.taps * (band.repeats > 0);
  int64_t row = band.row(slice.begin);
  for (int64_t output = slice.begin; output < slice.begin + slice.count; ++output) {
    visit((band.wraps ? first : std::clamp<int64_t>(first, 0, band.size - band.taps)) - origin,
          weights + row);
    const bool carries = (remainder += part) >= period;
    first += whole + carries, remainder -= carries * period;
    if ((row += band.taps) == period_end && output < band.head + band.repeats * period) {
      row -= period * band.taps;
    }
  }
}

// Of an input that is counted from a slice's first.
inline int64_t offset_of(const Band& band, const Slice& slice, int64_t input) {
  if (input >= slice.wrap) input = slice.wrap - band.size + (input - slice.wrap) % band.size;
  return input * slice.stride;
}

// Keeps the latest table, which the next tile is likely to need too.
template <class Real>
class Tables {
 public:
  SparseRows<Real> sparse_rows(const Band& band, const Real* weights, const Slice& slice) {
    if (!holds(band, slice)) {
      Tap<Real>* const taps = taps_.reserve(slice.count * band.taps);
      int32_t count = 0, *end = ends_.reserve(slice.count);
      for_each_output(band, weights, slice, [&](int64_t first, const Real* row) {
        for (int64_t tap = 0; tap < band.taps; ++tap) {
          taps[count] = {offset_of(band, slice, first + tap), row[tap]};
          count += row[tap] != 0;
        }
        *end++ = count;
      });
    }
    return {taps_.data(), ends_.data(), slice.count};
  }

  ShuffleTable<Real> shuffle_table(const Band& band, const Real* weights, const Slice& slice,
                                   int lanes, int windows) {
    constexpr int kWords = sizeof(Real) / 4;
    const int64_t channels = slice.stride / sizeof(Real), length = slice.count * channels;
    if (!holds(band, slice)) {
      const int64_t vectors = ceil_div<int64_t>(length, lanes), taps = band.taps;
      int64_t* start = starts_.reserve(vectors) - 1;
      int32_t* word = ends_.reserve(vectors * lanes * kWords);
      Real* vector = weights_.reserve(vectors * lanes * taps);
      std::fill_n(word + (vectors - 1) * lanes * kWords, lanes * kWords, 0);
      std::fill_n(vector + (vectors - 1) * lanes * taps, lanes * taps, 0);
      int lane = 0;
      for_each_output(band, weights, slice, [&](int64_t first, const Real* row) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          if (lane == 0) *++start = first * channels;
          const int32_t distance = first * channels + channel - *start;
          for (int i = 0; i < kWords; ++i) *word++ = distance * kWords + i;
          for (int64_t tap = 0; tap < taps; ++tap) vector[tap * lanes + lane] = row[tap];
          if (++lane == lanes) lane = 0, vector += lanes * taps;
        }
      });
    }
    return {starts_.data(), ends_.data(), weights_.data(), band.taps, channels, length, windows};
  }

 private:
  // Whether the latest table serves. From now on it counts as this slice's.
  bool holds(const Band& band, Slice slice) {
    const int64_t end = slice.begin + slice.count;
    if (slice.begin >= band.head && end <= band.head + band.repeats * band.denominator) {
      slice.begin = -1 - (slice.begin - band.head) % band.denominator;
    }
    return std::exchange(latest_, slice) == slice;
  }

  Slice latest_{};
  Buffer<Tap<Real>> taps_;
  Buffer<int32_t> ends_;
  Buffer<int64_t> starts_;
  Buffer<Real> weights_;
};

}  // namespace jaxpad::resize::cpu
