// Sums: a thread finds the readers of its image elements once, and adds them up many times.
#pragma once

#include <functional>
#include <ranges>

#include "cuda/common/schedule.h"
#include "cuda/common/vectorize.h"
#include "cuda/reduce/totals.h"

namespace jaxpad::cuda {

// One load brings kCells cells, for kWidth neighbouring elements. A thread has kLanes such units,
// which are neighbours along the last axis and each have readers of their own. It loads kTerms
// terms of each at once.
template <class Accumulator, bool kWeighted, int kCells, int kWidth, int kLanes, int kTerms,
          class Index>
class SerialSum {
  using Sum = typename Accumulator::Sum;
  using Adder = Summation<Accumulator, kWeighted>;

 public:
  static constexpr const char* kFamily = "sum";
  // Weights take registers of their own, and more so with 64-bit offsets.
  static constexpr int kMinBlocks = kWeighted ? (sizeof(Index) == 4 ? 2 : 1) : kTerms > 1 ? 4 : 2;
  static constexpr int kBatch =
      kTerms > 1 ? 1 : sum_batch_size(kCells * sizeof(typename Accumulator::Stored)) / kLanes;
  using Shared = NoSharedMemory;

  SerialSum(Accumulator accumulator, const Plan& plan, const Buffers& buffers,
            const SchedulePlan& schedule)
      : summation_(accumulator, plan, buffers), schedule_(schedule), axes_(plan) {}

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    block.each_thread([&](int thread) {
      auto [first, repeats] = schedule_.task(block.index(), thread);
      if (repeats == 0) return;
      Readers readers;
      find_readers(first, readers);
      const Index base = axes_.through.offset(first);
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
      readers[i] = axis < axes_.count
                       ? axes_.spatial[axis].two_runs(axes_.spatial[axis].index(first) + lane)
                       : TwoRuns<Index>{{}, {}, 1, 1};
    }
  }

  template <int kAxis>
  JAXPAD_DEVICE void add_terms(Sums (&lanes)[kLanes], const Readers& readers, Term<Index> base,
                               int count) const {
    if constexpr (kAxis > 0) {
      axes_.spatial[kAxis].for_each(readers[kLanes - 1 + kAxis], base, [&](Term<Index> term) {
        add_terms<kAxis - 1>(lanes, readers, term, count);
      });
    } else {
      JAXPAD_DEVICE_UNROLL(1)
      for (int n = 0; n < greater(readers[0].count, readers[kLanes - 1].count); n += kTerms) {
        // A full batch gets code of its own, with no test before each load.
        if (kBatch == 1 || count >= kBatch) {
          add_from(n, lanes, readers, base, kBatch);
        } else {
          add_from(n, lanes, readers, base, count);
        }
      }
    }
  }

  JAXPAD_DEVICE void add_from(int first, Sums (&lanes)[kLanes], const Readers& readers,
                              Term<Index> base, int count) const {
    static_assert(kLanes <= 2);
    typename Adder::template Loaded<kCells, kBatch> loaded[kLanes * kTerms];
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kLanes * kTerms; ++i) {
      const int lane = i / kTerms, n = first + i % kTerms;
      const bool exists = kLanes * kTerms == 1 || n < readers[lane].count;
      summation_.load_term(loaded[i], axes_.spatial[0].nth(readers[lane], base, n),
                           schedule_.source_step, exists ? count : 0);
    }
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kLanes * kTerms; ++i) summation_.add_loaded(lanes[i / kTerms], loaded[i]);
  }

  Adder summation_;
  Schedule<Index> schedule_;
  KernelAxes<ReaderAxis<Index>, Index, kNestedAxes> axes_;
};

// Launches this variant if the plan and the addresses allow it.
template <bool kWeighted, int kCells, int kWidth, int kLanes, class Index, int kTerms = 1,
          class Accumulator>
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
  using Kernel = SerialSum<Accumulator, kWeighted, kCells, kWidth, kLanes, kTerms, Index>;
  const SchedulePlan schedule = plan_schedule(
      plan, {unit_bytes, kLanes, Kernel::kBatch, static_cast<int64_t>(most_terms(plan))});
  if (sizeof(Index) == 4 && !fits_narrow_indices(plan, schedule.largest_index())) return false;
  launch(Kernel(accumulator, plan, call.buffers, schedule), schedule.blocks(), call.context());
  return true;
}

// Whether one term of every element keeps memory less than half busy, and runs of terms are long.
inline bool has_few_elements(const Plan& plan) {
  auto spatial = plan.axes | std::views::filter(std::not_fn(&Axis::passes_through));
  return !spatial.empty() && cells_per_coordinate(spatial.back().rule) > kSliceTerms / 4 &&
         2 * plan.image_elements * byte_width(plan.source_type) / kTileBytes <
             tuning.blocks_to_fill;
}

// Takes the widest variant that applies. The last applies to every plan.
template <bool kWeighted, class Accumulator>
void launch_sum(Accumulator accumulator, const Call& call) {
  constexpr int kBytes = sizeof(typename Accumulator::Stored), kFull = kWidestAccess / kBytes;
  if constexpr (kIsCommon<Accumulator>) {
    if (has_few_elements(call.plan) &&
        try_sum<kWeighted, 1, 1, 1, int32_t, kSliceTerms>(accumulator, call))
      return;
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
