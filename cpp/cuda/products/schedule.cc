#include "cuda/products/schedule.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include "cuda/common/tuning.h"

namespace jaxpad::products::cuda {
namespace {

using namespace jaxpad::cuda;

// Enough to hide memory's latency on a large GPU. With fewer, a long sum gets a larger team.
constexpr int64_t kThreadsToFill = 1 << 17;
// A member of a team adds at least this many terms, to pay for the sum over the team.
constexpr int64_t kLeastPacks = 2, kLeastNearTerms = 4, kLeastFarTerms = 32;

int floor_log2(int64_t n) {
  return std::bit_width(static_cast<uint64_t>(greater<int64_t>(n, 1))) - 1;
}

// The positions or the taps of one axis, where the target has them.
struct OutputDim {
  int axis;
  bool is_taps;
  int64_t size, target_stride;
  bool has_second;
};

class Scheduler {
 public:
  explicit Scheduler(const Plan& plan) : plan_(plan) {
    schedule_.first = first_operand(plan.target), schedule_.second = second_operand(plan.target);
    for (int number = 0; number < plan.rank; ++number) list_dims(number);
    std::ranges::sort(dims_, {}, &OutputDim::target_stride);
    std::stable_sort(schedule_.summed, schedule_.summed + schedule_.summed_count,
                     [&](int a, int b) { return term_distance(a) < term_distance(b); });
  }

  Schedule finish(int lanes, bool may_repeat) {
    if (lanes > 1) choose_packing(lanes);
    const bool packs_outputs = schedule_.lanes > 1 && schedule_.packing != Packing::kTerms;
    if (may_repeat && !packs_outputs) choose_repeats();
    number_items();
    choose_team();
    return schedule_;
  }

 private:
  const Access& access(int axis, Operand operand) const { return plan_.axes[axis].arrays[operand]; }

  bool is_window(int axis) const {
    return access(axis, kImage).is_bounded || access(axis, kValues).is_bounded;
  }

  void list_dims(int number) {
    const Axis& axis = plan_.axes[number];
    const Access &target = axis.arrays[plan_.target], &second = axis.arrays[schedule_.second];
    const int64_t size = plan_.target == kImage ? axis.rule.boundary.size : axis.positions;
    int64_t& terms = schedule_.terms[number] = target.step == 0 ? axis.positions : 1;
    if (target.step != 0 && size > 1) {
      dims_.push_back({number, false, size, target.stride, second.stride != 0});
    }
    if (plan_.target != kWeights) {
      terms *= axis.taps;
    } else if (axis.taps > 1) {
      dims_.push_back({number, true, axis.taps, target.tap_stride, false});
    }
    if (terms > 1) schedule_.summed[schedule_.summed_count++] = number;
  }

  // How far apart an axis's terms lie in the first operand, or else in the second.
  int64_t term_distance(int number) const {
    const Access& first = access(number, schedule_.first);
    if (first.stride == 0) return access(number, schedule_.second).stride;
    return first.stride *
           (access(number, plan_.target).step == 0 ? first.step : std::abs(first.dilation));
  }

  void choose_packing(int lanes) {
    for (int number = 0; number < plan_.rank; ++number) {
      const int64_t second = access(number, schedule_.second).stride,
                    target = access(number, plan_.target).stride;
      const bool pairs =
          second == 1 && plan_.elements[schedule_.first] == plan_.elements[schedule_.second];
      if (is_window(number) || plan_.axes[number].positions % lanes != 0 ||
          access(number, schedule_.first).stride != 1 || !(pairs || second == 0)) {
        continue;
      }
      if (target == 0 && pairs && schedule_.summed[0] == number) {
        schedule_.packing = Packing::kTerms, schedule_.terms[number] /= lanes;
      } else if (target == plan_.parts) {
        schedule_.packing = pairs ? Packing::kBoth : Packing::kFirst, dims_[0].size /= lanes;
      } else {
        continue;
      }
      schedule_.lanes = lanes, schedule_.lane_axis = number;
    }
  }

