// Sums with very many terms, axes or mirror images: a group of threads shares each element's terms.
//
// A group's size follows the average count of terms. An element with far more, such as the corner
// of a wide edge pad, is put off and then summed by the whole block. The sizes, the shares and the
// tree that joins them depend on the spatial rules alone, so the order of a sum does too.
#include <algorithm>
#include <bit>
#include <vector>

#include "cuda/common/schedule.h"
#include "cuda/common/vectorize.h"
#include "cuda/reduce/reduce.h"
#include "cuda/reduce/totals.h"

namespace jaxpad::cuda {

constexpr int floor_log2(int64_t value) { return std::bit_width(static_cast<uint64_t>(value)) - 1; }

// Calls visit(base + one reader from each of axes[0] to axes[kAxes - 1]), the last axis fastest.
template <int kAxes, int kUnroll, class Index, class Visit>
JAXPAD_DEVICE void for_each_term(const ReaderAxis<Index>* axes, const Share* shares, Index flat,
                                 Term<Index> base, Visit visit) {
  if constexpr (kAxes == 1) {
    axes->template for_each<kUnroll>(axes->index(flat), base, *shares, visit);
  } else {
    axes->for_each(axes->index(flat), base, *shares, [&](Term<Index> term) {
      for_each_term<kAxes - 1, kUnroll>(axes + 1, shares + 1, flat, term, visit);
    });
  }
}

struct GroupPlan {
  // The kNestedAxes with the most readers, in the order that a group splits them, then any others.
  std::vector<Axis> axes;
  int group_bits;
  // Whether a group's members are neighbours in a warp. Else different groups' are.
  bool members_adjoin;
};

// One load brings a cell for each of kWidth neighbouring elements.
template <class Accumulator, bool kWeighted, int kRepeats, int kWidth, class Index>
class CooperativeSum {
  using Sum = typename Accumulator::Sum;
  using Partial = Totals<Sum, kRepeats, kWidth>;
  using Task = typename Schedule<Index>::Task;

 public:
  static constexpr const char* kFamily = "cooperative_sum";
  static constexpr int kMinBlocks = sizeof(Index) == 4 ? 2 : 1;

  struct Shared {
    Partial partials[kBlockThreads];
    Task tasks[kBlockThreads];
    bool is_put_off[kBlockThreads];
  };

  CooperativeSum(Accumulator accumulator, const Plan& plan, const Buffers& buffers,
                 const GroupPlan& groups, const SchedulePlan& schedule)
      : summation_(accumulator, plan, buffers),
        schedule_(schedule),
        through_(plan),
        axis_count_(static_cast<int>(groups.axes.size())),
        group_bits_(groups.group_bits),
        members_adjoin_(groups.members_adjoin) {
    for (int i = 0; i < axis_count_; ++i) {
      axes_[i] = ReaderAxis<Index>(groups.axes[i]);
      if (i >= kNestedAxes) continue;
      const ReaderCount count = count_readers(groups.axes[i].rule);
      inside_bits_[i] = floor_log2(count.inside), end_bits_[i] = floor_log2(count.at_ends);
    }
  }

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    Shared& shared = block.shared;
    const int groups = kBlockThreads >> group_bits_;
    const bool any_put_off = block.any_thread([&](int group) {
      if (group >= groups) return false;
      const Task task = shared.tasks[group] = schedule_.task(Index{block.index()} * groups + group);
      return shared.is_put_off[group] = is_too_heavy(task);
    });
    // Round -1 is every group's own, and each later one is the block's for one group.
    JAXPAD_DEVICE_UNROLL(1)
    for (int round = -1; round < (any_put_off ? groups : 0); ++round) {
      if (round >= 0 && !shared.is_put_off[round]) continue;
      sum_in_groups(block, round < 0 ? group_bits_ : kBlockBits, [&](int group) {
        return round < 0 && shared.is_put_off[group] ? Task{}
                                                     : shared.tasks[round < 0 ? group : round];
      });
    }
  }

