// The index rule of one axis, each beside its inverse.
//
// A gather reads an *image* and writes *cells*. On each axis a cell has a tap and a position:
//   read(tap, position)          the image index that the cell reads, or kFill
//   for_each_reader(index, f)    f(tap, position) for each cell that reads the index
// Readers come in an order that depends on the rule alone, which fixes the order of every sum.
#pragma once

#include <cstdint>
#include <numeric>
#include <utility>

#include "core/boundary.h"

namespace jaxpad {

enum class Kind : int32_t { kThrough, kWindow, kNearest, kFloatNearest, kCount };
inline constexpr const char* kKindNames[] = {"through", "window", "nearest", "float_nearest"};

// A rule's numbers, as they come from Python. The defaults read every index once, in order.
struct RuleSpec {
  Kind kind = Kind::kThrough;
  int64_t size = 1, positions = 1, taps = 1;
  // Window: boundary(position * stride + tap * dilation - lo).
  int64_t stride = 1, dilation = 1, lo = 0;
  Mode mode = Mode::kConstant;
  // Nearest: min(size - 1, (position * numerator + offset) / denominator).
  int64_t numerator = 1, offset = 0, denominator = 1;
  // Float nearest: min(size - 1, int((float(position) + (centred ? 0.5f : 0)) * step)).
  float step = 1;
  bool centred = false;

  bool resizes() const { return kind == Kind::kNearest || kind == Kind::kFloatNearest; }

  // How many coordinates lie between a window rule's first and last cell, both included.
  int64_t span() const { return (positions - 1) * stride + (taps - 1) * dilation + 1; }

  // How far a window rule's cells reach past the end of the axis that they pass furthest.
  int64_t overhang() const { return greater<int64_t>(0, greater(lo, span() - lo - size)); }

  // Whether a nearest rule would read past the end of the axis, if it did not clamp.
  bool overshoots() const { return ((positions - 1) * numerator + offset) / denominator >= size; }
};

// The x in [0, modulus) with a * x = 1 (mod modulus), for coprime arguments.
inline int64_t modular_inverse(int64_t a, int64_t modulus) {
  int64_t x = 1, next_x = 0;
  for (int64_t b = modulus; b != 0;) {
    x = std::exchange(next_x, x - a / b * next_x);
    a = std::exchange(b, a % b);
  }
  return (x % modulus + modulus) % modulus;
}

template <class Index>
struct WindowRule {
  Boundary<Index> boundary;
  Index positions = 0, taps = 0, stride = 1, dilation = 1, lo = 0, span = 0;
  // The cells at one coordinate are a progression: each next one is `tap_step` taps further
  // and `position_step` positions back. Only every `lattice`-th coordinate has cells at all.
  Divisor<Index> lattice, tap_step, position_step;
  Index inverse = 0;  // of position_step, modulo tap_step

  WindowRule() = default;

  explicit WindowRule(const RuleSpec& spec)
      : boundary(spec.mode, spec.size),
        positions(static_cast<Index>(spec.positions)),
        taps(static_cast<Index>(spec.taps)),
        stride(static_cast<Index>(spec.stride)),
        dilation(static_cast<Index>(spec.dilation)),
        lo(static_cast<Index>(spec.lo)),
        span(static_cast<Index>(spec.span())),
        lattice(std::gcd(spec.stride, spec.dilation)),
        tap_step(spec.stride / lattice.value()),
        position_step(spec.dilation / lattice.value()),
        inverse(static_cast<Index>(modular_inverse(position_step.value(), tap_step.value()))) {}

  JAXPAD_INLINE Index coordinate(Index tap, Index position) const {
    return position * stride + tap * dilation - lo;
  }

  JAXPAD_INLINE Index read(Index tap, Index position) const {
    return boundary.read(coordinate(tap, position));
  }

  // The first of the cells at a coordinate in [-lo, span - lo). There is none unless holds().
  struct Cell {
    Index tap, position;
  };

  JAXPAD_INLINE Cell first_cell(Index at) const {
    const Index point = lattice.quotient(at + lo);
    if (point * lattice.value() != at + lo) return {0, -1};
    const Index tap = tap_step.remainder(tap_step.remainder(point) * inverse);
    const Index rest = point - tap * position_step.value();
    if (rest < 0) return {0, -1};
    const Index position = tap_step.quotient(rest);
    if (position < positions) return {tap, position};
    const Index skipped = position_step.quotient(position - positions) + 1;
    return {tap + skipped * tap_step.value(), position - skipped * position_step.value()};
  }

  JAXPAD_INLINE Cell next_cell(Cell cell) const {
    return {cell.tap + tap_step.value(), cell.position - position_step.value()};
  }

  JAXPAD_INLINE bool holds(Cell cell) const { return cell.tap < taps && cell.position >= 0; }

