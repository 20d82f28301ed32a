#include "cpu/resize/schedule.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/resize/kernels.h"

namespace jaxpad::resize::cpu {
namespace {

// Costs are rough counts of cycles.
constexpr double kImpossible = std::numeric_limits<double>::infinity();
constexpr double kCostPerTile = 1500;
// Memory is slow to start on each new stretch of the source or the target.
constexpr double kCostPerStretch = 100, kCostPerByte = 0.1;
// A tile between two passes should stay well inside the second-level cache. Each doubling beyond
// this size costs more for each byte.
constexpr double kScratchBytes = 160 << 10, kCostPerSpilledByte = 0.04;
// The next tile's source and target fit there too if they are under this size, and threads then
// share the work evenly. That is worth a little more cost.
constexpr double kTileBytes = 384 << 10, kCostRatioToShrink = 1.15;

class Scheduler {
 public:
  Scheduler(const Plan& plan, int lanes, int max_windows)
      : plan_(plan), rank_(plan.axes.size()), lanes_(lanes), max_windows_(max_windows) {
    for (int axis = 0; axis < rank_; ++axis) {
      smaller_[axis] = lesser(plan.axes[axis].size, plan.axes[axis].outputs);
    }
  }

  Schedule schedule() {
    std::array<Pass, kMaxAxes> cheapest;
    const auto cost_per_input = [&](int axis) {
      cheapest[axis] = choose_loop(axis);
      return whole_cost(cheapest[axis]) * smaller_[axis] / plan_.axes[axis].size;
    };
    for (int axis : order_axes(plan_, cost_per_input)) passes_.push_back(cheapest[axis]);
    // The loops along lines take sums only. A tile skips the first copy if it can.
    if (needs_sums(passes_.front())) passes_.insert(passes_.begin(), {Loop::kCopy, -1});
    if (passes_.back().loop != Loop::kCombine && plan_.target != plan_.sum) {
      passes_.push_back({Loop::kCopy, -1});
    }

    Extents tile = choose_tile(
        plan_, [&](const Extents& tile) { return tile_cost(tile); },
        [&](const Extents& tile, double growth) {
          return growth < (traffic(tile) > kTileBytes ? kCostRatioToShrink : 1);
        });
    int64_t tiles = 1, scratch = 0, cycles = 0;
    for (int axis = 0; axis < rank_; ++axis) {
      // Tiles of whole periods all have the same tables.
      const Band& band = plan_.axes[axis];
      if (band.repeats > 0 && tile[axis] > band.denominator && 4 * tile[axis] < band.outputs) {
        tile[axis] = ceil_div(tile[axis], band.denominator) * band.denominator;
      }
      tiles *= ceil_div(band.outputs, tile[axis]);
    }
    for_each_pass(tile, [&](const Pass& pass, const Extents& before, const Extents& after) {
      cycles += pass_cost(pass, before, after);
      if (&pass != &passes_.back()) scratch = greater(scratch, product(after, 0, rank_));
    });
    const bool fits = traffic(tile) <= 2 * kTileBytes;
    return {passes_, tile, tiles, scratch, cycles, fits && !skips_most(), fits};
  }

 private:
  static bool needs_sums(const Pass& pass) {
    return pass.loop == Loop::kShuffle || pass.loop == Loop::kTranspose;
  }

  // True if most rows of a tile's source are never read, as when a narrow filter shrinks much.
  bool skips_most() const {
    const Pass& first = passes_.front();
    if (first.loop != Loop::kCombine) return false;
    const Band& band = plan_.axes[first.axis];
    return band.numerator / band.denominator > 2 * band.taps;
  }

  double vectors(int64_t elements) const { return ceil_div<int64_t>(elements, lanes_); }

  Pass choose_loop(int axis) const {
    const Band& band = plan_.axes[axis];
    const int64_t channels = product(smaller_, axis + 1, rank_);
    const bool is_innermost =
        axis == rank_ - 1 || (axis == rank_ - 2 && plan_.axes.back().passes_through());
    Pass best{Loop::kCombine, axis};
    const auto consider = [&](Pass pass) {
      if (whole_cost(pass) < whole_cost(best)) best = pass;
    };
    if (axis == rank_ - 1) consider({Loop::kDot, axis});
    if (is_innermost && channels < lanes_ && band.taps <= kMaxPlainTaps &&
        band.span(2) < (1 << 16)) {
      consider({Loop::kTranspose, axis});
      consider({Loop::kShuffle, axis, windows(band, channels)});
    }
    return best;
  }

