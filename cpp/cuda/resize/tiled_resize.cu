// A block resizes one tile. Its first pass reads global memory, its last pass writes it, and what
// lies between two passes is in shared memory. Every tile has the same shape: the last one of an
// axis is moved back, and writes some of its neighbour's values again.
#include <cmath>
#include <optional>

#include "core/resize/tiling.h"
#include "cuda/common/conversions.h"
#include "cuda/common/launch.h"
#include "cuda/resize/resize.h"

namespace jaxpad::cuda {
namespace {

using resize::Extents;
using resize::product;

constexpr int kMaxTiledAxes = 9, kMaxPasses = 6;
// One thread adds all taps of an output, which keeps the error of a float32 sum under 1e-5.
constexpr int kMaxTaps = 128;
// With these, five blocks fit a multiprocessor.
constexpr int kScratchBytes = 32 << 10, kMaxTableEntries = 1024;
// Neighbours on the last axis that a thread takes at once, where their addresses allow it.
constexpr int kPack = 4;
// In elements read and written. A tile shrinks to this only to fill the device.
constexpr int64_t kSmallTile = 2 << 10;

// The outputs that share a thread's weights and the cost of finding its place.
JAXPAD_INLINE constexpr int repeats_of(int lanes) { return lanes == 1 ? 8 : 4; }

template <int kLanes, int kRepeats>
struct Shape {};

struct Axis {
  DeviceBand band;
  Divisor<int32_t> tiles;
  int32_t tile, span;  // a tile's outputs and inputs
  int32_t alignment;   // of its first input
  int32_t entries;     // where its part of the block's tables starts
};

struct Pass {
  struct Step {
    Divisor<int32_t> items;
    int32_t length;  // of an item
    int64_t source_stride, target_stride;
  };
  int32_t axis, items, lanes;
  int32_t source, target;  // places in the scratch memory
  Step steps[kMaxTiledAxes];
  // An item's repeats are as many steps apart as their axis has items, so threads stay neighbours.
  int32_t repeat_axis = -1, repeat_extent = 0;  // in steps
  int32_t source_repeat = 0, target_repeat = 0;
};

struct Tiling {
  int32_t rank, pass_count;
  int64_t tiles;
  Axis axes[kMaxTiledAxes];
  Pass passes[kMaxPasses];
};

template <class Source, class Target>
struct TiledResize {
  static constexpr const char* kFamily = "tiled_resize";
  static constexpr int kMinBlocks = 3;
  using Real = typename Source::Sum;

  struct Shared {
    alignas(kPack * sizeof(Real)) Real scratch[kScratchBytes / sizeof(Real)];
    int64_t begins[kMaxTiledAxes], starts[kMaxTiledAxes];  // the tile's first output and input
    // For each of its outputs on each axis: its weights, and its first input counted from `starts`.
    int64_t rows[kMaxTableEntries];
    int32_t firsts[kMaxTableEntries];
  };

  Tiling tiling;
  Source source_type;
  Target target_type;
  const typename Source::Stored* source;
  const Real* weights;
  typename Target::Stored* target;

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    block.each_thread([&](int thread) { locate(block.shared, block.index(), thread); });
    for (int index = 0; index < tiling.pass_count; ++index) {
      const Pass& pass = tiling.passes[index];
      const bool is_last = index + 1 == tiling.pass_count;
      block.each_thread([&](int thread) {
        index == 0 ? choose_items<true>(block.shared, pass, thread, is_last)
                   : choose_items<false>(block.shared, pass, thread, is_last);
      });
    }
  }

