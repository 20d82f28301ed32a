// Moves with a border whose neighbours in the target lie far apart in the source. A block writes
// the same units as in a plain copy, but reads them in the source's order, through shared memory.
#include <optional>

#include "cuda/common/strided_dims.h"
#include "cuda/common/vectorize.h"
#include "cuda/copy/copier.h"

namespace jaxpad::cuda {

template <class Transform, template <class> class SpatialAxis>
class StagedCopy {
  using Source = typename Transform::Source;
  using Target = typename Transform::Target;
  static constexpr int kBytes = sizeof(Target);

 public:
  static constexpr const char* kFamily = "staged_copy";
  static constexpr int kMinBlocks = 4;
  static constexpr int kLanes = most_lanes(kBytes), kUnits = kBlockThreads * kLanes;
  static constexpr int kBatch = lesser(kStageBytes / (kUnits * kBytes), 32);

  struct Shared {
    Pack<Target, kLanes> packs[kBatch][kThreadSlots];
    Pack<int32_t, kLanes> offsets[kThreadSlots];
    Schedule<int32_t>::Task tasks[kBlockThreads];
  };

  // The source's neighbours lie `stride` apart among a block's units.
  StagedCopy(const Transform& transform, const Plan& plan, const Buffers& buffers,
             const SchedulePlan& schedule, int stride)
      : copier_(transform, plan, buffers, schedule), stride_(stride), rows_(kUnits / stride) {}

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    Shared& shared = block.shared;
    block.each_thread([&](int thread) {
      const auto task = shared.tasks[thread] = copier_.schedule.task(block.index(), thread);
      shared.offsets[slot(thread)] = copier_.template locate<kLanes>(task.first);
    });
    block.each_thread([&](int thread) { stage(shared, thread); });
    block.each_thread([&](int thread) {
      const auto [first, repeats] = shared.tasks[thread];
      if (repeats == 0) return;
      copier_.template write<kBatch, kLanes>(first, repeats,
                                             [&](int i) { return shared.packs[i][slot(thread)]; });
    });
  }

 private:
  JAXPAD_DEVICE void stage(Shared& shared, int thread) const {
    const Source fill = copier_.transform.fill();
    JAXPAD_DEVICE_UNROLL(1)
    for (int n = thread; n < kUnits; n += kBlockThreads) {
      const int column = rows_.quotient(n);
      const unsigned unit = column < stride_ ? rows_.remainder(n) * stride_ + column : n;
      const unsigned owner = unit / kLanes, lane = unit % kLanes;
      const auto task = shared.tasks[owner];
      if (task.repeats == 0) continue;
      const int32_t offset = shared.offsets[slot(owner)][lane];
      const auto factor = copier_.transform.factor(task.first + lane, offset == kFill);
      Source batch[kBatch];
      copier_.template read<kBatch>(offset, fill, 0, task.repeats,
                                    [&](int i, Source value) { batch[i] = value; });
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch; ++i) {
        shared.packs[i][slot(owner)][lane] = copier_.transform.apply(batch[i], factor);
      }
    }
  }

  Copier<Transform, SpatialAxis, int32_t> copier_;
  int stride_;
  Divisor<int32_t> rows_;
};

namespace {

// The target's rows that run along the source's memory, if a direct copy would scatter its loads.
std::optional<Rows> scattered_rows(const Plan& plan, int bytes) {
  std::optional<Rows> rows;
  int64_t distance = 0;
  for (const TiledDim& dim : strided_dims(plan)) {
    if (dim.target_stride == 1) distance = dim.source_stride;
    if (dim.source_stride == 1 && !rows) rows = Rows{dim.size, dim.target_stride};
  }
  const bool scatters = rows && distance * bytes >= kSectorBytes &&
                        rows->length >= tuning.stage_from_lines &&
                        rows->count * bytes >= kWidestAccess;
  return scatters ? rows : std::nullopt;
}

template <template <class> class SpatialAxis, class Transform>
bool try_staged(const Transform& transform, const Plan& plan, const Call& call, Rows rows) {
  using Kernel = StagedCopy<Transform, SpatialAxis>;
  constexpr int kBytes = sizeof(typename Transform::Target);
  // Long rows get a warp each, so that a block still has several.
  const bool interleaves = rows.length > 2 * kWarpThreads * Kernel::kLanes;
  const SchedulePlan schedule = plan_schedule(plan, {.unit_bytes = kBytes,
                                                     .lanes = Kernel::kLanes,
                                                     .batch = Kernel::kBatch,
                                                     .waits = kOneBatch,
                                                     .rows = interleaves ? rows : Rows{}});
  if (!is_aligned(call.buffers.target, Kernel::kLanes * kBytes) ||
      !fits_narrow_indices(plan, schedule.largest_index())) {
    return false;
  }
  const int stride = interleaves ? kWarpThreads * Kernel::kLanes : static_cast<int>(rows.length);
  launch(Kernel(transform, plan, call.buffers, schedule, stride), schedule.blocks(),
         call.context());
  return true;
}

}  // namespace

bool try_launch_staged_copy(const Call& call) {
  Plan plan = call.plan;
  const int unit_bytes = vectorize(plan, call.buffers);
  const std::optional<Rows> rows = scattered_rows(plan, unit_bytes);
  // A unit of the widest access is half a sector by itself.
  if (!rows || unit_bytes == kWidestAccess) return false;
  bool launched = false;
  if (is_move(plan.operation)) {
    visit_power_of_two<1, kWidestAccess / 2>(unit_bytes, [&](auto bytes) {
      const Identity<decltype(bytes)::value> transform(plan, call.buffers);
      launched = plan.gathers() ? try_staged<GatherAxis>(transform, plan, call, *rows)
                                : try_staged<PlaceAxis>(transform, plan, call, *rows);
    });
  } else if (unit_bytes == byte_width(plan.source_type)) {
    visit_float_sum(plan.target_type, [&]<class Accumulator>(Accumulator accumulator) {
      if constexpr (kIsCommon<Accumulator>) {
        const Weighted<Accumulator, 1, int32_t> transform(accumulator, plan, call.buffers);
        launched = try_staged<GatherAxis>(transform, plan, call, *rows);
      }
    });
  }
  return launched;
}

}  // namespace jaxpad::cuda
