// Sums: a thread finds the readers of its image elements once, and adds them up many times.
#pragma once

#include "cuda/common/schedule.h"
#include "cuda/common/vectorize.h"
#include "cuda/reduce/reduce.h"
#include "cuda/reduce/totals.h"

namespace jaxpad::cuda {

// One load brings kCells cells, for kWidth neighbouring elements. A thread has kLanes such units,
// which are neighbours along the last axis and each have readers of their own.
template <class Accumulator, bool kWeighted, int kCells, int kWidth, int kLanes, class Index>
class SerialSum {
  using Sum = typename Accumulator::Sum;

 public:
  static constexpr const char* kFamily = "sum";
  static constexpr int kMinBlocks = sizeof(Index) == 4 ? 2 : 1;
  static constexpr int kBatch = batch_size(kCells * sizeof(typename Accumulator::Stored), 1);
  using Shared = NoSharedMemory;

  SerialSum(Accumulator accumulator, const Plan& plan, const Buffers& buffers,
            const SchedulePlan& schedule)
      : summation_(accumulator, plan, buffers), schedule_(schedule), through_(plan) {
    for (auto axis = plan.axes.rbegin(); axis != plan.axes.rend(); ++axis) {
      if (!axis->passes_through()) axes_[axis_count_++] = ReaderAxis<Index>(*axis);
    }
  }

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    block.each_thread([&](int thread) {
      auto [first, repeats] = schedule_.task(block.index(), thread);
      if (repeats == 0) return;
      Readers readers;
      find_readers(first, readers);
      const Index base = through_.offset(first);
      JAXPAD_DEVICE_UNROLL(1)
      for (int done = 0; done < repeats; done += kBatch) {
        const int count = repeats - done;
        Sums lanes[kLanes] = {};
        add_terms<kNestedAxes - 1>(lanes, readers, {base + done * schedule_.source_step}, count);
        summation_.write(lanes, first + done * schedule_.period, schedule_.period, count);
      }
    });
  }

 private:
  using Sums = Totals<Sum, kBatch, kWidth>;

  // The lanes' readers on the last axis, then those that they share on the others.
  using Readers = TwoRuns<Index>[kLanes + kNestedAxes - 1];

  JAXPAD_DEVICE void find_readers(Index first, Readers& readers) const {
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kLanes + kNestedAxes - 1; ++i) {
      const int axis = greater(i - kLanes + 1, 0), lane = axis == 0 ? i : 0;
      readers[i] = axis < axis_count_ ? axes_[axis].two_runs(axes_[axis].index(first) + lane)
                                      : TwoRuns<Index>{{}, {}, 1, 1};
    }
  }

  template <int kAxis>
  JAXPAD_DEVICE void add_terms(Sums (&lanes)[kLanes], const Readers& readers, Term<Index> base,
                               int count) const {
    if constexpr (kAxis > 0) {
      axes_[kAxis].for_each(readers[kLanes - 1 + kAxis], base, [&](Term<Index> term) {
        add_terms<kAxis - 1>(lanes, readers, term, count);
      });
    } else {
      JAXPAD_DEVICE_UNROLL()
      for (int lane = 0; lane < kLanes; ++lane) {
        axes_[0].for_each(readers[lane], base, [&](Term<Index> term) {
          // A full batch gets code of its own, with no test before each load.
          if (count >= kBatch) {
            summation_.template add_term<kCells>(lanes[lane], term, schedule_.source_step, kBatch);
          } else {
            summation_.template add_term<kCells>(lanes[lane], term, schedule_.source_step, count);
          }
        });
      }
    }
  }

  Summation<Accumulator, kWeighted> summation_;
  Schedule<Index> schedule_;
  ThroughAxes<Index> through_;
  int axis_count_ = 0;
  ReaderAxis<Index> axes_[kNestedAxes];  // innermost first
};

// Launches this variant if the plan and the addresses allow it.
template <bool kWeighted, int kCells, int kWidth, int kLanes, class Index, class Accumulator>
bool try_sum(Accumulator accumulator, const Call& call) {
  Plan plan = call.plan;
  const int unit_bytes = kWidth * byte_width(plan.target_type);
  if (!is_aligned(call.buffers.source, kCells * byte_width(plan.source_type)) ||
      !is_aligned(call.buffers.target, lesser(kLanes * unit_bytes, kWidestAccess))) {
    return false;
  }
  for (int cells = 1; cells < kCells; cells *= 2) {
    if (!(cells < kCells / kWidth ? pair_cells(plan) : pair_elements(plan))) return false;
  }
  if (kLanes > 1 && (plan.axes.empty() || plan.axes.back().passes_through() ||
                     plan.axes.back().rule.size % kLanes != 0)) {
    return false;
  }
  using Kernel = SerialSum<Accumulator, kWeighted, kCells, kWidth, kLanes, Index>;
  const SchedulePlan schedule = plan_schedule(
      plan, {unit_bytes, kLanes, Kernel::kBatch, static_cast<int64_t>(most_terms(plan))});
  if (sizeof(Index) == 4 && !fits_narrow_indices(plan, schedule.largest_index())) return false;
  launch(Kernel(accumulator, plan, call.buffers, schedule), schedule.blocks(), call.context());
  return true;
}

// Takes the widest variant that applies. The last applies to every plan.
template <bool kWeighted, class Accumulator>
void launch_sum(Accumulator accumulator, const Call& call) {
  constexpr int kBytes = sizeof(typename Accumulator::Stored), kFull = kWidestAccess / kBytes;
  if constexpr (kIsCommon<Accumulator>) {
    if (try_sum<kWeighted, kFull, kFull, 1, int32_t>(accumulator, call)) return;
  }
  if constexpr (kIsCommon<Accumulator> && !kWeighted) {
    if (try_sum<false, kFull, kFull / 2, 1, int32_t>(accumulator, call)) return;
    if (try_sum<false, kFull, kFull / 4, 1, int32_t>(accumulator, call)) return;
    if constexpr (kBytes == 2) {
      if (try_sum<false, kFull, 1, 1, int32_t>(accumulator, call)) return;
    }
    if (try_sum<false, 2, 2, 1, int32_t>(accumulator, call)) return;
    if constexpr (kBytes == 2) {
      if (try_sum<false, 1, 1, 2, int32_t>(accumulator, call)) return;
    }
  }
  if constexpr (kIsCommon<Accumulator> || !kWeighted) {
    if (try_sum<kWeighted, 1, 1, 1, int32_t>(accumulator, call)) return;
  }
  try_sum<kWeighted, 1, 1, 1, int64_t>(accumulator, call);
}

}  // namespace jaxpad::cuda
