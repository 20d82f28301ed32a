#include "cpu/schedule/geometry.h"

#include <algorithm>

#include "cpu/tuning.h"

namespace jaxpad::cpu {

int64_t most_readers(const RuleSpec& rule) {
  if (rule.resizes()) {
    // A float32 index is off by up to 2^-22 of the position.
    const double usual = rule.kind == Kind::kNearest ? ceil_div(rule.denominator, rule.numerator)
                                                     : 1 / rule.step + 1 + rule.positions * 0x1p-21;
    return std::max<int64_t>(
        std::min<double>(usual, rule.positions),
        rule.positions - NearestRule<int64_t>(rule).first_position(rule.size - 1));
  }
  const WindowRule<int64_t> window(rule);
  int64_t most = std::min(ceil_div(rule.taps, window.tap_step.value()),
                          ceil_div(rule.positions, window.position_step.value()));
  if (fills(rule.mode) || rule.overhang() == 0) return most;
  if (rule.overhang() > kMaxCountedOverhang) {
    const int64_t coordinates = clamps(rule.mode)
                                    ? (rule.size > 1 ? rule.overhang() + 1 : rule.span())
                                    : 2 * ceil_div(rule.span(), window.boundary.period.value());
    return std::min(double(most) * coordinates, double(rule.taps) * rule.positions);
  }
  for (int64_t i = 0; i < std::min(rule.overhang() + 1, rule.size); ++i) {
    for (const int64_t index : {i, rule.size - 1 - i}) {
      int64_t readers = 0;
      window.for_each_reader(index, [&](int64_t, int64_t) { ++readers; });
      most = std::max(most, readers);
    }
  }
  return most;
}

Geometry::Geometry(Plan given)
    : plan(std::move(given)),
      source_width(byte_width(plan.source_type)),
      target_width(byte_width(plan.target_type)) {
  if (plan.axes.empty()) plan.axes.emplace_back(), plan.cell_dims = {{0, false, 1}};
  for (const Axis& axis : plan.axes) {
    dims.push_back({rank(), false, axis.rule.size});
    rules.emplace_back(axis.rule);
  }
  if (plan.gathers()) dims = plan.cell_dims;
  partners.assign(rank(), -1);
  for (int a = 0; a < rank(); ++a) {
    for (int b = 0; b < rank(); ++b) {
      if (a != b && dims[a].axis == dims[b].axis) partners[a] = b;
    }
  }
}

double Geometry::mean_terms(int first_dim) const {
  double terms = 1;
  for (int dim = first_dim; dim < rank() && !plan.gathers(); ++dim) {
    terms *= std::max(1.0, mean_readers(axis(dim).rule));
  }
  return terms;
}

double Geometry::most_terms(int first_dim) const {
  double terms = 1;
  if (plan.gathers() || is_move(plan.operation) || plan.image_elements == 0) return terms;
  for (int dim = first_dim; dim < rank(); ++dim) terms *= most_readers(axis(dim).rule);
  return terms;
}

}  // namespace jaxpad::cpu
