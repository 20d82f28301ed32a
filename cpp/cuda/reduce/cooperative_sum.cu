// Sums with very many terms, axes or mirror images: a group of threads shares each element's terms.
//
// The terms are cut into *slices*: up to kSliceTerms readers along one axis, with one reader on
// each of the others. A group's threads take the slices in turn, add them up with Kahan's
// compensation, and join their totals in a tree, so the error does not grow with the length. A
// group's size follows the average count of terms. An element with far more, such as the corner of
// a wide edge pad, is deferred to the whole block. All of this depends on the spatial rules alone.
#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/common/schedule.h"
#include "cuda/common/vectorize.h"
#include "cuda/reduce/totals.h"

namespace jaxpad::cuda {

// A thread loads kTerms terms of kRepeats repeats at once, each for kWidth neighbouring elements.
template <class Accumulator, bool kWeighted, int kRepeats, int kTerms, int kWidth, class Index>
class CooperativeSum {
  using Sum = typename Accumulator::Sum;
  using Partial = Totals<Sum, kRepeats, kWidth>;
  using Adder = Summation<Accumulator, kWeighted>;

  // One group's work. Its slices run along `axis`.
  struct Job {
    typename Schedule<Index>::Task task;
    Index base = 0, slices = 0;
    int axis = 0;
  };

  // The readers of `run` from `first` on, `stride` apart, counted from its `rotation`-th.
  struct Slice {
    Run<Index> run;
    Index first = 0, stride = 1, rotation = 0;
  };

 public:
  static constexpr const char* kFamily = "cooperative_sum";
#if __CUDA_ARCH__ >= 1000  // where the same code takes more registers, and would spill
  static constexpr int kMinBlocks = kRepeats == 1 && !kWeighted ? 3 : 2;
#else
  static constexpr int kMinBlocks = kRepeats == 1 ? 4 : 2;
#endif

  struct Shared {
    Partial partials[kBlockThreads];
    Job jobs[kBlockThreads];
  };

  CooperativeSum(Accumulator accumulator, const Plan& plan, const Buffers& buffers,
                 const SchedulePlan& schedule, int group_bits)
      : summation_(accumulator, plan, buffers),
        schedule_(schedule),
        axes_(plan),
        group_bits_(group_bits) {
    for (const Axis& axis : plan.axes) {
      if (!axis.passes_through()) groups_adjoin_ = axis.rule.taps > 1 || axis.position_stride > 1;
    }
  }

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    Job* jobs = block.shared.jobs;
    const int groups = kBlockThreads >> group_bits_;
    const auto is_deferred = [&](int group) {
      return groups > 1 && jobs[group].slices > kMaxSlicesPerThread << group_bits_;
    };
    const bool defers = block.any_thread([&](int group) {
      if (group >= groups) return false;
      jobs[group] = find_job(Index{block.index()} * groups + group);
      return is_deferred(group);
    });
    // In round -1 each group does its own job. In each later one the block does a deferred job.
    JAXPAD_DEVICE_UNROLL(1)
    for (int round = -1; round < (defers ? groups : 0); ++round) {
      if (round >= 0 && !is_deferred(round)) continue;
      sum_in_groups(block, round < 0 ? group_bits_ : kBlockBits, [&](int group) {
        return round < 0 && is_deferred(group) ? Job{} : jobs[round < 0 ? group : round];
      });
    }
  }

