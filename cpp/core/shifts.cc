#include "core/shifts.h"

#include <algorithm>
#include <numeric>

namespace jaxpad {
namespace {

// From this many passes over a repeating boundary's period, that beats the segments within it.
constexpr int kManyPeriods = 4;

Shift forward_nearest_shift(const RuleSpec& rule, int64_t at, int64_t distance) {
  const int64_t period = forward_period(rule);
  if (rule.kind == Kind::kNearest && distance % period == 0) {
    const int64_t room = std::max<int64_t>(rule.size * rule.denominator - rule.offset, 0);
    const int64_t end = std::min(ceil_div(room, rule.numerator), rule.positions);
    if (at < end) return {0, end, distance / period * inverse_period(rule)};
  }
  const int64_t clamped = NearestRule<int64_t>(rule).first_position(rule.size - 1);
  return at < clamped ? Shift{} : Shift{clamped, rule.positions, 0};
}

// Leaves out the indices whose readers the first or last position cuts short, or clamping adds to.
Shift inverse_nearest_shift(const RuleSpec& rule, int64_t at, int64_t distance) {
  if (rule.kind != Kind::kNearest) return {};
  const int64_t begin =
      std::max<int64_t>(rule.offset + rule.denominator - rule.numerator, 0) / rule.denominator;
  const int64_t end = std::min((rule.positions * rule.numerator + rule.offset) / rule.denominator,
                               rule.size - rule.overshoots());
  if (at < begin || at >= end) return {};
  return {begin, end, distance / inverse_period(rule) * forward_period(rule)};
}

}  // namespace

int64_t forward_period(const RuleSpec& rule) {
  if (rule.kind == Kind::kFloatNearest) return rule.positions;
  if (rule.resizes()) return rule.denominator / std::gcd(rule.numerator, rule.denominator);
  const int64_t period = Boundary<int64_t>(rule.mode, rule.size).period.value();
  return rule.span() > kManyPeriods * period ? period : 1;
}

int64_t inverse_period(const RuleSpec& rule) {
  if (rule.kind == Kind::kFloatNearest) return rule.size;
  return rule.resizes() ? rule.numerator / std::gcd(rule.numerator, rule.denominator) : rule.stride;
}

Shift forward_shift(const RuleSpec& rule, int64_t at, int64_t distance, Range others,
                    bool along_taps) {
  if (rule.resizes()) return forward_nearest_shift(rule, at, distance);
  const Boundary<int64_t> boundary(rule.mode, rule.size);
  const int64_t count = along_taps ? rule.taps : rule.positions;
  if (repeats(rule.mode) && distance % boundary.period.value() == 0) return {0, count, 0};

  // All the coordinates, from `first` to `last`, must stay on one segment of the boundary.
  const int64_t step = along_taps ? rule.dilation : rule.stride;
  const int64_t other_step = along_taps ? rule.stride : rule.dilation;
  const int64_t first = at * step + others.begin * other_step - rule.lo;
  const int64_t last = first + (others.end - 1 - others.begin) * other_step;
  const auto segment = boundary.segment(first);
  if (last >= segment.end) return {};
  return {std::max<int64_t>(at - (first - segment.begin) / step, 0),
          std::min(at + ceil_div(segment.end - last, step), count),
          segment.slope * distance * step};
}

Shift inverse_shift(const RuleSpec& rule, int64_t at, int64_t distance) {
  if (distance % inverse_period(rule) != 0) return {};
  if (rule.resizes()) return inverse_nearest_shift(rule, at, distance);
  const Boundary<int64_t> boundary(rule.overhang() > 0 ? rule.mode : Mode::kConstant, rule.size);
  // The coordinates that have cells, and those of them where no tap lacks its position.
  const Range span{-rule.lo, rule.span() - rule.lo};
  const Range full{span.begin + (rule.taps - 1) * rule.dilation - rule.stride + 1,
                   span.begin + rule.positions * rule.stride};

  const Coordinates<int64_t> own = boundary.coordinates(at, span.begin, span.end);
  if (own.progressions > 1 && own.mirror < own.end) return {};  // its readers move backwards
  if (own.first < own.end) {
    const int64_t last = own.first + (own.end - 1 - own.first) / own.step * own.step;
    if (own.first < full.begin || last >= full.end) return {};
  }

  // That stays so until a coordinate crosses an end of those ranges, or the boundary turns.
  Shift shift{0, rule.size, distance / rule.stride};
  const auto cut_before = [&](int64_t index) {
    index > at ? shift.end = std::min(shift.end, index)
               : shift.begin = std::max(shift.begin, index);
  };
  for (const int64_t coordinate : {span.begin, full.begin, full.end, span.end}) {
    cut_before(boundary.read(coordinate) + (boundary.segment(coordinate).slope < 0));
  }
  if (!fills(boundary.mode)) cut_before(1), cut_before(rule.size - 1);
  return shift;
}

}  // namespace jaxpad
