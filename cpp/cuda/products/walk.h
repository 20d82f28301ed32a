// Where the terms of an item lie along one axis of a window product.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/products/schedule.h"

namespace jaxpad::products::cuda {

// Offsets are unsigned, because that of a term which is never read may wrap around.
template <class Index>
using Offset = std::make_unsigned_t<Index>;

template <class Index>
struct Walk {
  Index coordinate;  // in the first operand, of the first term
  Offset<Index> second;
  Index terms;
};

template <class Index>
struct DeviceAxis {
  jaxpad::cuda::Digit<Index> position, tap;  // of an item's number
  WindowRule<Index> rule;
  Boundary<Index> boundary;  // of the first operand
  bool spreads;              // a position is an element of the image
  Index lanes, terms;
  Offset<Index> first_stride, second_stride, second_tap_stride, target_stride, target_tap_stride;
  // From one term to the next.
  Index coordinate_step;
  Offset<Index> second_step;

  DeviceAxis() = default;

  DeviceAxis(const Plan& plan, const Schedule& schedule, int number) {
    const Axis& axis = plan.axes[number];
    const Access &first = axis.arrays[schedule.first], &second = axis.arrays[schedule.second],
                 &target = axis.arrays[plan.target];
    const WindowRule<int64_t>& wide = axis.rule;
    position = {schedule.positions[number].value, schedule.positions[number].count};
    tap = {schedule.taps[number].value, schedule.taps[number].count};
    rule = WindowRule<Index>(spec(axis));
    boundary = {axis.boundary.mode, axis.boundary.size};
    spreads = plan.target == kImage && first.is_bounded;
    lanes = number == schedule.lane_axis ? schedule.lanes : 1, terms = schedule.terms[number];
    first_stride = first.stride, second_stride = second.stride;
    second_tap_stride = second.tap_stride / (spreads ? wide.tap_step.value() : 1);
    target_stride = target.stride, target_tap_stride = target.tap_stride;
    const bool sums_positions = target.step == 0;
    coordinate_step = sums_positions ? wide.stride * lanes : first.dilation;
    second_step = sums_positions ? second.stride * lanes
                                 : second.tap_stride + second.dilation * second.stride;
  }

  // Stands for the summed axis of a product that has none.
  static DeviceAxis of_one_term() {
    DeviceAxis axis{};
    axis.boundary.size = axis.terms = 1;
    return axis;
  }

  static RuleSpec spec(const Axis& axis) {
    const WindowRule<int64_t>& rule = axis.rule;
    return {Kind::kWindow, rule.boundary.size, rule.positions, rule.taps,
            rule.stride,   rule.dilation,      rule.lo,        rule.boundary.mode};
  }

  JAXPAD_INLINE Offset<Index> target(Index item) const {
    return position.of(item) * lanes * target_stride + tap.of(item) * target_tap_stride;
  }

  JAXPAD_INLINE Walk<Index> walk(Index item) const {
    const Index at = position.of(item) * lanes;
    if (!spreads) return {rule.coordinate(tap.of(item), at), at * second_stride, terms};
    if (at < -rule.lo || at >= rule.span - rule.lo) return {0, 0, 0};
    const auto cell = rule.first_cell(at);
    if (!rule.holds(cell)) return {0, 0, 0};
    return {cell.position, cell.position * second_stride + cell.tap * second_tap_stride,
            1 + lesser(rule.tap_step.quotient(rule.taps - 1 - cell.tap),
                       rule.position_step.quotient(cell.position))};
  }
};

}  // namespace jaxpad::products::cuda