  template <bool kIsFirst>
  JAXPAD_DEVICE void choose_items(Shared& shared, const Pass& pass, int thread,
                                  bool is_last) const {
    const auto run = [&]<int kLanes, int kRepeats>(Shape<kLanes, kRepeats>) {
      JAXPAD_DEVICE_UNROLL(1)
      for (int item = thread; item < pass.items; item += kBlockThreads) {
        resize_item<kLanes, kRepeats, kIsFirst>(shared, pass, item, is_last);
      }
    };
    if constexpr (kIsCommon<Source>) {
      if (pass.repeat_axis >= 0) {
        return pass.lanes == 1 ? run(Shape<1, repeats_of(1)>{})
                               : run(Shape<kPack, repeats_of(kPack)>{});
      }
      if (pass.lanes == kPack) return run(Shape<kPack, 1>{});
    }
    run(Shape<1, 1>{});
  }

  JAXPAD_DEVICE void locate(Shared& shared, int tile, int thread) const {
    for (int index = tiling.rank - 1; index >= 0; --index) {
      const Axis& axis = tiling.axes[index];
      const DeviceBand& band = axis.band;
      const int digit = axis.tiles.remainder(tile);
      tile = axis.tiles.quotient(tile);
      if (thread >= (band.passes_through() ? 1 : axis.tile)) continue;
      const int64_t begin = lesser(int64_t{digit} * axis.tile, band.outputs - axis.tile);
      int64_t origin = band.first(begin) & -int64_t{axis.alignment};
      if (!band.wraps) origin = lesser(origin, band.size - axis.span);
      if (thread == 0) shared.begins[index] = begin, shared.starts[index] = band.wrapped(origin);
      if (band.passes_through()) continue;
      for (int output = thread; output < axis.tile; output += kBlockThreads) {
        shared.firsts[axis.entries + output] = band.first(begin + output) - origin;
        shared.rows[axis.entries + output] = band.row(begin + output);
      }
    }
  }

