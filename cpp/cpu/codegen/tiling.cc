#include "cpu/codegen/tiling.h"

#include <algorithm>
#include <bit>
#include <set>

#include "cpu/codegen/loads.h"

namespace jaxpad::cpu {

Tiling::Tiling(const Geometry& geometry, const Schedule& schedule, int shuffle_bytes)
    : lanes_(shuffle_bytes / geometry.plan.extra_width()) {
  list_sides(geometry, schedule);
  // Start from the target's own order, and move one bit at a time for as long as that helps.
  int spare = std::countr_zero<unsigned>(lanes_);
  for (Side& side : sides_) {
    for (; spare > 0 && side.extent() < side.length; --spare) ++side.bits;
  }
  shuffles_ = estimate(geometry, schedule, shuffle_bytes);
  for (std::vector<Side> start; start != sides_;) {
    start = sides_;
    for (size_t from = 0; from < start.size(); ++from) {
      for (size_t to = 0; to < start.size(); ++to) {
        if (from == to || start[from].bits == 0 || start[to].tiles() == 1) continue;
        Tiling trial = *this;
        trial.sides_ = start;
        --trial.sides_[from].bits, ++trial.sides_[to].bits;
        trial.shuffles_ = trial.estimate(geometry, schedule, shuffle_bytes);
        if (trial.shuffles_ < shuffles_) *this = trial;
      }
    }
  }
}

int64_t Tiling::slots() const {
  int64_t slots = lanes_;
  for (const Side& side : sides_) slots *= side.tiles();
  return slots;
}

int64_t Tiling::slot_of(int64_t element) const {
  int64_t slot = 0, lane_stride = 1, tile_stride = lanes_;
  for (const Side& side : sides_) {
    const int64_t at = element % side.dim_end / side.stride % side.length;
    slot += (at & (side.extent() - 1)) * lane_stride + (at >> side.bits) * tile_stride;
    lane_stride <<= side.bits, tile_stride *= side.tiles();
  }
  return slot;
}

int64_t Tiling::element_at(int64_t slot) const {
  int64_t lane = slot % lanes_, tile = slot / lanes_, element = 0;
  for (const Side& side : sides_) {
    const int64_t at = (tile % side.tiles() << side.bits) + (lane & (side.extent() - 1));
    lane >>= side.bits, tile /= side.tiles();
    element += at * side.stride;
    if (at >= side.length || element >= side.dim_end) return -1;
  }
  return lane == 0 ? element : -1;
}

void Tiling::list_sides(const Geometry& geometry, const Schedule& schedule) {
  int64_t stride = 1, length = 1;
  for (int dim = geometry.rank() - 1; dim >= schedule.split; --dim) {
    length *= dim == schedule.split ? schedule.chunk : geometry.dims[dim].size;
    if (dim > schedule.split && geometry.dims[dim].is_tap && geometry.dims[dim - 1].is_tap)
      continue;
    const RuleSpec& rule = geometry.axis(dim).rule;
    const int64_t phases = geometry.plan.gathers() ? 1 : std::min(rule.stride, length);
    if (phases > 1) sides_.push_back({stride, phases, stride * length});
    if (length > phases) {
      sides_.push_back({stride * phases, ceil_div(length, phases), stride * length});
    }
    stride *= std::exchange(length, 1);
  }
}

// From one shuffle of each pass, in the middle of the target.
double Tiling::estimate(const Geometry& geometry, const Schedule& schedule,
                        int shuffle_bytes) const {
  const int width = geometry.target_width;
  std::vector<int64_t> start(geometry.dims.size());
  for (int dim = 0; dim < schedule.split; ++dim) start[dim] = geometry.dims[dim].size / 2;
  start[schedule.split] = (schedule.lines_per_slab - 1) / 2 * schedule.chunk;
  int64_t middle = 0;
  for (const Side& side : sides_) middle += (side.tiles() - 1) / 2 * side.extent() * side.stride;

  std::vector<std::vector<Term>> terms(lanes_);
  LineTerms line(geometry, schedule.split, start);
  for (int lane = 0; lane < lanes_; ++lane)
    line.list(element_at(slot_of(middle) + lane), terms[lane]);
  const size_t loads = find_loads(terms, shuffle_bytes / geometry.source_width).size();

  std::set<int64_t> scratch_loads;
  const int moved_lanes = shuffle_bytes / width;
  for (int i = 0; i < moved_lanes; ++i) scratch_loads.insert(slot_of(middle + i) / moved_lanes);
  const double moved = ceil_div<int64_t>(schedule.line_elements(), moved_lanes);
  return slots() / lanes_ * loads * schedule.mean_rows(geometry) + moved * scratch_loads.size();
}

}  // namespace jaxpad::cpu
