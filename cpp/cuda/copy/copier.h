// Where each unit of a gather's or a placement's target comes from.
#pragma once

#include "cuda/common/call.h"
#include "cuda/common/geometry.h"
#include "cuda/common/launch.h"
#include "cuda/common/memory.h"
#include "cuda/common/readers.h"
#include "cuda/common/schedule.h"
#include "cuda/copy/transforms.h"

namespace jaxpad::cuda {

constexpr int most_lanes(int bytes) { return lesser(kMaxLanes, kWidestAccess / bytes); }

// What an axis adds to the source offset of a cell, or kFill.
template <class Index>
struct GatherAxis {
  Rule<Index> rule;
  Digit<Index> tap, position;
  Index image_stride = 0;

  GatherAxis() = default;

  explicit GatherAxis(const Axis& axis)
      : rule(axis.rule),
        tap(axis.tap_stride, axis.rule.taps),
        position(axis.position_stride, axis.rule.positions),
        image_stride(static_cast<Index>(axis.image_stride)) {}

  JAXPAD_INLINE Index offset(Index flat) const {
    const Index index = rule.read(tap.of(flat), position.of(flat));
    return index == kFill ? kFill : index * image_stride;
  }
};

// The same for an image element.
template <class Index>
struct PlaceAxis : ReaderAxis<Index> {
  using ReaderAxis<Index>::ReaderAxis;

  JAXPAD_DEVICE Index offset(Index flat) const {
    Index found = kFill;
    this->for_each_run(this->index(flat), [&](Run<Index> run) {
      if (run.count > 0) found = run.first.cell;
    });
    return found;
  }
};

template <class Transform, template <class> class SpatialAxis, class Index>
class Copier {
 public:
  using Source = typename Transform::Source;
  using Target = typename Transform::Target;

  Transform transform;
  Schedule<Index> schedule;

  Copier(const Transform& transform, const Plan& plan, const Buffers& buffers,
         const SchedulePlan& schedule)
      : transform(transform),
        schedule(schedule),
        source_(static_cast<const Source*>(buffers.source)),
        target_(static_cast<Target*>(buffers.target)),
        axes_(plan) {}

  // The source offsets of neighbouring units, or kFill. Lanes past the target's end wrap round.
  template <int kLanes>
  JAXPAD_DEVICE Pack<Index, kLanes> locate(Index first) const {
    Pack<Index, kLanes> offsets;
    JAXPAD_DEVICE_UNROLL()
    for (int lane = 0; lane < kLanes; ++lane) offsets[lane] = axes_.through.offset(first + lane);
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0; i < axes_.count; ++i) {
      const SpatialAxis<Index> axis = axes_.spatial[i];  // read once for all lanes
      JAXPAD_DEVICE_UNROLL()
      for (int lane = 0; lane < kLanes; ++lane) {
        offsets[lane] = add_offsets(offsets[lane], axis.offset(first + lane));
      }
    }
    return offsets;
  }

  // Calls keep(i, value) for each of a batch's repeats, of which the first `count` are real.
  template <int kBatch, class Keep>
  JAXPAD_DEVICE void read(Index offset, Source fill, int done, int count, Keep keep) const {
    const Source* source = source_ + (greater<Index>(offset, 0) + done * schedule.source_step);
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kBatch; ++i, source = advance(source, schedule.source_step)) {
      keep(i, i < count && offset != kFill ? load(source) : fill);
    }
  }

  // Stores lanes(i) for the first `count` repeats of a batch.
  template <int kBatch, int kLanes, class Lanes>
  JAXPAD_DEVICE void write(Index first, int count, Lanes lanes) const {
    Target* target = target_ + first;
    if (first + kLanes > schedule.total) {
      const Pack<Target, kLanes> last = lanes(0);
      JAXPAD_DEVICE_UNROLL()
      for (int lane = 0; lane < kLanes - 1; ++lane) {
        if (first + lane < schedule.total) store(target + lane, last[lane]);
      }
      return;
    }
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kBatch; ++i, target = advance(target, schedule.period)) {
      if (i < count) store(reinterpret_cast<Pack<Target, kLanes>*>(target), lanes(i));
    }
  }

 private:
  const Source* source_;
  Target* target_;
  KernelAxes<SpatialAxis<Index>, Index> axes_;
};

}  // namespace jaxpad::cuda