 private:
  template <class Block, class TaskOf>
  JAXPAD_DEVICE void sum_in_groups(Block& block, int bits, TaskOf task_of) const {
    Partial* partials = block.shared.partials;
    const int member_shift = members_adjoin_ ? 0 : kBlockBits - bits;
    const auto member = [&](int thread) { return thread >> member_shift & ((1 << bits) - 1); };
    const auto group = [&](int thread) {
      return members_adjoin_ ? thread >> bits : thread & ((1 << member_shift) - 1);
    };
    block.each_thread([&](int thread) {
      partials[thread] = sum_share(task_of(group(thread)), member(thread), bits);
    });
    JAXPAD_DEVICE_UNROLL(1)
    for (int half = 1 << bits >> 1; half > 0; half /= 2) {
      block.each_thread([&](int thread) {
        if (member(thread) < half)
          join(partials[thread], partials[thread + (half << member_shift)]);
      });
    }
    block.each_thread([&](int thread) {
      if (member(thread) != 0) return;
      const Task task = task_of(group(thread));
      const Partial total[] = {partials[thread]};
      summation_.write(total, task.first, schedule_.period, task.repeats);
    });
  }

  JAXPAD_DEVICE int reader_bits(int axis, Index flat) const {
    return axes_[axis].is_end(axes_[axis].index(flat)) ? end_bits_[axis] : inside_bits_[axis];
  }

  JAXPAD_DEVICE bool is_too_heavy(Task task) const {
    int bits = -group_bits_;
    JAXPAD_DEVICE_UNROLL()
    for (int axis = 0; axis < kNestedAxes; ++axis) bits += reader_bits(axis, task.first);
    return task.repeats > 0 && group_bits_ < kBlockBits && bits > kSerialBits;
  }

  JAXPAD_DEVICE Partial sum_share(Task task, int member, int bits) const {
    Partial partial = {};
    Share shares[kNestedAxes];
    JAXPAD_DEVICE_UNROLL()
    for (int axis = 0; axis < kNestedAxes; ++axis) {
      const int taken = lesser(bits, reader_bits(axis, task.first));
      shares[axis] = {member & ((1 << taken) - 1), 1 << taken};
      member >>= taken, bits -= taken;
    }
    if (task.repeats == 0 || member != 0) return partial;
    for_each_further_term(task.first, [&](Term<Index> base) {
      for_each_term<kNestedAxes, kTermsInFlight>(
          axes_, shares, task.first, base, [&](Term<Index> term) {
            summation_.template add_term<kWidth>(partial, term, schedule_.source_step,
                                                 task.repeats);
          });
    });
    return partial;
  }

  // Walks the axes beyond the nested ones with no state per axis: the n-th term is found afresh.
  template <class Visit>
  JAXPAD_DEVICE void for_each_further_term(Index flat, Visit visit) const {
    JAXPAD_DEVICE_UNROLL(1)
    for (Index n = 0, terms = 1; n < terms; ++n) {
      Term<Index> term{through_.offset(flat)};
      if constexpr (kSpatialCapacity<Index> > kNestedAxes) {
        terms = 1;
        JAXPAD_DEVICE_UNROLL(1)
        for (int axis = kNestedAxes; axis < axis_count_; ++axis) {
          const Index index = axes_[axis].index(flat);
          Index count = 0;
          axes_[axis].for_each(index, {}, {}, [&](Term<Index>) { ++count; });
          if (count == 0) return;
          Index skipped = n / terms % count;
          axes_[axis].for_each(index, term, {}, [&](Term<Index> reader) {
            if (skipped-- == 0) term = reader;
          });
          terms *= count;
        }
      }
      visit(term);
    }
  }

  JAXPAD_DEVICE void join(Partial& into, const Partial& other) const {
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats * kWidth; ++i) {
      Sum& sum = into.sums[i / kWidth][i % kWidth];
      sum = summation_.add(sum, other.sums[i / kWidth][i % kWidth]);
    }
    if constexpr (kWeighted) into.weight += other.weight;
  }

  static constexpr int kTermsInFlight =
      batch_size(kWidth * sizeof(typename Accumulator::Stored), 1) / kRepeats;
  static constexpr int kSerialBits = floor_log2(kMaxSerialTerms);

  Summation<Accumulator, kWeighted> summation_;
  Schedule<Index> schedule_;
  ThroughAxes<Index> through_;
  int axis_count_, group_bits_;
  bool members_adjoin_;
  int inside_bits_[kNestedAxes] = {}, end_bits_[kNestedAxes] = {};
  ReaderAxis<Index> axes_[kSpatialCapacity<Index>];
};