  // An item is a few outputs along the pass's axis, by kLanes along the last one, by kRepeats that
  // have the same weights.
  template <int kLanes, int kRepeats, bool kIsFirst>
  JAXPAD_DEVICE void resize_item(Shared& shared, const Pass& pass, int item, bool is_last) const {
    std::conditional_t<kIsFirst, int64_t, int> from = 0;
    int64_t to = 0;
    int output = 0, repeats = 1;
    JAXPAD_DEVICE_UNROLL(1)
    for (int index = tiling.rank - 1; index >= 0; --index) {
      const Pass::Step& step = pass.steps[index];
      const int rest = step.items.quotient(item), digit = item - rest * step.items.value();
      const int at = digit * step.length;
      item = rest;
      to += (is_last ? shared.begins[index] + at : at) * step.target_stride;
      if (kRepeats > 1 && index == pass.repeat_axis) {
        repeats = step.items.quotient(pass.repeat_extent - 1 - digit) + 1;
      }
      if (index == pass.axis) {
        output = at;
      } else {
        from += (kIsFirst ? tiling.axes[index].band.wrapped(shared.starts[index] + at) : at) *
                step.source_stride;
      }
    }

    using Values = Pack<Real, kLanes>;
    const Axis& axis = tiling.axes[pass.axis];
    const Pass::Step& along = pass.steps[pass.axis];
    const int taps = axis.band.taps, end = lesser(output + along.length, axis.tile);
    // A repeat past the end reads the last one again, so that no load needs a test.
    int offsets[kRepeats];
    JAXPAD_DEVICE_UNROLL()
    for (int r = 0; r < kRepeats; ++r) offsets[r] = lesser(r, repeats - 1) * pass.source_repeat;
    JAXPAD_DEVICE_UNROLL(1)
    for (; output < end; ++output, to += along.target_stride) {
      const Real* row = weights + shared.rows[axis.entries + output];
      const int first = shared.firsts[axis.entries + output];
      Values sums[kRepeats] = {};
      const auto add = [&](int tap, auto values_of) {
        const Real weight = load(row + tap);
        JAXPAD_DEVICE_UNROLL()
        for (int r = 0; r < kRepeats; ++r) {
          const Values values = values_of(offsets[r]);
          JAXPAD_DEVICE_UNROLL()
          for (int lane = 0; lane < kLanes; ++lane) {
            // A select, not a branch, so that the loads of several taps are in flight together.
            const Real sum = std::fma(values[lane], weight, sums[r][lane]);
            sums[r][lane] = weight != 0 ? sum : sums[r][lane];
          }
        }
      };
      if constexpr (kIsFirst) {
        const int64_t input = axis.band.wrapped(shared.starts[pass.axis] + first);
        const int room = lesser<int64_t>(axis.band.size - input, taps);
        const auto* straight = source + from + input * along.source_stride;
        const int64_t turn = axis.band.size * along.source_stride;
        JAXPAD_DEVICE_UNROLL((kRepeats > 1 ? 2 : 4))
        for (int tap = 0; tap < taps; ++tap) {
          const auto* at = straight + (tap * along.source_stride - (tap < room ? 0 : turn));
          add(tap, [&](int offset) {
            using Bits = Unit<sizeof(*at) * kLanes>;
            const Bits bits = load(reinterpret_cast<const Bits*>(advance(at, offset)));
            Values values;
            JAXPAD_DEVICE_UNROLL()
            for (int lane = 0; lane < kLanes; ++lane)
              values[lane] = widen_lane(source_type, bits, lane);
            return values;
          });
        }
      } else {
        const int stride = along.source_stride;
        const Real* at = shared.scratch + pass.source + from + first * stride;
        JAXPAD_DEVICE_UNROLL((kRepeats > 1 ? 1 : 2))
        for (int tap = 0; tap < taps; ++tap, at += stride) {
          add(tap, [&](int offset) { return reinterpret_cast<const Values&>(at[offset]); });
        }
      }
      JAXPAD_DEVICE_UNROLL()
      for (int r = 0; r < kRepeats; ++r) {
        if (r >= repeats) break;
        if (is_last) {
          Pack<typename Target::Stored, kLanes> rounded;
          JAXPAD_DEVICE_UNROLL()
          for (int lane = 0; lane < kLanes; ++lane)
            rounded[lane] = narrow(target_type, sums[r][lane]);
          store(reinterpret_cast<decltype(rounded)*>(advance(target + to, r * pass.target_repeat)),
                rounded);
        } else {
          reinterpret_cast<Values&>(
              shared.scratch[pass.target + int(to) + r * pass.target_repeat]) = sums[r];
        }
      }
    }
  }
};

// Chooses the tile, and lays out the passes over it.
class Tiler {
 public:
  Tiler(const resize::Plan& plan, bool may_pack, bool may_repeat)
      : plan_(plan),
        rank_(plan.axes.size()),
        may_repeat_(may_repeat),
        packs_source_(may_pack && plan.axes.back().size % kPack == 0),
        packs_target_(may_pack && plan.axes.back().outputs % kPack == 0),
        order_(resize::order_axes(plan, [&](int axis) {
          const resize::Band& band = plan.axes[axis];
          return (axis == rank_ - 1 ? 3.0 : 1.0) * (band.taps + 2) * band.outputs / band.size;
        })) {}

  std::optional<Tiling> tiling() const {
    if (rank_ > kMaxTiledAxes || order_.size() > kMaxPasses) return {};
    if (std::ranges::max(plan_.axes, {}, &resize::Band::taps).taps > kMaxTaps) return {};
    const Extents tile = resize::choose_tile(
        plan_, [&](const Extents& tile) { return cost(padded(tile)); },
        [&](const Extents& tile, double) {
          const double work = volume(spans(padded(tile))) + volume(tile);
          const bool is_crowded = plan_.target_elements > tuning.resize_tiles * volume(tile);
          return !fits(padded(tile)) ||
                 (work > (is_crowded ? tuning.resize_tile.load() : kSmallTile) &&
                  volume(tile) > kBlockThreads);
        });
    if (!fits(padded(tile))) return {};
    return lay_out(padded(tile));
  }

