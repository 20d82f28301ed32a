#include "cpu/products/tiling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <vector>

#include "core/require.h"

namespace jaxpad::products {
namespace {

// What staging an element costs, in the time of one multiply-add of whole vectors: where the lanes
// are contiguous, where another axis is, and where none is.
constexpr double kCopyCost = 0.1, kTransposeCost = 0.25, kScalarCost = 1;
// And starting a run of lanes.
constexpr double kRunCost = 8;
// Starting to read somewhere else in memory costs as much as reading this many bytes.
constexpr double kJumpBytes = 256;
// The weights have a run for each tap. Up to this share, it pays to stage all with the same halo.
// Where the taps are neighbours in memory, it pays until the halo doubles them.
constexpr double kMaxHaloShare = 0.25;
// A chunk's lists of outputs and of terms share the cache with its tile.
constexpr int64_t kMaxListed = 4 << 10;

int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

bool has_lanes(const Tiling& tiling, int operand) {
  return tiling.plan.axes[tiling.lane_axis].arrays[operand].step != 0;
}

double lane_cost(const Plan& plan, const Axis& lane) {
  double products = 1, cost = 0;
  for (const Axis& axis : std::span(plan.axes, plan.rank)) {
    products *= double(axis.phases) * axis.positions * axis.taps;
  }
  for (int operand = 0; operand < kOperands; ++operand) {
    bool transposes = false;
    for (const Axis& axis : std::span(plan.axes, plan.rank)) {
      const Access& access = axis.arrays[operand];
      transposes |= (access.step * access.stride == 1 && axis.positions >= 4) ||
                    (access.tap_stride == 1 && axis.taps >= 3);
    }
    const Access& access = lane.arrays[operand];
    double each = access.step * access.stride == 1 ? kCopyCost
                  : transposes                     ? kTransposeCost
                                                   : kScalarCost;
    each += kRunCost / lane.positions;
    if (access.step == 0) each = operand == plan.target ? kScalarCost * lane.positions : kCopyCost;
    cost += each * plan.sizes[operand];
  }
  return cost + products / lane.positions * ceil_div<int64_t>(lane.positions, kLanes);
}

void choose_lanes_and_roles(Tiling& tiling) {
  const Plan& plan = tiling.plan;
  const auto cost = [&](const Axis& axis) { return lane_cost(plan, axis); };
  // Of two that cost the same, the later has its lanes closer together in memory.
  const auto axes = std::span(plan.axes, plan.rank) | std::views::reverse;
  tiling.lane_axis = &*std::ranges::min_element(axes, {}, cost) - plan.axes;

  const auto sharing = [&](Operand operand) {
    if (!has_lanes(tiling, operand)) return std::numeric_limits<double>::infinity();
    double outputs = 1;
    for (const Axis& axis : std::span(plan.axes, plan.rank)) {
      const Access &own = axis.arrays[operand], &target = axis.arrays[plan.target];
      if (target.step != 0 && own.step == 0) outputs *= axis.positions;
      if (target.has_taps() && !own.has_taps()) outputs *= axis.taps;
    }
    return outputs;
  };
  tiling.first = plan.target == kImage ? kValues : kImage;
  tiling.second = plan.target == kWeights ? kValues : kWeights;
  if (sharing(tiling.first) > sharing(tiling.second)) std::swap(tiling.first, tiling.second);
}

// A StagedAxis for an extent that may be too large to stage.
struct Runs {
  int64_t groups, length, period = 1, shift = 0;
  bool is_skewed = false;
};

Runs staged_runs(const Tiling& tiling, int number, int operand) {
  const Axis& axis = tiling.plan.axes[number];
  const Access& access = axis.arrays[operand];
  const int64_t positions = access.step == 0 ? 1 : tiling.cuts[number].positions.extent;
  const int64_t taps = access.has_taps() ? tiling.cuts[number].taps.extent : 1;
  const Runs apart{.groups = taps, .length = positions, .is_skewed = access.dilation != 0};
  if (taps == 1 || access.dilation == 0) return apart;
  const int64_t period = access.step == 1 ? 1 : axis.rule.tap_step.value();
  if (taps <= period) return apart;
  const int64_t shift = axis.rule.position_step.value(), halo = (taps - 1) / period * shift;
  if (access.tap_stride != 0) {
    const double share = access.tap_stride < access.stride ? 1 : kMaxHaloShare;
    return halo <= share * positions ? Runs{taps, positions + halo, 1, shift} : apart;
  }
  const bool is_smaller = double(period) * (positions + halo) <= double(taps) * positions;
  return is_smaller ? Runs{period, positions + halo, period, shift, true} : apart;
}

struct Estimate {
  double bytes = 0, cost = 0, terms = 1, outputs = 1;
};

Estimate estimate(const Tiling& tiling) {
  const Plan& plan = tiling.plan;
  Estimate total;
  double tiles = 1, chunks = 1;
  for (int number = 0; number < plan.rank; ++number) {
    const auto& [positions, taps, phases] = tiling.cuts[number];
    for (const Cut* cut : {&positions, &taps, &phases}) {
      (cut->is_summed ? chunks : tiles) *= cut->count;
      const bool is_lanes = cut == &positions && number == tiling.lane_axis;
      if (!is_lanes) (cut->is_summed ? total.terms : total.outputs) *= cut->extent;
    }
  }
  for (int operand = 0; operand < kOperands; ++operand) {
    const bool is_target = operand == plan.target;
    double elements = 1, contiguous = 1;
    Runs runs[kMaxAxes];
    for (int number = 0; number < plan.rank; ++number) {
      runs[number] = staged_runs(tiling, number, operand);
      int64_t length = runs[number].length;
      if (number == tiling.lane_axis && (is_target || has_lanes(tiling, operand))) {
        length = round_up(std::max(length, tiling.cuts[number].positions.extent), kLanes);
      }
      elements *= double(runs[number].groups) * length;
    }
    for (int i = 2 * plan.rank; i-- > 0;) {
      const auto [number, is_group] = tiling.staged[operand].order[i];
      const Access& access = plan.axes[number].arrays[operand];
      if ((is_group ? access.tap_stride : access.stride) == 0) continue;
      const Cut& cut = is_group ? tiling.cuts[number].taps : tiling.cuts[number].positions;
      contiguous *= cut.extent;
      if (cut.count > 1) break;
    }
    const double jumps = kJumpBytes / (contiguous * byte_width(plan.elements[operand]));
    total.bytes += elements * byte_width(plan.sum);
    total.cost += tiles * elements * (is_target ? (chunks + 1) / 2 + jumps : chunks * (1 + jumps));
  }
  return total;
}

// False if the cut cannot be made finer.
bool halve(Cut& cut, int64_t size, int64_t multiple) {
  const int64_t extent = round_up(ceil_div<int64_t>(cut.extent, 2), multiple);
  if (extent >= cut.extent) return false;
  cut.extent = extent, cut.count = ceil_div(size, extent);
  return true;
}

// Halves the extent that frees the most room for the least added traffic.
void shrink(Tiling& tiling, int64_t tile_bytes, const Estimate& now) {
  const auto excess = now.terms > kMaxListed                                ? &Estimate::terms
                      : now.bytes > tile_bytes || now.outputs <= kMaxListed ? &Estimate::bytes
                                                                            : &Estimate::outputs;
  Cut *best = nullptr, best_value;
  double best_price = std::numeric_limits<double>::infinity();
  for (int number = 0; number < tiling.plan.rank; ++number) {
    const Axis& axis = tiling.plan.axes[number];
    for (const bool is_taps : {false, true}) {
      Cut& cut = is_taps ? tiling.cuts[number].taps : tiling.cuts[number].positions;
      const Cut before = cut;
      const bool is_lanes = !is_taps && number == tiling.lane_axis;
      // An even count of positions can be taken in pairs.
      const int multiple = is_lanes ? kLanes : !is_taps && cut.extent > 2 ? 2 : 1;
      if (!halve(cut, is_taps ? axis.taps : axis.positions, multiple)) continue;
      const Estimate then = estimate(tiling);
      const double gain = now.*excess / then.*excess;
      const double price = gain > 1 ? (then.cost / now.cost - 1) / (gain - 1) : 1e300;
      if (price < best_price) best = &cut, best_value = cut, best_price = price;
      cut = before;
    }
  }
  require(best != nullptr, "no tile fits");
  *best = best_value;
}

// Returns the bytes that the staged arrays take.
int64_t lay_out(Tiling& tiling) {
  const Plan& plan = tiling.plan;
  const int64_t lanes = tiling.cuts[tiling.lane_axis].positions.extent;
  tiling.sums_per_element = tiling.sums_lanes() ? round_up(lanes, kLanes) : 1;
  int64_t bytes = 0;
  for (int operand = 0; operand < kOperands; ++operand) {
    StagedArray& staged = tiling.staged[operand];
    for (int number = 0; number < plan.rank; ++number) {
      const Runs runs = staged_runs(tiling, number, operand);
      staged.axes[number] = {
          .groups = int(runs.groups),
          .length = int(runs.length),
          .period = int(runs.period),
          .shift = int(runs.shift),
          .is_skewed = runs.is_skewed && runs.groups > 1,
          .is_reversed = runs.shift != 0 && plan.axes[number].arrays[operand].dilation < 0};
    }
    const std::span order(staged.order, 2 * plan.rank);
    std::ranges::stable_sort(order, {}, [&](StagedDim dim) {
      if (dim.is_group) return staged.axes[dim.axis].is_skewed ? -1 : 0;
      return dim.axis == tiling.lane_axis ? 1 : 0;
    });
    const int unit = has_lanes(tiling, operand) ? kLanes : 1;
    int64_t size = 1;
    for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
      StagedAxis& axis = staged.axes[dim->axis];
      const int extent = dim->is_group ? axis.groups : axis.length;
      // An odd pitch spreads the runs over a cache's sets.
      if (extent > 1 && size % (8 * unit) == 0 && has_lanes(tiling, operand)) size += unit;
      (dim->is_group ? axis.group_pitch : axis.pitch) = int(size);
      size = round_up(size * extent, unit);
    }
    staged.size = int(size);
    bytes += size * byte_width(plan.sum) * (operand == plan.target ? tiling.sums_per_element : 1);
  }
  return bytes;
}

// Neighbouring numbers go to tiles that lie close together in the target.
void number_tiles(Tiling& tiling) {
  const Plan& plan = tiling.plan;
  tiling.tiles = tiling.chunks = 1;
  const auto place = [&](Cut& cut) {
    int64_t& count = cut.is_summed ? tiling.chunks : tiling.tiles;
    cut.place = std::exchange(count, count * cut.count);
  };
  for (int number = plan.rank; number-- > 0;) {
    place(tiling.cuts[number].phases), place(tiling.cuts[number].taps);
  }
  // Tiles that differ on an axis that an operand lacks read the same piece of it, so they go first.
  // Summed lanes go last, so that their count seldom changes from one chunk to the next.
  const auto turn = [&](int number) {
    if (number == tiling.lane_axis && tiling.sums_lanes()) return 2;
    return std::ranges::count(plan.axes[number].arrays, 0, &Access::step) > 0 ? 0 : 1;
  };
  for (int pass = 0; pass < 3; ++pass) {
    for (int number = plan.rank; number-- > 0;) {
      if (turn(number) == pass) place(tiling.cuts[number].positions);
    }
  }
}

void list_loops(Tiling& tiling) {
  for (int i = 2 * tiling.plan.rank; i-- > 0;) {
    const auto [axis, is_taps] = tiling.staged[tiling.first].order[i];
    const Cut& cut = is_taps ? tiling.cuts[axis].taps : tiling.cuts[axis].positions;
    if (cut.extent == 1 || (!is_taps && axis == tiling.lane_axis)) continue;
    const Access& second = tiling.plan.axes[axis].arrays[tiling.second];
    const bool is_shared = !cut.is_summed && !(is_taps ? second.has_taps() : second.step != 0);
    tiling.loops[tiling.loop_count++] = {axis, is_taps, cut.is_summed, is_shared};
  }
  std::ranges::stable_partition(std::span(tiling.loops, tiling.loop_count), &Loop::is_shared);
}

// An array's dimensions in the order that memory has them, outermost first.
std::vector<StagedDim> memory_order(const Plan& plan, int operand) {
  std::vector<StagedDim> order(2 * plan.rank);
  for (size_t i = 0; i < order.size(); ++i) order[i] = {uint8_t(i / 2), i % 2 == 0};
  std::ranges::stable_sort(order, std::greater{}, [&](StagedDim dim) {
    const Access& access = plan.axes[dim.axis].arrays[operand];
    return dim.is_group ? access.tap_stride : access.stride;
  });
  return order;
}

}  // namespace

Tiling make_tiling(const Plan& plan, int64_t tile_bytes) {
  Tiling tiling{};
  tiling.plan = plan;
  choose_lanes_and_roles(tiling);
  for (int number = 0; number < plan.rank; ++number) {
    const Axis& axis = plan.axes[number];
    tiling.cuts[number] = {
        {.extent = axis.positions, .is_summed = axis.arrays[plan.target].step == 0},
        {.extent = axis.taps, .is_summed = plan.target != kWeights},
        {.count = axis.phases}};
  }
  for (int operand = 0; operand < kOperands; ++operand) {
    std::ranges::copy(memory_order(plan, operand), tiling.staged[operand].order);
  }
  while (true) {
    const Estimate now = estimate(tiling);
    if (now.bytes <= tile_bytes && now.terms <= kMaxListed && now.outputs <= kMaxListed) {
      Tiling laid_out = tiling;
      if (lay_out(laid_out) <= tile_bytes) {
        number_tiles(laid_out), list_loops(laid_out);
        return laid_out;
      }
    }
    shrink(tiling, tile_bytes, now);
  }
}

}  // namespace jaxpad::products
