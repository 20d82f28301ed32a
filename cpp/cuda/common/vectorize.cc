#include "cuda/common/vectorize.h"

#include "cuda/common/memory.h"

namespace jaxpad::cuda {
namespace {

bool ends_in_same_axis(const Plan& plan) {
  return !plan.axes.empty() && plan.cell_dims.back().axis == std::ssize(plan.axes) - 1;
}

// The innermost stride stays 1, and all others are even.
void halve_stride(int64_t& stride) { stride = ceil_div<int64_t>(stride, 2); }

void halve_cells(Plan& plan) {
  plan.cell_elements /= 2;
  plan.cell_dims.back().size /= 2;
  for (Axis& axis : plan.axes) halve_stride(axis.position_stride), halve_stride(axis.tap_stride);
  if (plan.axes.back().passes_through() && plan.cell_dims.back().size == 1) {
    plan.axes.pop_back();
    plan.cell_dims.pop_back();
  }
}

}  // namespace

bool pair_elements(Plan& plan) {
  if (!ends_in_same_axis(plan)) return false;
  RuleSpec rule = plan.axes.back().rule;
  const bool along_taps = plan.cell_dims.back().is_tap;
  if (rule.resizes() || (along_taps && is_weighted(plan.operation))) return false;
  if (rule.overhang() > 0 && (clamps(rule.mode) || mirrors(rule.mode))) return false;

  int64_t& count = along_taps ? rule.taps : rule.positions;
  const int64_t step = along_taps ? rule.dilation : rule.stride;
  const int64_t other_count = along_taps ? rule.positions : rule.taps;
  int64_t& other_step = along_taps ? rule.stride : rule.dilation;
  if (other_count == 1) other_step = 2;
  if (step != 1 || (count | other_step | rule.lo | rule.size) % 2 != 0) return false;
  count /= 2, other_step /= 2, rule.lo /= 2, rule.size /= 2;

  plan.axes.back().rule = rule;
  plan.image_elements /= 2;
  for (Axis& axis : plan.axes) halve_stride(axis.image_stride);
  halve_cells(plan);
  return true;
}

bool pair_cells(Plan& plan) {
  if (!ends_in_same_axis(plan)) return false;
  RuleSpec& rule = plan.axes.back().rule;
  if (rule.kind != Kind::kNearest) return false;
  const int64_t factor = rule.denominator / rule.numerator;
  if (rule.denominator % rule.numerator != 0 || rule.offset >= rule.numerator || factor % 2 != 0 ||
      rule.positions != rule.size * factor) {
    return false;
  }
  rule = {.kind = factor == 2 ? Kind::kThrough : Kind::kNearest,
          .size = rule.size,
          .positions = rule.positions / 2,
          .denominator = factor / 2};
  halve_cells(plan);
  return true;
}

int vectorize(Plan& plan, const Buffers& buffers) {
  int bytes = byte_width(plan.source_type), target_bytes = byte_width(plan.target_type);
  while (bytes < kWidestAccess && is_aligned(buffers.source, 2 * bytes) &&
         is_aligned(buffers.target, 2 * target_bytes) && pair_elements(plan)) {
    bytes *= 2, target_bytes *= 2;
  }
  return bytes;
}

}  // namespace jaxpad::cuda