 private:
  double volume(const Extents& box) const {
    double volume = 1;
    for (int axis = 0; axis < rank_; ++axis) volume *= box[axis];
    return volume;
  }

  Extents padded(Extents tile) const {
    if (packs_target_) tile[rank_ - 1] = ceil_div<int64_t>(tile[rank_ - 1], kPack) * kPack;
    return tile;
  }

  Extents spans(const Extents& tile) const {
    Extents spans = resize::spans(plan_, tile);
    if (const resize::Band& last = plan_.axes.back(); packs_source_ && !last.passes_through()) {
      int64_t& span = spans[rank_ - 1];
      span = ceil_div<int64_t>(span + kPack - 1, kPack) * kPack;
      if (!last.wraps) span = lesser(span, last.size);
    }
    return spans;
  }

  // Calls visit(the pass's index, the extents before it, those after it).
  template <class Visit>
  void for_each_pass(const Extents& tile, Visit visit) const {
    Extents before = spans(tile), after = before;
    for (size_t index = 0; index < order_.size(); ++index, before = after) {
      after[order_[index]] = tile[order_[index]];
      visit(index, before, after);
    }
  }

  // The passes write to two places in turn. Returns their sizes.
  std::array<double, 2> scratch(const Extents& tile) const {
    std::array<double, 2> sizes{};
    for_each_pass(tile, [&](size_t index, const Extents&, const Extents& after) {
      if (index + 1 == order_.size()) return;
      sizes[index % 2] = greater(sizes[index % 2], std::ceil(volume(after) / kPack) * kPack);
    });
    return sizes;
  }

  int64_t entries(const Extents& tile) const {
    int64_t entries = 0;
    for (int axis : order_) entries += tile[axis];
    return entries;
  }

  bool fits(const Extents& tile) const {
    const auto [even, odd] = scratch(tile);
    return (even + odd) * byte_width(plan_.sum) <= kScratchBytes &&
           entries(tile) <= kMaxTableEntries && volume(spans(tile)) + volume(tile) < 0x1p30;
  }

  // In instructions, roughly. Each stretch of global memory wastes part of a cache line.
  double cost(const Extents& tile) const {
    double cost =
        40.0 * entries(tile) + 3.0 * kLineBytes * resize::stretches(plan_, spans(tile), tile);
    for_each_pass(tile, [&](size_t index, const Extents&, const Extents& after) {
      cost += volume(after) * (3 * plan_.axes[order_[index]].taps + 6);
    });
    return cost;
  }

  Tiling lay_out(const Extents& tile) const {
    Tiling tiling{rank_, int(order_.size()), 1, {}, {}};
    const Extents inputs = spans(tile);
    Extents sizes, outputs;
    for (int axis = 0, entries = 0; axis < rank_; ++axis) {
      const resize::Band& band = plan_.axes[axis];
      const int64_t tiles = ceil_div(band.outputs, tile[axis]);
      const int alignment = axis == rank_ - 1 && packs_source_ ? kPack : 1;
      tiling.axes[axis] = {DeviceBand(band), Divisor<int32_t>(tiles),
                           int(tile[axis]),  int(inputs[axis]),
                           alignment,        entries};
      tiling.tiles *= tiles, entries += band.passes_through() ? 0 : tile[axis];
      sizes[axis] = band.size, outputs[axis] = band.outputs;
    }
    const int places[] = {0, int(scratch(tile)[0])};
    bool is_last_axis_resized = false;
    for_each_pass(tile, [&](size_t index, const Extents& before, const Extents& after) {
      const int along = order_[index];
      const bool packs =
          along != rank_ - 1 && (is_last_axis_resized ? packs_target_ : packs_source_);
      is_last_axis_resized |= along == rank_ - 1;
      Pass& pass = tiling.passes[index] = {
          along, 1, packs ? kPack : 1, places[(index + 1) % 2], places[index % 2], {}};
      Extents counts = after;
      counts[rank_ - 1] /= pass.lanes;
      for (int axis = 0; axis < rank_; ++axis) {
        pass.steps[axis] = {{},
                            axis == rank_ - 1 ? pass.lanes : 1,
                            product(index == 0 ? sizes : before, axis + 1, rank_),
                            product(index + 1 == order_.size() ? outputs : after, axis + 1, rank_)};
      }
      if (may_repeat_) choose_repeats(pass, counts, index == 0);
      // Neighbouring threads must stay on neighbouring elements, and every thread should have work.
      if (product(counts, along + 1, rank_) * pass.lanes >= kWarpThreads) {
        const int64_t each = product(counts, 0, rank_) / kBlockThreads;
        pass.steps[along].length = std::clamp<int64_t>(each, 1, tuning.resize_outputs_per_thread);
        counts[along] = ceil_div<int64_t>(counts[along], pass.steps[along].length);
      }
      for (int axis = 0; axis < rank_; ++axis)
        pass.steps[axis].items = Divisor<int32_t>(counts[axis]);
      pass.items = product(counts, 0, rank_);
    });
    return tiling;
  }