 private:
  // Slices take the axis with the longest runs. Of several that are long enough, they take the
  // innermost with taps, or the outermost without, so that a warp's loads lie close together.
  JAXPAD_DEVICE Job find_job(Index number) const {
    Job job{schedule_.task(number)};
    if (job.task.repeats == 0) return job;
    Index others = 1, length = 1;
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0; i < axes_.count; ++i) {
      const ReaderAxis<Index>& axis = axes_.spatial[i];
      axis.visit_runs(axis.index(job.task.first), [&](Index runs, Index longest, auto) {
        const Index gain =
            lesser<Index>(longest, kSliceTerms / 2) - lesser<Index>(length, kSliceTerms / 2);
        const bool is_better = gain > 0 || (gain == 0 && !axis.has_taps());
        others *= runs * (is_better ? length : longest);
        if (is_better) job.axis = i, length = longest;
      });
    }
    job.base = axes_.through.offset(job.task.first);
    job.slices = others * ceil_div<Index>(length, kSliceTerms);
    return job;
  }

  template <class Block, class JobOf>
  JAXPAD_DEVICE void sum_in_groups(Block& block, int bits, JobOf job_of) const {
    Partial* partials = block.shared.partials;
    const int rank_shift = groups_adjoin_ ? kBlockBits - bits : 0;
    const auto rank = [&](int thread) { return thread >> rank_shift & ((1 << bits) - 1); };
    const auto group = [&](int thread) {
      return groups_adjoin_ ? thread & ((1 << rank_shift) - 1) : thread >> bits;
    };
    block.each_thread([&](int thread) {
      add_slices(partials[thread] = {}, job_of(group(thread)), rank(thread), 1 << bits);
    });
    JAXPAD_DEVICE_UNROLL(1)
    for (int half = 1 << bits >> 1; half > 0; half /= 2) {
      block.each_thread([&](int thread) {
        if (rank(thread) >= half) return;
        for_each_pair(partials[thread], partials[thread + (half << rank_shift)],
                      [&](Sum& total, Sum other) { total = summation_.add(total, other); });
      });
    }
    block.each_thread([&](int thread) {
      if (rank(thread) != 0) return;
      const auto [first, repeats] = job_of(group(thread)).task;
      const Partial total[] = {partials[thread]};
      summation_.write(total, first, schedule_.period, repeats);
    });
  }

  JAXPAD_DEVICE void add_slices(Partial& totals, Job job, int rank, int threads) const {
    Partial carry = {};  // what rounding has kept out of `totals`, and the current slice
    JAXPAD_DEVICE_UNROLL(1)
    for (Index number = rank; number < job.slices;) {
      Slice slice;
      if (const Index empty = find_slice(job, number, slice); empty > 0) {
        number += (empty + threads - 1) & -threads;
        continue;
      }
      add_terms(carry, slice, axes_.spatial[job.axis].step, job.task.repeats);
      for_each_pair(totals, carry, [&](Sum& total, Sum& rest) {
        const Sum before = total;
        total = summation_.add(before, rest);
        rest -= total - before;
        if (!std::is_floating_point_v<Sum> || !(rest - rest == 0)) rest = 0;  // if not finite
      });
      number += threads;
    }
  }

  // A slice's number has two digits for each axis: a place in a run, and a run. A run may be too
  // short to have that place. Returns how many slices are then empty from this one on, or else 0.
  JAXPAD_DEVICE Index find_slice(const Job& job, Index number, Slice& slice) const {
    Term<Index> base{job.base};
    Index rest = number, inner_slices = 1, empty = 0;
    const auto next_digit = [&](Index radix) {
      const Index before = rest;
      rest = rest < radix ? 0 : rest / radix;
      return before - rest * radix;
    };
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0; i < axes_.count; ++i) {
      const ReaderAxis<Index>& axis = axes_.spatial[i];
      const Index index = axis.index(job.task.first), left = (rest + 1) * inner_slices - number;
      axis.visit_runs(index, [&](Index runs, Index longest, auto nth_run) {
        const Index places = i == job.axis ? ceil_div<Index>(longest, kSliceTerms) : longest;
        const Index place = next_digit(places);
        const Run<Index> run = nth_run(next_digit(runs));
        const Slice found{run, place, places, axis.rotation(index, run.count)};
        if (place >= run.count) empty = left;
        if (i == job.axis)
          slice = found;
        else
          base = base.plus(reader(found, axis.step, place));
        inner_slices *= places * runs;
      });
    }
    slice.run.first = slice.run.first.plus(base);
    return empty;
  }

  static JAXPAD_DEVICE Term<Index> reader(const Slice& slice, Term<Index> step, Index n) {
    n += slice.rotation;
    return slice.run.first.plus(step, n < slice.run.count ? n : n - slice.run.count);
  }

  JAXPAD_DEVICE void add_terms(Partial& sums, const Slice& slice, Term<Index> step,
                               int repeats) const {
    JAXPAD_DEVICE_UNROLL(1)
    for (Index n = slice.first; n < slice.run.count;) {
      typename Adder::template Loaded<kWidth, kRepeats> loaded[kTerms];
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kTerms; ++i, n += slice.stride) {
        summation_.load_term(loaded[i], reader(slice, step, n), schedule_.source_step,
                             n < slice.run.count ? repeats : 0);
      }
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kTerms; ++i) summation_.add_loaded(sums, loaded[i]);
    }
  }

  template <class Visit>
  static JAXPAD_DEVICE void for_each_pair(Partial& a, Partial& b, Visit visit) {
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats * kWidth; ++i)
      visit(a.sums[i / kWidth][i % kWidth], b.sums[i / kWidth][i % kWidth]);
    if constexpr (kWeighted) visit(a.weight, b.weight);
  }

  Adder summation_;
  Schedule<Index> schedule_;
  KernelAxes<ReaderAxis<Index>, Index> axes_;
  int group_bits_;
  bool groups_adjoin_ = false;  // whether neighbouring threads are in different groups
};

