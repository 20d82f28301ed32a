// A plan, seen from its target's dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "core/plan.h"

namespace jaxpad::cpu {

// The most cells that read one index. Exact where the windows pass the ends by little, else a
// bound.
int64_t most_readers(const RuleSpec& rule);

inline double mean_readers(const RuleSpec& rule) {
  return double(rule.taps) * rule.positions / rule.size;
}

struct Geometry {
  explicit Geometry(Plan plan);

  Plan plan;
  std::vector<Rule<int64_t>> rules;  // one for each of the plan's axes
  std::vector<CellDim> dims;         // the target's, at least one
  // In a gather, a window's taps and its positions are each other's partner. Else -1.
  std::vector<int> partners;
  int source_width, target_width;

  int rank() const { return static_cast<int>(dims.size()); }
  const Axis& axis(int dim) const { return plan.axes[dims[dim].axis]; }
  int64_t source_bytes() const { return plan.source_elements() * source_width; }
  int64_t target_bytes() const { return plan.target_elements() * target_width; }
  int64_t traffic_bytes() const { return source_bytes() + target_bytes(); }

  // The source's elements per image index in a gather, and else per position.
  int64_t source_stride(int dim) const {
    return plan.gathers() ? axis(dim).image_stride : axis(dim).position_stride;
  }

  // How far a step along a dimension moves in a gather's weights.
  int64_t weight_stride(int dim) const {
    return dims[dim].is_tap && is_weighted(plan.operation) ? axis(dim).weight_stride : 0;
  }

  // How many terms the dimensions from `first_dim` on give an element: on average, and at most.
  double mean_terms(int first_dim) const;
  double most_terms(int first_dim) const;
};

}  // namespace jaxpad::cpu
