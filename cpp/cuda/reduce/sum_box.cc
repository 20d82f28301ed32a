#include "cuda/reduce/sum_box.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <span>

#include "cuda/common/readers.h"

namespace jaxpad::cuda {
namespace {

using Order = std::vector<TiledDim*>;

// Enough to see whether a warp comes back to its sectors.
constexpr int kSampledTerms = 8;

// Only the order of the strides matters.
BoxAxis split(const Axis& axis) {
  const RuleSpec& rule = axis.rule;
  const int64_t period = rule.taps == 1 ? 1 : lesser(reader_period(axis), rule.size);
  return {.axis = axis,
          .low = {period, axis.tap_stride, axis.image_stride},
          .high = {ceil_div(rule.size, period), axis.position_stride, axis.image_stride * period}};
}

// Lanes go along the innermost axes, unless the last one's positions are the cells' neighbours.
SumBox arrange(const Plan& plan) {
  std::vector<Axis> axes = plan.axes;
  const auto spatial = std::ranges::stable_partition(axes, &Axis::passes_through);
  std::ranges::sort(axes.begin(), spatial.begin(), {}, [](const Axis& a) { return a.rule.size; });
  if (axes.back().tap_stride < axes.back().position_stride) axes.emplace_back();
  while (axes.size() < kNestedAxes) axes.insert(axes.begin(), Axis{});
  SumBox box;
  for (const Axis& axis : axes) box.axes.push_back(split(axis));
  return box;
}

// Innermost first.
Order order(SumBox& box, Stride stride) {
  Order dims;
  for (BoxAxis& axis : box.axes) {
    for (TiledDim* dim : {&axis.low, &axis.high}) {
      if (dim->size > 1) dims.push_back(dim);
    }
  }
  std::ranges::stable_sort(dims, {}, stride);
  return dims;
}

// The sectors that a direct warp's first few loads touch in the middle of the image, over the least
// that they could.
double direct_waste(const Plan& plan) {
  int64_t first = 0;
  for (const Axis& axis : plan.axes) first += axis.rule.size / 2 * axis.image_stride;
  std::array<int64_t, kWarpThreads * kSampledTerms> cells = {};
  bool is_fastest = true;  // the last spatial axis, whose readers a thread takes in a row
  for (const Axis& axis : plan.axes | std::views::reverse) {
    const ReaderAxis<int64_t> readers(axis);
    for (int thread = 0; thread < kWarpThreads; ++thread) {
      const TwoRuns<int64_t> runs = readers.two_runs(readers.index(first + thread));
      for (int n = 0; n < kSampledTerms; ++n) {
        cells[thread * kSampledTerms + n] +=
            readers.nth(runs, {}, is_fastest && n < runs.count ? n : 0).cell;
      }
    }
    is_fastest &= axis.passes_through();
  }
  std::ranges::sort(cells);
  const int sector_cells = kSectorBytes / byte_width(plan.source_type);
  double used = 1, sectors = 1;
  for (size_t i = 1; i < cells.size(); ++i) {
    used += cells[i] != cells[i - 1];
    sectors += cells[i] / sector_cells != cells[i - 1] / sector_cells;
  }
  return sectors * sector_cells / used;
}

// With the taps in front, a direct block takes a whole row of positions from one stride's rows.
bool has_long_rows(const Plan& plan) {
  const Axis& axis = plan.axes.back();
  return axis.position_stride == 1 && axis.rule.stride > 1 &&
         axis.rule.positions * byte_width(plan.source_type) >= kSectorBytes;
}

// A staged sum's time in instructions or in L1, over that of moving its bytes.
double staged_cost(const Plan& plan, const SumBox& box) {
  const BoxCost cost = is_weighted(plan.operation) ? kWeightedBoxCost : kPlainBoxCost;
  double terms = 1;
  for (const Axis& axis : plan.axes) terms *= cells_per_coordinate(axis.rule);
  double lanes = static_cast<double>(box.blocks()) * kBlockThreads;
  for (const BoxAxis& axis : box.axes) lanes *= axis.lanes;
  const double bytes = plan.cell_elements * byte_width(plan.source_type) +
                       plan.image_elements * byte_width(plan.target_type);
  const double instructions = greater<double>(lanes * (cost.per_element + cost.per_term * terms),
                                              plan.cell_elements * kBoxCostPerCell);
  return instructions / bytes / tuning.instructions_per_byte;
}

bool fits(const SumBox& box) {
  int64_t indices = 0;
  for (const BoxAxis& axis : box.axes) indices += axis.indices();
  return greater(indices, box.threads()) <= kBlockThreads;
}

// Widens a dimension as near to `wanted` as fits, in even tiles. Returns whether it grew.
bool grow(const SumBox& box, TiledDim& dim, int64_t wanted) {
  const int64_t before = dim.extent;
  dim.extent = std::min({wanted, dim.size, kBlockThreads / (box.threads() / before)});
  while (dim.extent > before && !fits(box)) dim.extent -= ceil_div<int64_t>(dim.extent, 8);
  dim.extent = dim.extent > before ? greater(ceil_div(dim.size, dim.tiles()), before) : before;
  return dim.extent > before;
}

void grow_run(const SumBox& box, const Order& dims, int64_t elements) {
  for (TiledDim* dim : dims) {
    grow(box, *dim, elements);
    if (dim->extent < dim->size) return;
    elements = ceil_div(elements, dim->size);
  }
}

// A window that crosses a box's side shares its sectors with the next box, so keep boxes square.
void grow_sides(SumBox& box) {
  Order sides;
  for (BoxAxis& axis : box.axes) {
    if (rotation_period(axis.axis) > 1 && axis.low.tiles() == 1) sides.push_back(&axis.high);
  }
  while (!sides.empty()) {
    const auto side = std::ranges::min_element(sides, {}, &TiledDim::extent);
    TiledDim& dim = **side;
    if (dim.tiles() == 1 || !grow(box, dim, ceil_div(dim.size, dim.tiles() - 1))) sides.erase(side);
  }
}

}  // namespace

std::optional<SumBox> plan_sum_box(const Plan& plan) {
  // Spares a small call the planning.
  if (ceil_div<int64_t>(plan.image_elements, kBlockThreads) < tuning.blocks_to_fill) {
    return std::nullopt;
  }
  const auto resizes = [](const Axis& axis) { return axis.rule.resizes(); };
  const bool overlaps = std::ranges::any_of(
      plan.axes, [](const Axis& axis) { return cells_per_coordinate(axis.rule) > 1; });
  if (!overlaps || std::ranges::any_of(plan.axes, resizes) || has_long_rows(plan)) {
    return std::nullopt;
  }
  const double direct_cost = direct_waste(plan) / tuning.stage_from_sectors;
  if (direct_cost <= 1) return std::nullopt;

  SumBox box = arrange(plan);
  const std::span outer(box.axes.begin(), box.axes.end() - kNestedAxes);
  if (box.axes.size() > kMaxBoxAxes || (!outer.empty() && !outer.back().axis.passes_through())) {
    return std::nullopt;
  }
  const Order source = order(box, kSource);
  const Order target = order(box, kTarget);
  box.axes.rbegin()[1].lanes = kBoxLanes;
  box.axes.rbegin()[2].lanes = box_rows(byte_width(plan.source_type), is_weighted(plan.operation));
  for (BoxAxis& axis : box.axes) axis.high.size = ceil_div<int64_t>(axis.high.size, axis.lanes);
  // The more terms an element has, the less it matters how it is stored.
  const int64_t terms = ceil_div(plan.cell_elements, plan.image_elements);
  const int64_t stored_bytes =
      std::bit_ceil<uint64_t>(lesser<int64_t>(kLineBytes / terms, kSectorBytes));
  grow_run(box, target, stored_bytes / byte_width(plan.target_type));
  grow_run(box, source, kLineBytes / byte_width(plan.source_type));
  grow_sides(box);
  for (TiledDim* dim : source) grow(box, *dim, dim->size);

  if (box.blocks() < tuning.blocks_to_fill || staged_cost(plan, box) >= direct_cost) {
    return std::nullopt;
  }
  return box;
}

}  // namespace jaxpad::cuda
