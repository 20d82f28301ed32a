// A plan, seen from its target's dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "core/plan.h"

namespace jaxpad::cpu {

// A plan with its rules prepared and its target's dimensions listed.
struct Geometry {
  explicit Geometry(Plan plan);

  Plan plan;
  std::vector<Rule<int64_t>> rules;
  // The last has size 1 and an axis of its own: sweeping it makes each element a line, which
  // is slow but needs no table, whatever the rules.
  std::vector<CellDim> dims;
  // In a gather, the dimension that shares each one's axis (tap with position), or -1.
  std::vector<int> partners;

  // How far a step along a dimension moves in the weights. In a sum that depends on the reader.
  int64_t weight_step(int dim) const {
    const bool counts = dims[dim].is_tap && is_weighted(plan.operation);
    return counts ? plan.axes[dims[dim].axis].weight_stride : 0;
  }
};

// How many terms the dimensions from `first_dim` on give an element, on average and at least 1.
double terms_per_element(const Geometry& geometry, int first_dim);

// About the most terms that those dimensions give one element: the corner of a wide edge pad.
double most_terms(const Geometry& geometry, int first_dim);

}  // namespace jaxpad::cpu