namespace {

// Launches this variant if the plan suits it.
template <bool kWeighted, int kRepeats, int kTerms, int kWidth, class Index, class Accumulator>
bool try_groups(Accumulator accumulator, const Call& call) {
  Plan plan = call.plan;
  // Pairing along a spatial axis would change its rule, and with it the order.
  if (kWidth > 1 &&
      (!plan.axes.back().passes_through() || plan.axes.back().rule.size % kWidth != 0 ||
       vectorize(plan, call.buffers) < kWidestAccess)) {
    return false;
  }
  double terms = 1, slices = 1;
  int share = kSliceTerms;
  for (const Axis& axis : plan.axes) {
    terms *= static_cast<double>(axis.rule.positions * axis.rule.taps) / axis.rule.size;
    slices *= static_cast<double>(most_coordinates(axis.rule)) * cells_per_coordinate(axis.rule);
    if (axis.rule.taps > 1) share = kWindowTermsPerThread;
  }
  if (slices > 0x1p60) throw std::invalid_argument("jaxpad: the windows wrap around too often");
  const int bits = std::ilogb(std::clamp<double>(terms / share, 1, kBlockThreads));
  const SchedulePlan schedule = plan_schedule(
      plan, {kWidth * byte_width(plan.target_type), 1, kRepeats, kOneBatch, 1 << bits});
  // Loading several terms at once does better than several repeats where there are few of those, or
  // where the blocks with the longest sums would still be running when all others are done.
  const bool straggles = slices * kRepeats * tuning.blocks_to_fill > plan.cell_elements;
  if (kTerms == 1 && (2 * schedule.repeats < kRepeats || straggles)) return false;
  const int64_t largest = greater<int64_t>(schedule.largest_index(), 4 * slices + kBlockThreads);
  if (sizeof(Index) == 4 && !fits_narrow_indices(plan, largest)) return false;
  using Kernel = CooperativeSum<Accumulator, kWeighted, kRepeats, kTerms, kWidth, Index>;
  launch(Kernel(accumulator, plan, call.buffers, schedule, bits),
         ceil_div<int64_t>(schedule.threads(), kBlockThreads >> bits), call.context());
  return true;
}

template <bool kWeighted, class Accumulator>
void launch_groups(Accumulator accumulator, const Call& call) {
  constexpr int kBytes = sizeof(typename Accumulator::Stored), kFull = kWidestAccess / kBytes;
  if constexpr (kIsCommon<Accumulator> && !kWeighted) {
    if (try_groups<false, sum_batch_size(kWidestAccess), 1, kFull, int32_t>(accumulator, call))
      return;
  }
  if constexpr (kIsCommon<Accumulator>) {
    if (try_groups<kWeighted, sum_batch_size(kBytes), 1, 1, int32_t>(accumulator, call)) return;
    if (try_groups<kWeighted, 1, kSliceTerms, 1, int32_t>(accumulator, call)) return;
  }
  try_groups<kWeighted, sum_batch_size(kBytes) / 4, 4, 1, int64_t>(accumulator, call);
}

}  // namespace

void launch_cooperative_sum(const Call& call) {
  const Element type = call.plan.source_type;
  if (is_weighted(call.plan.operation)) {
    visit_weighted_sum(type, [&](auto accumulator) { launch_groups<true>(accumulator, call); });
  } else {
    visit_plain_sum(type, [&](auto accumulator) { launch_groups<false>(accumulator, call); });
  }
}

}  // namespace jaxpad::cuda
