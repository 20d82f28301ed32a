// Gathers and placements: a thread finds its lanes' sources once, and copies them many times.
#include <algorithm>

#include "cuda/common/vectorize.h"
#include "cuda/copy/copier.h"

namespace jaxpad::cuda {

template <class Transform, int kLanes, template <class> class SpatialAxis, class Index>
class Copy {
  using Source = typename Transform::Source;
  using Target = typename Transform::Target;

 public:
  static constexpr const char* kFamily = "copy";
  static constexpr int kMinBlocks = sizeof(Index) == 4 ? 4 : 2;
  static constexpr int kBatch = batch_size(sizeof(Source), kLanes);
  using Shared = NoSharedMemory;

  Copy(const Transform& transform, const Plan& plan, const Buffers& buffers,
       const SchedulePlan& schedule)
      : copier_(transform, plan, buffers, schedule) {}

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    block.each_thread([&](int thread) {
      const auto [first, repeats] = copier_.schedule.task(block.index(), thread);
      if (repeats == 0) return;
      Lanes lanes{copier_.template locate<kLanes>(first)};
      bool takes_fill = false;
      JAXPAD_DEVICE_UNROLL()
      for (int lane = 0; lane < kLanes; ++lane) {
        takes_fill |= lanes.offsets[lane] == kFill;
        lanes.factors[lane] = copier_.transform.factor(first + lane, lanes.offsets[lane] == kFill);
      }
      if (takes_fill) lanes.fill = copier_.transform.fill();

      int done = 0;
      JAXPAD_DEVICE_UNROLL(1)
      for (; done + kBatch <= repeats; done += kBatch) copy(first, lanes, done, kBatch);
      if (done < repeats) copy(first, lanes, done, repeats - done);
    });
  }

 private:
  struct Lanes {
    Pack<Index, kLanes> offsets;
    typename Transform::Factor factors[kLanes] = {};
    Source fill = {};
  };

  // Copies `count` repeats from the `done`-th on, with every load before the first store.
  JAXPAD_DEVICE void copy(Index first, const Lanes& lanes, int done, int count) const {
    Pack<Target, kLanes> batch[kBatch];
    JAXPAD_DEVICE_UNROLL()
    for (int lane = 0; lane < kLanes; ++lane) {
      copier_.template read<kBatch>(
          lanes.offsets[lane], lanes.fill, done, count, [&](int i, Source value) {
            batch[i][lane] = copier_.transform.apply(value, lanes.factors[lane]);
          });
    }
    copier_.template write<kBatch, kLanes>(first + done * copier_.schedule.period, count,
                                           [&](int i) { return batch[i]; });
  }

  Copier<Transform, SpatialAxis, Index> copier_;
};

