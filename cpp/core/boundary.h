// How an axis goes on past its ends, and the inverse of that rule.
#pragma once

#include <cstdint>
#include <limits>

#include "core/divisor.h"

namespace jaxpad {

enum class Mode : int32_t { kConstant, kEdge, kReflect, kSymmetric, kWrap, kCount };
inline constexpr const char* kModeNames[] = {"constant", "edge", "reflect", "symmetric", "wrap"};

// Past its ends an axis takes the fill, or stays at its last element, or repeats with a period.
// Code outside this file asks these and mirrors(), and names no mode.
JAXPAD_INLINE constexpr bool fills(Mode mode) { return mode == Mode::kConstant; }
JAXPAD_INLINE constexpr bool clamps(Mode mode) { return mode == Mode::kEdge; }
JAXPAD_INLINE constexpr bool repeats(Mode mode) { return !fills(mode) && !clamps(mode); }

// Stands in for an image index where a cell takes the fill value.
inline constexpr int kFill = -1;

// Every `step`-th coordinate below `end`, from `first`. A second progression starts at `mirror`.
template <class Index>
struct Coordinates {
  Index first, end, step = 1, mirror = 0;
  int progressions = 1;

  template <class Visit>
  JAXPAD_INLINE void for_each(Visit visit) const {
    // One call site, so that a kernel holds one copy of the visitor.
    Index start = first;
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0; i < progressions; ++i, start = mirror) {
      JAXPAD_DEVICE_UNROLL(1)
      for (Index coordinate = start; coordinate < end; coordinate += step) visit(coordinate);
    }
  }
};

// A *coordinate* lies on the endless extended axis; an *index* lies in [0, size).
template <class Index>
struct Boundary {
  Mode mode = Mode::kConstant;
  Index size = 0;
  // The repeating modes run forward over the axis, then back as `turn - phase` to end the period.
  Divisor<Index> period;
  Index turn = 0;

  Boundary() = default;

  Boundary(Mode mode, int64_t size) : mode(mode), size(static_cast<Index>(size)) {
    if (mode == Mode::kReflect) repeat(greater<int64_t>(2 * size - 2, 1), 2 * size - 2);
    if (mode == Mode::kSymmetric) repeat(2 * size, 2 * size - 1);
    if (mode == Mode::kWrap) repeat(size, 0);
  }

  // The index that a coordinate reads, or kFill.
  JAXPAD_INLINE Index read(Index coordinate) const {
    if (coordinate >= 0 && coordinate < size) return coordinate;
    if (fills(mode)) return kFill;
    if (clamps(mode)) return coordinate < 0 ? 0 : size - 1;
    const Index phase = period.modulo(coordinate);
    return phase < size ? phase : turn - phase;
  }

  // The coordinates in [begin, end) that read `index`.
  JAXPAD_INLINE Coordinates<Index> coordinates(Index index, Index begin, Index end) const {
    if (!repeats(mode)) {
      const bool edge = clamps(mode);
      if (!edge || index != size - 1) end = lesser<Index>(index + 1, end);
      return {edge && index == 0 ? begin : greater(index, begin), end};
    }
    Coordinates<Index> found{begin + period.modulo(index - begin), end, period.value()};
    if (turn - index >= size && turn - index < found.step) {
      found.mirror = begin + period.modulo(turn - index - begin);
      found.progressions = 2;
    }
    return found;
  }

  template <class Visit>
  JAXPAD_INLINE void for_each_coordinate(Index index, Index begin, Index end, Visit visit) const {
    coordinates(index, begin, end).for_each(visit);
  }

  // A range of coordinates on which read() changes by `slope` at each step.
  struct Segment {
    Index begin, end, slope;
  };

  Segment segment(Index coordinate) const {
    if (!repeats(mode)) {
      if (coordinate < 0) return {-kEndless, 0, 0};
      return coordinate < size ? Segment{0, size, 1} : Segment{size, kEndless, 0};
    }
    if (size == 1) return {-kEndless, kEndless, 0};
    const Index phase = period.modulo(coordinate), start = coordinate - phase;
    if (phase < size) return {start, start + size, 1};
    return {start + size, start + period.value(), -1};
  }

 private:
  static constexpr Index kEndless = std::numeric_limits<Index>::max() / 2;

  void repeat(int64_t length, int64_t turning_point) {
    period = Divisor<Index>(length);
    turn = static_cast<Index>(turning_point);
  }
};

// Whether a mode repeats and runs backwards for part of its period, on an axis with room for that.
inline bool mirrors(Mode mode) {
  constexpr int kSize = 4;
  return Boundary<int32_t>(mode, kSize).period.value() > kSize;
}

}  // namespace jaxpad
