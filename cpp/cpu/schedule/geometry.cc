#include "cpu/schedule/geometry.h"

#include <algorithm>

namespace jaxpad::cpu {

double terms_per_element(const Geometry& geometry, int first_dim) {
  double terms = 1;
  if (geometry.plan.gathers()) return terms;
  for (size_t axis = first_dim; axis < geometry.plan.axes.size(); ++axis) {
    const RuleSpec& rule = geometry.plan.axes[axis].rule;
    terms *= std::max(1.0, double(rule.taps) * rule.positions / rule.size);
  }
  return terms;
}

Geometry::Geometry(Plan given) : plan(std::move(given)) {
  const int rank = static_cast<int>(plan.axes.size());
  if (plan.gathers()) {
    dims = plan.cell_dims;
  } else {
    for (int axis = 0; axis < rank; ++axis)
      dims.push_back({axis, false, plan.axes[axis].rule.size});
  }
  dims.push_back({rank, false, 1});
  plan.axes.emplace_back();
  for (const Axis& axis : plan.axes) rules.emplace_back(axis.rule);
  partners.assign(dims.size(), -1);
  for (size_t a = 0; a < dims.size(); ++a) {
    for (size_t b = 0; b < dims.size(); ++b) {
      if (a != b && dims[a].axis == dims[b].axis) partners[a] = static_cast<int>(b);
    }
  }
}

double most_terms(const Geometry& geometry, int first_dim) {
  if (geometry.plan.gathers()) return 1;
  double terms = 1;
  for (const Axis& axis : std::span(geometry.plan.axes).subspan(first_dim)) {
    const RuleSpec& rule = axis.rule;
    const double usual = double(rule.taps) * rule.positions / rule.size;
    const double outside = 1 - double(rule.size) / rule.span();
    const double at_end =
        rule.resizes() ? rule.positions - NearestRule<int64_t>(rule).first_position(rule.size - 1)
                       : 0;
    terms *= std::max({1.0, usual, at_end, clamps(rule.mode) ? usual * rule.size * outside : 0});
  }
  return terms;
}

}  // namespace jaxpad::cpu