namespace {

GroupPlan plan_groups(const Plan& plan) {
  std::vector<Axis> axes;
  // Without taps, an axis's readers are neighbours, so members split the innermost axis first.
  // With taps they lie far apart, and the innermost axis makes the best inner loop.
  for (const Axis& axis : plan.axes) {
    if (!axis.passes_through()) axes.insert(axis.rule.taps == 1 ? axes.begin() : axes.end(), axis);
  }
  std::vector<Axis> further;
  while (axes.size() > kNestedAxes) {
    const auto lightest = std::ranges::min_element(
        axes, {}, [](const Axis& axis) { return count_readers(axis.rule).at_ends; });
    further.push_back(*lightest);
    axes.erase(lightest);
  }
  double terms = 1;
  for (const Axis& axis : axes) {
    terms *= static_cast<double>(axis.rule.positions * axis.rule.taps) / axis.rule.size;
  }
  const double members = std::clamp<double>(terms / kTermsPerMember, 1, kBlockThreads);
  const Axis& first = axes.front();
  const bool members_adjoin =
      (first.rule.taps == 1 ? first.position_stride : first.tap_stride) == 1;
  axes.insert(axes.begin(), kNestedAxes - axes.size(), Axis{});
  axes.insert(axes.end(), further.begin(), further.end());
  return {axes, floor_log2(static_cast<int64_t>(members)), members_adjoin};
}

template <bool kWeighted, int kRepeats, int kWidth, class Index, class Accumulator>
bool try_groups(Accumulator accumulator, const Call& call) {
  Plan plan = call.plan;
  // Pairing along a spatial axis would change its rule, and with it the groups.
  if (kWidth > 1 &&
      (!plan.axes.back().passes_through() || plan.axes.back().rule.size % kWidth != 0 ||
       vectorize(plan, call.buffers) < kWidestAccess)) {
    return false;
  }
  const GroupPlan groups = plan_groups(plan);
  const SchedulePlan schedule = plan_schedule(plan, {kWidth * byte_width(plan.target_type), 1,
                                                     kRepeats, kOneBatch, 1 << groups.group_bits});
  const int64_t blocks = ceil_div<int64_t>(schedule.threads(), kBlockThreads >> groups.group_bits);
  if (kWidth > 1 && blocks < tuning.blocks_to_fill) return false;
  if constexpr (sizeof(Index) == 4) {
    // A member steps over the other members' readers, by one each or by a whole period.
    const auto overshoots = [](const Axis& axis) {
      const double period = Boundary<int64_t>(axis.rule.mode, axis.rule.size).period.value();
      return largest_intermediate(axis.rule) + period * kBlockThreads > tuning.narrow_index_limit;
    };
    if (std::ranges::any_of(groups.axes, overshoots) ||
        !fits_narrow_indices(plan, schedule.largest_index())) {
      return false;
    }
  }
  launch(CooperativeSum<Accumulator, kWeighted, kRepeats, kWidth, Index>(
             accumulator, plan, call.buffers, groups, schedule),
         blocks, call.context());
  return true;
}

template <bool kWeighted, class Accumulator>
void launch_groups(Accumulator accumulator, const Call& call) {
  if constexpr (kIsCommon<Accumulator> && !kWeighted) {
    constexpr int kFull = kWidestAccess / sizeof(typename Accumulator::Stored);
    if (try_groups<false, kGroupLoads / kFull, kFull, int32_t>(accumulator, call)) return;
    if (plan_groups(call.plan).group_bits == 0
            ? try_groups<false, kGroupLoads, 1, int32_t>(accumulator, call)
            : try_groups<false, kGroupRepeats, 1, int32_t>(accumulator, call)) {
      return;
    }
  }
  try_groups<kWeighted, kGroupRepeats, 1, int64_t>(accumulator, call);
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
