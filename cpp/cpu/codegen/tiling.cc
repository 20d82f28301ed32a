#include "cpu/codegen/tiling.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "cpu/schedule/terms.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {

Boxes::Boxes(const Geometry& geometry, const Layout& layout, int vector_bytes)
    : lanes_(vector_bytes / geometry.plan.extra_width()) {
  list_sides(geometry, layout);
  // Start from the target's own order, and move one bit at a time for as long as that helps.
  int spare = std::countr_zero<unsigned>(lanes_);
  for (Side& side : sides_) {
    for (; spare > 0 && side.extent() < side.length; --spare) ++side.bits;
  }
  steps_ = estimate(geometry, layout, vector_bytes);
  for (std::vector<Side> start; start != sides_;) {
    start = sides_;
    for (size_t from = 0; from < start.size(); ++from) {
      for (size_t to = 0; to < start.size(); ++to) {
        if (from == to || start[from].bits == 0 || start[to].boxes() == 1) continue;
        Boxes trial = *this;
        trial.sides_ = start;
        --trial.sides_[from].bits, ++trial.sides_[to].bits;
        trial.steps_ = trial.estimate(geometry, layout, vector_bytes);
        if (trial.steps_ < steps_) *this = trial;
      }
    }
  }
}

int64_t Boxes::slots() const {
  int64_t slots = lanes_;
  for (const Side& side : sides_) slots *= side.boxes();
  return slots;
}

int64_t Boxes::slot_of(int64_t element) const {
  int64_t slot = 0, lane_stride = 1, box_stride = lanes_;
  for (const Side& side : sides_) {
    const int64_t at = element % side.dim_end / side.stride % side.length;
    slot += (at & (side.extent() - 1)) * lane_stride + (at >> side.bits) * box_stride;
    lane_stride <<= side.bits, box_stride *= side.boxes();
  }
  return slot;
}

int64_t Boxes::element_at(int64_t slot) const {
  int64_t lane = slot % lanes_, box = slot / lanes_, element = 0;
  for (const Side& side : sides_) {
    const int64_t at = (box % side.boxes() << side.bits) + (lane & (side.extent() - 1));
    lane >>= side.bits, box /= side.boxes();
    element += at * side.stride;
    if (at >= side.length || element >= side.dim_end) return kPadding;
  }
  return lane == 0 ? element : kPadding;
}

void Boxes::list_sides(const Geometry& geometry, const Layout& layout) {
  int64_t stride = 1, length = 1;
  for (int dim = static_cast<int>(geometry.dims.size()) - 1; dim >= layout.swept; --dim) {
    length *= dim == layout.swept ? layout.chunk : geometry.dims[dim].size;
    if (dim > layout.swept && geometry.dims[dim].is_tap && geometry.dims[dim - 1].is_tap) continue;
    const RuleSpec& rule = geometry.plan.axes[geometry.dims[dim].axis].rule;
    const int64_t phases = geometry.plan.gathers() ? 1 : std::min(rule.stride, length);
    if (phases > 1) sides_.push_back({stride, phases, stride * length});
    if (length > phases) {
      sides_.push_back({stride * phases, ceil_div(length, phases), stride * length});
    }
    stride *= std::exchange(length, 1);
  }
}

// From one vector of each pass, in the middle of the target.
double Boxes::estimate(const Geometry& geometry, const Layout& layout, int vector_bytes) const {
  const Plan& plan = geometry.plan;
  const int width = byte_width(plan.target_type);
  if (slots() * width > kMaxStageBytes) return std::numeric_limits<double>::infinity();
  std::vector<int64_t> start(geometry.dims.size());
  for (int dim = 0; dim < layout.swept; ++dim) start[dim] = geometry.dims[dim].size / 2;
  start[layout.swept] = (layout.lines_per_sweep - 1) / 2 * layout.chunk;
  int64_t middle = 0;
  for (const Side& side : sides_) middle += (side.boxes() - 1) / 2 * side.extent() * side.stride;

  std::vector<std::vector<Term>> terms(lanes_);
  LineTerms line(geometry, layout.swept, start);
  for (int lane = 0; lane < lanes_; ++lane)
    line.list(element_at(slot_of(middle) + lane), terms[lane]);
  WindowFinder finder(vector_bytes / byte_width(plan.source_type));
  const auto windows = finder.cover(terms);
  if (!windows) return std::numeric_limits<double>::infinity();

  std::set<int64_t> stage_windows;
  const int moved_lanes = vector_bytes / width;
  for (int i = 0; i < moved_lanes; ++i) stage_windows.insert(slot_of(middle + i) / moved_lanes);
  const double moved = ceil_div<int64_t>(layout.line_elements(), moved_lanes);
  return slots() / lanes_ *
             (windows->size() * rows_per_line(geometry, layout) + kStepsPerStagedVector) +
         moved * stage_windows.size();
}

}  // namespace jaxpad::cpu