  // The vectors that one tap of a vector of outputs reads from, or 0 if they are too many.
  int windows(const Band& band, int64_t channels) const {
    int64_t span = 0;
    // A tile starts at channel 0, so a vector starts only at some of the channels.
    for (int64_t channel = 0; channel < channels; channel += std::gcd(channels, lanes_)) {
      const int64_t outputs = lesser(ceil_div(channel + lanes_, channels), band.outputs);
      span = greater(span, (band.span(outputs) - band.taps + 1) * channels);
    }
    return vectors(span) <= max_windows_ ? vectors(span) : 0;
  }

  double whole_cost(const Pass& pass) const {
    Extents before = smaller_, after = smaller_;
    before[pass.axis] = plan_.axes[pass.axis].size,
    after[pass.axis] = plan_.axes[pass.axis].outputs;
    return pass_cost(pass, before, after);
  }

  double pass_cost(const Pass& pass, const Extents& before, const Extents& after) const {
    if (pass.loop == Loop::kCopy) return 1.5 * vectors(product(after, 0, rank_));
    const double taps = plan_.axes[pass.axis].taps, outputs = after[pass.axis];
    const int64_t lines = product(after, 0, pass.axis),
                  channels = product(after, pass.axis + 1, rank_);
    const double written = vectors(after[pass.axis] * channels);
    switch (pass.loop) {
      case Loop::kShuffle: {
        if (channels != product(smaller_, pass.axis + 1, rank_)) return kImpossible;
        const double per_tap = pass.windows == 0 ? lanes_ : pass.windows * (lines < 4 ? 2 : 1.2);
        return lines * (written * (taps * per_tap + 2) + 8);
      }
      case Loop::kTranspose: {
        if (channels != product(smaller_, pass.axis + 1, rank_)) return kImpossible;
        const double turned = vectors(before[pass.axis] * channels) + written;
        return vectors(lines) * (turned * lanes_ * 3 + outputs * channels * (0.5 * taps + 1)) +
               ceil_div<int64_t>(lines, kTransposedLines) * outputs * (1.5 * taps + 10);
      }
      case Loop::kDot:
        return lines * outputs * (vectors(taps) + std::fmod(taps, lanes_) * 2 + 25);
      default:
        return lines * (outputs * (vectors(channels) * (0.7 * taps + 1.5) + 1.5 * taps + 10) + 20);
    }
  }

  // Calls visit(pass, the extents before it, those after it).
  template <class Visit>
  void for_each_pass(const Extents& tile, Visit visit) const {
    Extents before = spans(plan_, tile), after = before;
    for (const Pass& pass : passes_) {
      if (pass.loop != Loop::kCopy) after[pass.axis] = tile[pass.axis];
      visit(pass, before, after);
      if (pass.loop != Loop::kCopy) before[pass.axis] = tile[pass.axis];
    }
  }

  double traffic(const Extents& tile) const {
    return 1.0 * product(spans(plan_, tile), 0, rank_) * byte_width(plan_.source) +
           product(tile, 0, rank_) * byte_width(plan_.target);
  }

  double tile_cost(const Extents& tile) const {
    double cost = kCostPerTile + kCostPerByte * traffic(tile) +
                  kCostPerStretch * stretches(plan_, spans(plan_, tile), tile);
    const auto spill = [&](double elements) {
      const double bytes = elements * byte_width(plan_.sum);
      return bytes > kScratchBytes ? bytes * kCostPerSpilledByte * std::log2(bytes / kScratchBytes)
                                   : 0;
    };
    for_each_pass(tile, [&](const Pass& pass, const Extents& before, const Extents& after) {
      cost += pass_cost(pass, before, after);
      if (&pass != &passes_.back()) cost += spill(product(after, 0, rank_));
      if (pass.loop == Loop::kShuffle) {  // its table
        cost += spill(product(after, pass.axis, rank_) * (plan_.axes[pass.axis].taps + 1.0) / 2);
      }
    });
    return cost;
  }

  const Plan& plan_;
  const int rank_;
  const int64_t lanes_, max_windows_;
  Extents smaller_;  // of each axis's two sizes
  std::vector<Pass> passes_;
};

}  // namespace

Schedule make_schedule(const Plan& plan, int lanes, int max_windows) {
  return Scheduler(plan, lanes, max_windows).schedule();
}

}  // namespace jaxpad::resize::cpu