  // Takes the axis that leaves the fewest repeats idle, and divides its count of items.
  void choose_repeats(Pass& pass, Extents& counts, bool is_first) const {
    const int repeats = repeats_of(pass.lanes);
    if (product(counts, 0, rank_) < tuning.resize_repeat_from * repeats) return;
    double most = 0.3;
    for (int axis = 0; axis < rank_; ++axis) {
      const Pass::Step& step = pass.steps[axis];
      const int64_t items = ceil_div<int64_t>(counts[axis], repeats), apart = items * step.length;
      const double busy = double(counts[axis]) / (items * repeats);
      const double reach =
          double(repeats) * apart * greater(step.source_stride, step.target_stride);
      // Shorter runs of neighbouring threads would waste sectors.
      const bool is_short =
          apart * product(counts, axis + 1, rank_) * (axis == rank_ - 1 ? 1 : pass.lanes) <
          kWarpThreads / 2;
      if (axis == pass.axis || (is_first && plan_.axes[axis].wraps) || busy <= most || is_short ||
          reach > tuning.narrow_index_limit) {
        continue;
      }
      most = busy, pass.repeat_axis = axis, pass.repeat_extent = counts[axis];
      pass.source_repeat = apart * step.source_stride;
      pass.target_repeat = apart * step.target_stride;
    }
    if (pass.repeat_axis >= 0)
      counts[pass.repeat_axis] = ceil_div<int64_t>(pass.repeat_extent, repeats);
  }

  const resize::Plan& plan_;
  const int rank_;
  const bool may_repeat_, packs_source_, packs_target_;
  const std::vector<int> order_;
};

}  // namespace

bool launch_tiled_resize(const resize::Plan& plan, const Buffers& buffers,
                         const LaunchContext& context) {
  std::optional<Tiling> tiling;
  visit_weighted_sum(plan.source, [&]<class Source>(Source source) {
    const int bytes = kPack * byte_width(plan.source);
    const bool may_pack =
        kIsCommon<Source> && is_aligned(buffers.source, bytes) && is_aligned(buffers.target, bytes);
    if (!(tiling = Tiler(plan, may_pack, kIsCommon<Source>).tiling())) return;
    using Target = decltype(result_accumulator(source));
    launch(TiledResize<Source, Target>{*tiling, source, result_accumulator(source),
                                       static_cast<const typename Source::Stored*>(buffers.source),
                                       static_cast<const typename Source::Sum*>(buffers.extra),
                                       static_cast<typename Target::Stored*>(buffers.target)},
           tiling->tiles, context);
  });
  return tiling.has_value();
}

}  // namespace jaxpad::cuda