  // Takes the dimension and the count with the fewest loads for each product.
  void choose_repeats() {
    double least = 2;
    OutputDim* chosen = nullptr;
    for (OutputDim& dim : dims_) {
      if (dim.has_second || schedule_.terms[dim.axis] > 1 || dim.axis == schedule_.lane_axis ||
          (!dim.is_taps && is_window(dim.axis))) {
        continue;
      }
      for (const int repeats : kRepeats) {
        // A term's address costs about as much as two loads.
        const double loads = (repeats + 3.0) * ceil_div<int64_t>(dim.size, repeats) / dim.size / 2;
        if (loads < least) least = loads, chosen = &dim, schedule_.repeats = repeats;
      }
    }
    if (!chosen) return;
    schedule_.repeat_axis = chosen->axis, schedule_.repeats_taps = chosen->is_taps;
    chosen->size = ceil_div<int64_t>(chosen->size, schedule_.repeats);
  }

  void number_items() {
    // Those inside the innermost dimension that the second operand has are neighbours as it is.
    const auto outer = std::ranges::find(dims_, true, &OutputDim::has_second);
    const auto rereading =
        std::stable_partition(outer, dims_.end(), [](auto& dim) { return dim.has_second; });
    int64_t items = 1;
    for (auto dim = dims_.begin(); dim != dims_.end(); items *= dim++->size) {
      (dim->is_taps ? schedule_.taps : schedule_.positions)[dim->axis] = {items, dim->size};
      (dim < rereading ? schedule_.distinct : schedule_.rereads) *= dim->size;
    }
    // Taps read the same image too, so they share a block. A short run would waste its last
    // threads.
    const int most = floor_log2(plan_.target == kWeights ? tuning.tap_run : tuning.channel_run);
    schedule_.run_bits =
        schedule_.rereads > 1 ? lesser(most, floor_log2(schedule_.distinct / 4)) : 0;
    const int64_t run = int64_t{1} << schedule_.run_bits;
    schedule_.slots = ceil_div(schedule_.distinct, run) * run * schedule_.rereads;
  }

  void choose_team() {
    Schedule& s = schedule_;
    if (s.summed_count == 0) return;
    const int inner = s.summed[0];
    const int64_t length = s.terms[inner], items = s.distinct * s.rereads;
    int64_t outer = 1;
    for (int i = 1; i < s.summed_count; ++i) outer *= s.terms[s.summed[i]];

    if (s.packing == Packing::kTerms) {
      s.near_bits = floor_log2(lesser<int64_t>(length / kLeastPacks, kLineBytes / kWidestAccess));
    } else if (has_neighbouring_terms(inner)) {
      s.near_bits = floor_log2(lesser<int64_t>(length / kLeastNearTerms, kWarpThreads));
    }
    const int64_t steps = ceil_div(length, int64_t{1} << s.near_bits);
    // Neighbouring threads keep a few neighbouring items, so that they read whole sectors.
    const int kept = s.near_bits > 0 ? s.near_bits : floor_log2(lesser<int64_t>(items, 8));
    const auto each = [&] { return steps * outer / (plan_.parts << s.far_bits); };
    while (s.far_bits + kept < kBlockBits && each() >= 2 * kLeastFarTerms &&
           (items * plan_.parts < kThreadsToFill >> (s.near_bits + s.far_bits) ||
            each() > kChainTerms * kMaxFloat32Chains / (4 * s.lanes))) {
      ++s.far_bits;
    }

    const int64_t sharers = plan_.parts << s.far_bits;
    const int64_t chain = kChainTerms / (s.packing == Packing::kTerms ? s.lanes : 1);
    const int64_t cuts = greater(ceil_div(steps, chain), lesser(steps, ceil_div(sharers, outer)));
    const int64_t segment_steps = ceil_div(steps, cuts);
    s.segment_terms = segment_steps << s.near_bits;
    s.inner_segments = ceil_div(length, s.segment_terms), s.segments = s.inner_segments * outer;
    s.segments_per_chain = chain / segment_steps;
    s.chains = ceil_div(ceil_div(s.segments, sharers), s.segments_per_chain);
  }

  // Whether threads read closer together on an axis's terms than on its outputs.
  bool has_neighbouring_terms(int number) const {
    const bool sums_taps = access(number, plan_.target).step != 0;
    const bool is_strided = plan_.target == kValues && plan_.axes[number].rule.stride >= 8;
    return schedule_.lanes == 1 && term_distance(number) <= 2 && (!sums_taps || is_strided);
  }

  const Plan& plan_;
  Schedule schedule_{};
  std::vector<OutputDim> dims_;
};

}  // namespace

Schedule make_schedule(const Plan& plan, int lanes, bool may_repeat) {
  return Scheduler(plan).finish(lanes, may_repeat);
}

}  // namespace jaxpad::products::cuda
