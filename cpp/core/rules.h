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

enum class Kind : int32_t { kThrough, kWindow, kNearest, kCount };
inline constexpr const char* kKindNames[] = {"through", "window", "nearest"};

// A rule's numbers, as they come from Python. The defaults read every index once, in order.
struct RuleSpec {
  Kind kind = Kind::kThrough;
  int64_t size = 1, positions = 1, taps = 1;
  // Window: boundary(position * stride + tap * dilation - lo).
  int64_t stride = 1, dilation = 1, lo = 0;
  Mode mode = Mode::kConstant;
  // Nearest: (position * numerator + offset) / denominator.
  int64_t numerator = 1, offset = 0, denominator = 1;

  // How many coordinates lie between a window rule's first and last cell, both included.
  int64_t span() const { return (positions - 1) * stride + (taps - 1) * dilation + 1; }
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

template <class Index>
struct NearestRule {
  Index positions = 0, offset = 0;
  Divisor<Index> numerator, denominator;

  NearestRule() = default;

  explicit NearestRule(const RuleSpec& spec)
      : positions(static_cast<Index>(spec.positions)),
        offset(static_cast<Index>(spec.offset)),
        numerator(spec.numerator),
        denominator(spec.denominator) {}

  JAXPAD_INLINE Index read(Index /*tap*/, Index position) const {
    return denominator.quotient(position * numerator.value() + offset);
  }

  // The first position that reads `index` or beyond.
  JAXPAD_INLINE Index first_position(Index index) const {
    const Index distance = index * denominator.value() - offset;
    return distance <= 0 ? 0 : lesser<Index>(numerator.quotient(distance - 1) + 1, positions);
  }

  template <class Visit>
  JAXPAD_INLINE void for_each_reader(Index index, Visit visit) const {
    const Index end = first_position(index + 1);
    for (Index position = first_position(index); position < end; ++position) {
      visit(Index{0}, position);
    }
  }
};

// Either rule. A pass-through axis is a window of one tap.
template <class Index>
struct Rule {
  bool is_nearest = false;
  WindowRule<Index> window;
  NearestRule<Index> nearest;

  Rule() = default;

  // Index must hold largest_intermediate(spec).
  explicit Rule(const RuleSpec& spec)
      : is_nearest(spec.kind == Kind::kNearest), window(spec), nearest(spec) {}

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
  const double reach = positions * spec.stride + taps * spec.dilation + greater(spec.lo, -spec.lo);
  const int64_t lattice = std::gcd(spec.stride, spec.dilation), tap_step = spec.stride / lattice;
  const double residues = spec.dilation == lattice ? 0 : double(tap_step) * tap_step;
  const double steps = double(tap_step) * (spec.dilation / lattice);
  return 2 * (reach + 2 * size) + residues + steps;
}

}  // namespace jaxpad