namespace {

// How far apart in the source the target's neighbours lie, where that is a steady stride.
int64_t neighbour_distance(const Plan& plan) {
  if (plan.axes.empty()) return 1;
  if (!plan.gathers()) {
    const Axis& axis = plan.axes.back();
    return axis.rule.stride == 1 ? axis.position_stride : 1;
  }
  if (plan.cell_dims.back().is_tap) return 1;
  const Axis& axis = plan.axes[plan.cell_dims.back().axis];
  const RuleSpec& rule = axis.rule;
  if (rule.kind == Kind::kFloatNearest) return static_cast<int64_t>(rule.step);
  return rule.kind == Kind::kNearest ? rule.numerator / rule.denominator : rule.stride;
}

// The cache lines that a warp's load touches in the middle of a gather's target.
int lines_per_load(const Plan& plan, int lanes, int source_bytes) {
  int64_t first = 0, lines[kWarpThreads] = {};
  for (const Axis& axis : plan.axes) first += axis.rule.positions / 2 * axis.position_stride;
  for (const Axis& axis : plan.axes) {
    const GatherAxis<int64_t> rule(axis);
    for (int i = 0; i < kWarpThreads; ++i)
      lines[i] = add_offsets(lines[i], rule.offset(first + i * lanes));
  }
  for (int64_t& line : lines) line = line * source_bytes / kLineBytes;
  std::ranges::sort(lines);
  return static_cast<int>(std::unique(lines, lines + kWarpThreads) - lines);
}

// Whether a gather over short rows would keep L1 busier than memory, and half the lanes would help.
bool crowds_l1(const Plan& plan, int lanes, int source_bytes, int target_bytes) {
  if (!plan.gathers() || plan.cell_elements / kBlockThreads < tuning.blocks_to_fill) return false;
  const int lines = lines_per_load(plan, lanes, source_bytes);
  return lines > tuning.lines_per_byte * greater(target_bytes, 2) &&
         4 * lines_per_load(plan, lanes / 2, source_bytes) <= 3 * lines;
}

int choose_lanes(const Plan& plan, const Buffers& buffers, int source_bytes, int bytes) {
  int lanes = most_lanes(bytes);
  while (lanes > 1 && (!is_aligned(buffers.target, lanes * bytes) ||
                       neighbour_distance(plan) > tuning.lane_spread / lanes ||
                       crowds_l1(plan, lanes, source_bytes, bytes))) {
    lanes /= 2;
  }
  return lanes;
}

// Returns false if Index is too narrow.
template <int kLanes, template <class> class SpatialAxis, class Index, class Transform>
bool try_copy(const Transform& transform, const Plan& plan, const Call& call) {
  using Kernel = Copy<Transform, kLanes, SpatialAxis, Index>;
  const SchedulePlan schedule =
      plan_schedule(plan, {sizeof(typename Transform::Target), kLanes, Kernel::kBatch});
  if (sizeof(Index) == 4 && !fits_narrow_indices(plan, schedule.largest_index())) return false;
  launch(Kernel(transform, plan, call.buffers, schedule), schedule.blocks(), call.context());
  return true;
}

template <int kBytes, int kLanes, template <class> class SpatialAxis>
void launch_lanes(const Plan& plan, const Call& call) {
  const Identity<kBytes> transform(plan, call.buffers);
  if (try_copy<kLanes, SpatialAxis, int32_t>(transform, plan, call)) return;
  try_copy<kLanes, SpatialAxis, int64_t>(transform, plan, call);
}

template <int kBytes>
void launch_units(const Plan& plan, const Call& call) {
  visit_power_of_two<1, most_lanes(kBytes)>(
      choose_lanes(plan, call.buffers, kBytes, kBytes), [&](auto lanes) {
        constexpr int kLanes = decltype(lanes)::value;
        plan.gathers() ? launch_lanes<kBytes, kLanes, GatherAxis>(plan, call)
                       : launch_lanes<kBytes, kLanes, PlaceAxis>(plan, call);
      });
}

// Takes all the lanes that fit, or one.
template <int kWidth, class Accumulator>
bool try_weighted(Accumulator accumulator, const Call& call) {
  constexpr int kBytes = kWidth * sizeof(typename Accumulator::Stored), kLanes = most_lanes(kBytes);
  Plan plan = call.plan;
  if (kWidth > 1 && vectorize(plan, call.buffers) < kWidestAccess) return false;
  const Weighted<Accumulator, kWidth, int32_t> transform(accumulator, plan, call.buffers);
  return choose_lanes(plan, call.buffers, kWidth * sizeof(typename Accumulator::Sum), kBytes) ==
                 kLanes
             ? try_copy<kLanes, GatherAxis, int32_t>(transform, plan, call)
             : try_copy<1, GatherAxis, int32_t>(transform, plan, call);
}

}  // namespace

void launch_copy(const Call& call) {
  Plan plan = call.plan;
  visit_power_of_two<1, kWidestAccess>(vectorize(plan, call.buffers), [&](auto bytes) {
    launch_units<decltype(bytes)::value>(plan, call);
  });
}

void launch_weighted_copy(const Call& call) {
  visit_float_sum(call.plan.target_type, [&]<class Accumulator>(Accumulator accumulator) {
    if constexpr (kIsCommon<Accumulator>) {
      constexpr int kFull = kWidestAccess / sizeof(typename Accumulator::Sum);
      if (try_weighted<kFull>(accumulator, call) || try_weighted<1>(accumulator, call)) return;
    }
    const Weighted<Accumulator, 1, int64_t> transform(accumulator, call.plan, call.buffers);
    try_copy<1, GatherAxis, int64_t>(transform, call.plan, call);
  });
}

}  // namespace jaxpad::cuda
