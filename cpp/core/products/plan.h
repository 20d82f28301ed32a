// One window product, checked against its buffers.
//
// Three arrays meet in the sum of image[boundary(position * stride + tap * dilation - lo)] *
// weights[tap, position] * values[position]. A product reads two of them, and writes the derivative
// of that sum by the third, its *target*. Each of the three cases is the same loop over positions
// and taps, and they differ only in how the arrays are indexed.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/plan.h"

namespace jaxpad::products {

enum Operand : int { kImage, kWeights, kValues, kOperands };
// By target.
inline constexpr const char* kProductNames[] = {"window_spread", "window_dot", "window_sum"};

// Not counting pass-through axes of size 1. It keeps a CUDA kernel's parameters small.
inline constexpr int kMaxAxes = 12;

// Everything that a call says, none of it trusted.
//
// Every array has the rank of the patches, with size 1 on the axes that it lacks, and one more
// axis. That is 1 too, except in the target: there it cuts each sum into parts, which the caller
// adds up, so that a few long sums can be shared among threads.
struct Request {
  Operand target;
  // For each window: the axes of its positions and taps, then its size, positions, taps, stride,
  // dilation, lo and mode.
  std::span<const int64_t> windows;
  ArrayType arrays[kOperands];
};

inline constexpr int kWindowFields = 9;

// How one array is indexed along one axis of the loop. With
//   coordinate = start + position * step + tap * dilation
// the element is `coordinate * stride + tap * tap_stride` further on. A step of 0 means that the
// array has one element for all positions.
struct Access {
  int64_t step = 0, dilation = 0, stride = 0, tap_stride = 0;
  bool is_bounded = false;  // the coordinate goes through the axis's boundary

  JAXPAD_INLINE bool has_taps() const { return dilation != 0 || tap_stride != 0; }
};

// A pass-through axis is a window of one tap.
//
// Where the target is the image, the loop's positions are the image's elements, and the values
// slide. With a stride of s, the elements fall into s *phases*, each read by its own taps.
struct Axis {
  int64_t positions, taps, phases;  // the first two are the most that any phase has
  Access arrays[kOperands];
  WindowRule<int64_t> rule;
  Boundary<int64_t> boundary;
};

struct Plan {
  Operand target;
  Element elements[kOperands];
  Element sum;  // kF32, kF64, kU32 or kU64
  int64_t parts;
  int rank;  // at least 1
  Axis axes[kMaxAxes];
  int64_t sizes[kOperands];  // in elements, with all parts
};

using Arrays = std::array<void*, kOperands>;

// Calls visit(Sum{}) with the type of Plan::sum.
template <class Visit>
void visit_sum_type(Element sum, Visit visit) {
  if (sum == Element::kF32) return visit(float{});
  if (sum == Element::kF64) return visit(double{});
  sum == Element::kU32 ? visit(uint32_t{}) : visit(uint64_t{});
}

// The type in which the pieces of a long sum are added.
template <class Sum>
using TotalOf = std::conditional_t<std::is_same_v<Sum, float>, double, Sum>;

// The loop along one axis in one phase.
struct Range {
  int64_t positions, taps;
  int64_t start[kOperands];
  int64_t weight_offset;  // of the first tap
};

JAXPAD_INLINE Range phase_range(const Axis& axis, Operand target, int64_t phase) {
  const WindowRule<int64_t>& rule = axis.rule;
  if (target != kImage) return {axis.positions, axis.taps, {-rule.lo, 0, 0}, 0};
  const int64_t elements = ceil_div(rule.boundary.size - phase, rule.stride);
  // The first tap with tap * dilation = phase + lo (mod stride), if there is one.
  const int64_t residue = ((phase + rule.lo) % rule.stride + rule.stride) % rule.stride;
  const int64_t tap = rule.tap_step.remainder(rule.lattice.quotient(residue) * rule.inverse);
  if (rule.lattice.remainder(residue) != 0 || tap >= rule.taps) return {elements, 0, {phase}, 0};
  const int64_t position = (phase + rule.lo - tap * rule.dilation) / rule.stride;
  return {elements,
          ceil_div(rule.taps - tap, rule.tap_step.value()),
          {phase, position, position},
          tap * (axis.arrays[kWeights].tap_stride / rule.tap_step.value())};
}

// Throws std::invalid_argument unless every access that the plan describes lies in its buffer.
// No array may be empty, and where the target is the image, every mode must be constant.
Plan make_plan(const Request& request);

}  // namespace jaxpad::products
