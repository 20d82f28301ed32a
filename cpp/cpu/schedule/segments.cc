#include "cpu/schedule/segments.h"

#include <algorithm>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Up to `end` on the swept dimension, a line is the line before it with its source shifted.
struct Steady {
  int64_t end = 0, source_step = 0;
};

int64_t coordinate_step(const RuleSpec& rule, bool is_tap) {
  return is_tap ? rule.dilation : rule.stride;
}

// True if a gather passes over a repeating boundary's period many times.
bool laps_period(const Geometry& geometry, int axis) {
  const WindowRule<int64_t>& rule = geometry.rules[axis].window;
  return repeats(rule.boundary.mode) && rule.span > 4 * rule.boundary.period.value();
}

Steady steady_reads(const Geometry& geometry, const Layout& layout,
                    const std::vector<int64_t>& index, int64_t at) {
  const CellDim dim = geometry.dims[layout.swept];
  const Axis& axis = geometry.plan.axes[dim.axis];
  const RuleSpec& rule = axis.rule;
  const int64_t repeat = repeat_length(geometry, layout.swept);
  const bool is_nearest = rule.resizes();
  if (rule.kind == Kind::kFloatNearest || (is_nearest && rule.overshoots())) return {};
  if (layout.chunk % repeat == 0 && (is_nearest || laps_period(geometry, dim.axis))) {
    return {dim.size, is_nearest ? layout.chunk / repeat * rule.numerator * axis.image_stride : 0};
  }
  if (is_nearest) return {};

  // The lines repeat for as long as all their coordinates stay on one leg of the boundary.
  const int64_t step = coordinate_step(rule, dim.is_tap);
  int64_t first = at * step - rule.lo, reach = 0;
  if (const int partner = geometry.partners[layout.swept]; partner >= 0) {
    const int64_t partner_step = coordinate_step(rule, !dim.is_tap);
    if (partner < layout.swept) first += index[partner] * partner_step;
    if (partner > layout.swept) reach = (geometry.dims[partner].size - 1) * partner_step;
  }
  const auto leg = geometry.rules[dim.axis].window.boundary.segment(first);
  if (first + reach >= leg.end) return {};
  const int64_t length = std::min(ceil_div(leg.end - first - reach, step), dim.size);
  return {at + length, leg.slope * layout.chunk * step * axis.image_stride};
}

Steady steady_readers(const Geometry& geometry, const Layout& layout, int64_t at) {
  const int number = geometry.dims[layout.swept].axis;
  const Axis& axis = geometry.plan.axes[number];
  const RuleSpec& spec = axis.rule;
  const int64_t repeat = repeat_length(geometry, layout.swept);
  if (layout.chunk % repeat != 0 || spec.kind == Kind::kFloatNearest) return {};
  const int64_t source_step = layout.chunk / repeat * axis.position_stride;
  if (spec.kind == Kind::kNearest) {
    if (at * spec.denominator - spec.offset <= -spec.numerator) return {};
    return {geometry.rules[number].read(0, spec.positions - 1), source_step * spec.denominator};
  }

  // Coordinates in [full_begin, full_end) have every tap that their phase allows. An element's
  // readers change in kind only where the ends of that range, or of the span, fall on the image.
  const Boundary<int64_t>& boundary = geometry.rules[number].window.boundary;
  const int64_t begin = -spec.lo, end = begin + spec.span();
  const int64_t full_begin = begin + (spec.taps - 1) * spec.dilation - spec.stride + 1;
  const int64_t full_end = begin + spec.positions * spec.stride;
  int64_t change = spec.size;
  const auto changes_at = [&](int64_t index) {
    if (index > at) change = std::min(change, index);
  };
  for (int64_t coordinate : {begin, full_begin, full_end, end}) {
    changes_at(boundary.read(coordinate));
    if (!fills(spec.mode)) changes_at(boundary.read(coordinate) + 1);  // if mirrored
  }
  if (!fills(spec.mode)) changes_at(1), changes_at(spec.size - 1);
  if (at + 2 * layout.chunk > change) return {};
  bool shifts = true;
  boundary.for_each_coordinate(at, begin, end, [&](int64_t coordinate) {
    shifts &= coordinate >= full_begin && coordinate < full_end;
    shifts &= boundary.segment(coordinate).slope == 1;
  });
  return shifts ? Steady{change, source_step} : Steady{};
}

}  // namespace

int64_t repeat_length(const Geometry& geometry, int dim) {
  const int axis = geometry.dims[dim].axis;
  const RuleSpec& rule = geometry.plan.axes[axis].rule;
  const bool gathers = geometry.plan.gathers();
  if (rule.kind == Kind::kNearest) return gathers ? rule.denominator : rule.numerator;
  if (!gathers) return rule.stride;
  return laps_period(geometry, axis) ? geometry.rules[axis].window.boundary.period.value() : 1;
}

Straddle make_straddle(const Geometry& geometry, int dim) {
  const CellDim own = geometry.dims[dim], partner = geometry.dims[geometry.partners[dim]];
  const Axis& axis = geometry.plan.axes[own.axis];
  const int64_t step = coordinate_step(axis.rule, own.is_tap);
  const int64_t reach = (partner.size - 1) * coordinate_step(axis.rule, partner.is_tap);
  const int64_t room = axis.rule.size - 1 - reach + axis.rule.lo;
  const int64_t first = ceil_div(std::max<int64_t>(axis.rule.lo, 0), step);
  const int64_t last = std::min(room < 0 ? -1 : room / step, own.size - 1);
  if (last <= first) return {dim, own.size, 0, 0, 0};
  return {dim, own.size, first, last, step * axis.image_stride};
}

std::vector<Stretch> list_stretches(const Geometry& geometry, const Layout& layout,
                                    int64_t variant) {
  std::vector<Stretch> sweep;
  if (layout.drift) {
    for (int64_t line : layout.drift->models()) sweep.push_back({line, 1, 0});
    return sweep;
  }
  const std::vector<int64_t> index = layout.representative(geometry, variant);
  for (int64_t line = 0; line < layout.lines_per_sweep && std::ssize(sweep) <= kMaxStretches;
       line += sweep.back().lines) {
    const int64_t at = line * layout.chunk;
    const Steady steady = geometry.plan.gathers() ? steady_reads(geometry, layout, index, at)
                                                  : steady_readers(geometry, layout, at);
    const int64_t lines =
        (std::min(steady.end, geometry.dims[layout.swept].size) - at) / layout.chunk;
    sweep.push_back(lines > 1 ? Stretch{line, lines, steady.source_step} : Stretch{line, 1, 0});
  }
  return sweep;
}

}  // namespace jaxpad::cpu