  template <class Visit>
  JAXPAD_INLINE void for_each_reader(Index index, Visit visit) const {
    boundary.for_each_coordinate(index, -lo, span - lo, [&](Index at) {
      for (Cell cell = first_cell(at); holds(cell); cell = next_cell(cell)) {
        visit(cell.tap, cell.position);
      }
    });
  }
};

// Both nearest kinds. Neither ever steps back, so an index's readers are consecutive positions.
template <class Index>
class NearestRule {
 public:
  NearestRule() = default;

  explicit NearestRule(const RuleSpec& spec)
      : is_float_(spec.kind == Kind::kFloatNearest),
        last_(static_cast<Index>(spec.size - 1)),
        positions_(static_cast<Index>(spec.positions)),
        offset_(static_cast<Index>(spec.offset)),
        numerator_(spec.numerator),
        denominator_(spec.denominator),
        half_(spec.centred ? 0.5f : 0),
        step_(spec.step),
        inverse_step_(1 / spec.step) {}

  JAXPAD_INLINE Index read(Index /*tap*/, Index position) const {
    return lesser(last_, is_float_
                             ? read_float(position)
                             : denominator_.quotient(position * numerator_.value() + offset_));
  }

  // The first position that reads `index` or beyond, or `positions` if none does.
  JAXPAD_INLINE Index first_position(Index index) const {
    if (index > last_) return positions_;
    if (is_float_) return search_float(index);
    const Index distance = index * denominator_.value() - offset_;
    return distance <= 0 ? 0 : lesser<Index>(numerator_.quotient(distance - 1) + 1, positions_);
  }

  template <class Visit>
  JAXPAD_INLINE void for_each_reader(Index index, Visit visit) const {
    const Index end = first_position(index + 1);
    for (Index position = first_position(index); position < end; ++position) {
      visit(Index{0}, position);
    }
  }

 private:
  JAXPAD_INLINE Index read_float(Index position) const {
    return static_cast<Index>((static_cast<float>(position) + half_) * step_);
  }

  // The three roundings in read_float and the four here move the answer by less than 2^-20 of
  // index / step, so a bisection of that margin is exact, and takes a step or two.
  JAXPAD_INLINE Index search_float(Index index) const {
    const float guess = lesser(index * inverse_step_, 2 * static_cast<float>(positions_));
    Index end = lesser(static_cast<Index>(guess * (1 + 0x1p-20f)) + 1, positions_);
    Index begin = lesser(static_cast<Index>(greater(guess * (1 - 0x1p-20f) - half_, 0.f)), end);
    JAXPAD_DEVICE_UNROLL(1)
    while (begin < end) {
      const Index middle = (begin + end) >> 1;
      read_float(middle) < index ? begin = middle + 1 : end = middle;
    }
    return begin;
  }

  bool is_float_ = false;
  Index last_ = 0, positions_ = 0, offset_ = 0;
  Divisor<Index> numerator_, denominator_;
  float half_ = 0, step_ = 1, inverse_step_ = 1;
};

// Any rule. A pass-through axis is a window of one tap.
template <class Index>
struct Rule {
  bool is_nearest = false;
  WindowRule<Index> window;
  NearestRule<Index> nearest;

  Rule() = default;

  // Index must hold largest_intermediate(spec).
  explicit Rule(const RuleSpec& spec) : is_nearest(spec.resizes()), window(spec), nearest(spec) {}

  JAXPAD_INLINE Index read(Index tap, Index position) const {
    return is_nearest ? nearest.read(tap, position) : window.read(tap, position);
  }

  template <class Visit>
  JAXPAD_INLINE void for_each_reader(Index index, Visit visit) const {
    is_nearest ? nearest.for_each_reader(index, visit) : window.for_each_reader(index, visit);
  }
};

// A bound on every number that a rule computes on the way. A double, so that it cannot overflow.
inline double largest_intermediate(const RuleSpec& spec) {
  const double size = spec.size, positions = spec.positions, taps = spec.taps;
  if (spec.kind == Kind::kNearest) {
    return greater(positions * spec.numerator + spec.offset, (size + 1) * spec.denominator);
  }
  if (spec.kind == Kind::kFloatNearest)
    return 4 * (size + (positions + 1) * greater(spec.step, 1.f));
  const double reach = positions * spec.stride + taps * spec.dilation + greater(spec.lo, -spec.lo);
  const int64_t lattice = std::gcd(spec.stride, spec.dilation), tap_step = spec.stride / lattice;
  const double residues = spec.dilation == lattice ? 0 : double(tap_step) * tap_step;
  const double steps = double(tap_step) * (spec.dilation / lattice);
  return 2 * (reach + 2 * size) + residues + steps;
}

}  // namespace jaxpad
