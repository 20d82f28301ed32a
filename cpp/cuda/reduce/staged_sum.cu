// Sums whose direct loads would scatter. A block adds up a box of the image with its threads in the
// source's order, and stores it in the target's, through shared memory. Each element adds the same
// terms in the same order as in sum.h, so the choice between the two never changes a bit.
#include "cuda/reduce/sum_box.h"
#include "cuda/reduce/totals.h"

namespace jaxpad::cuda {

template <class Accumulator, bool kWeighted>
class StagedSum {
  using Sum = typename Accumulator::Sum;
  static constexpr int kRowLanes = box_rows(sizeof(typename Accumulator::Stored), kWeighted);
  using Sums = Totals<Sum, 1, 1>[kRowLanes][kBoxLanes];
  using Adder = Summation<Accumulator, kWeighted>;

  // What a thread's elements share, and its first lanes' entries in the block's tables.
  struct Place {
    int offset, row, column;
  };

 public:
  static constexpr const char* kFamily = "staged_sum";
  static constexpr int kMinBlocks = kWeighted || kRowLanes > kBoxLanes ? 2 : 3;

  struct Shared {
    // An entry for each of the box's indices on each axis. An offset is kFill outside the image.
    TwoRuns<int> readers[kBlockThreads];
    int offsets[kBlockThreads];
    // By a thread's rank in the target's order.
    Place places[kBlockThreads];
    Sum sums[kRowLanes][kBoxLanes][kThreadSlots];
  };

  StagedSum(Accumulator accumulator, const Call& call, const SumBox& box)
      : summation_(accumulator, call.plan, call.buffers),
        threads_(static_cast<int>(box.threads())),
        axis_count_(static_cast<int>(box.axes.size())) {
    for (int i = 0; i < axis_count_; ++i) {
      const BoxAxis& axis = box.axes.rbegin()[i];
      axes_[i] = SplitAxis(box, axis, entries_);
      entries_ += static_cast<int>(axis.indices());
    }
  }

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    block.each_thread([&](int thread) {
      if (thread < entries_) list_readers(block.shared, block.index(), thread);
    });
    block.each_thread([&](int thread) {
      if (thread < threads_) sum(block.shared, thread);
    });
    block.each_thread([&](int thread) {
      if (thread < threads_) write(block.shared, thread);
    });
  }

 private:
  struct Dim {
    Digit<int> of_block, of_thread;
    int rank_stride = 0;

    Dim() = default;

    // Neighbouring blocks follow the target, so that they finish each other's sectors in L2.
    Dim(const SumBox& box, const TiledDim& dim)
        : of_block(box.before(dim, kTarget, &TiledDim::tiles), dim.tiles()),
          of_thread(box.before(dim, kSource, &TiledDim::extent), dim.extent),
          rank_stride(static_cast<int>(box.before(dim, kTarget, &TiledDim::extent))) {}
  };

  struct SplitAxis {
    ReaderAxis<int> readers;
    Dim low, high;
    int size = 0, image_stride = 0, period = 0, periods_in_box = 0;
    int first_entry = 0, lane_entries = 0;  // in the tables

    SplitAxis() = default;

    SplitAxis(const SumBox& box, const BoxAxis& axis, int first_entry)
        : readers(axis.axis),
          low(box, axis.low),
          high(box, axis.high),
          size(static_cast<int>(axis.axis.rule.size)),
          image_stride(static_cast<int>(axis.axis.image_stride)),
          period(static_cast<int>(axis.low.size)),
          periods_in_box(static_cast<int>(axis.high.extent * axis.lanes)),
          first_entry(first_entry),
          lane_entries(static_cast<int>(axis.indices() / axis.lanes)) {}
  };

  // Of axes_, innermost first.
  static constexpr int kInner = 0, kColumns = 1, kRows = 2, kOuter = 3;

  // The n-th reader of each lane along one axis.
  template <int kLanes>
  struct LaneReaders {
    Term<int> terms[kLanes];
    bool exists[kLanes];
    bool has_next = false;
  };

  JAXPAD_DEVICE void list_readers(Shared& shared, int block, int entry) const {
    int i = axis_count_ - 1;
    while (entry < axes_[i].first_entry) --i;
    const SplitAxis& axis = axes_[i];
    const Divisor<int> lows = axis.low.of_thread.size;
    const int place = entry - axis.first_entry;
    const int low = axis.low.of_block.of(block) * lows.value() + lows.remainder(place);
    const int high = axis.high.of_block.of(block) * axis.periods_in_box + lows.quotient(place);
    const int index = low + axis.period * high;
    const bool is_inside = low < axis.period && index < axis.size;
    shared.readers[entry] = is_inside ? axis.readers.two_runs(index) : TwoRuns<int>{};
    shared.offsets[entry] = is_inside ? index * axis.image_stride : kFill;
  }

  JAXPAD_DEVICE void sum(Shared& shared, int thread) const {
    int rank = 0, entries[kNestedAxes];
    const auto find_entry = [&](const SplitAxis& axis) {
      const int low = axis.low.of_thread.of(thread), high = axis.high.of_thread.of(thread);
      rank += low * axis.low.rank_stride + high * axis.high.rank_stride;
      return axis.first_entry + low + axis.low.of_thread.size.value() * high;
    };
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kNestedAxes; ++i) entries[i] = find_entry(axes_[i]);
    int offset = add_offsets(shared.offsets[entries[kInner]], shared.offsets[entries[kOuter]]);
    Term<int> base;
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = kNestedAxes; i < axis_count_; ++i) {
      const int entry = find_entry(axes_[i]);
      base.cell += shared.readers[entry].first.cell;
      offset = add_offsets(offset, shared.offsets[entry]);
    }
    shared.places[rank] = {offset, entries[kRows], entries[kColumns]};
    if (offset == kFill) return;

    Sums sums = {};
    const TwoRuns<int> inner = shared.readers[entries[kInner]];
    axes_[kOuter].readers.for_each(shared.readers[entries[kOuter]], base, [&](Term<int> outer) {
      for_each_reader<kRows>(shared, entries[kRows], outer, [&](const auto& rows) {
        for_each_reader<kColumns>(shared, entries[kColumns], {}, [&](const auto& columns) {
          axes_[kInner].readers.for_each(
              inner, {}, [&](Term<int> term) { add_terms(sums, rows, columns, term); });
        });
      });
    });
    for_each_lane([&](int row, int column) {
      shared.sums[row][column][slot(rank)] = summation_.result(sums[row][column], 0, 0);
    });
  }

  // Reads the table afresh each time: held in registers, its entries would spill.
  template <int kAxis, class Visit>
  JAXPAD_DEVICE void for_each_reader(const Shared& shared, int entry, Term<int> base,
                                     Visit visit) const {
    JAXPAD_DEVICE_UNROLL(1)
    for (int n = 0;; ++n) {
      constexpr int kLanes = kAxis == kRows ? kRowLanes : kBoxLanes;
      LaneReaders<kLanes> lanes;
      JAXPAD_DEVICE_UNROLL()
      for (int lane = 0; lane < kLanes; ++lane) {
        const TwoRuns<int> runs = shared.readers[entry + lane * axes_[kAxis].lane_entries];
        lanes.terms[lane] = axes_[kAxis].readers.nth(runs, base, n);
        lanes.exists[lane] = n < runs.count;
        lanes.has_next |= n + 1 < runs.count;
      }
      visit(lanes);
      if (!lanes.has_next) return;
    }
  }

  // A lane with no such reader adds zero.
  JAXPAD_DEVICE void add_terms(Sums& sums, const LaneReaders<kRowLanes>& rows,
                               const LaneReaders<kBoxLanes>& columns, Term<int> base) const {
    Term<int> starts[kRowLanes];
    JAXPAD_DEVICE_UNROLL()
    for (int row = 0; row < kRowLanes; ++row) {
      starts[row] = base.plus(rows.terms[row]);
      // Else the compiler adds rows to columns ahead of the loop, and spills the sums on sm_100.
      asm volatile("" : "+r"(starts[row].cell));
      if constexpr (kWeighted) asm volatile("" : "+r"(starts[row].weight));
    }
    typename Adder::template Loaded<1, 1> loaded[kRowLanes][kBoxLanes];
    for_each_lane([&](int row, int column) {
      const int repeats = rows.exists[row] && columns.exists[column] ? 1 : 0;
      summation_.load_term(loaded[row][column], starts[row].plus(columns.terms[column]), 0,
                           repeats);
    });
    for_each_lane([&](int row, int column) {
      summation_.add_loaded(sums[row][column], loaded[row][column]);
    });
  }

  JAXPAD_DEVICE void write(const Shared& shared, int rank) const {
    const Place place = shared.places[rank];
    summation_.visit_target([&](auto* target, auto convert) {
      for_each_lane([&](int row, int column) {
        const int above = shared.offsets[place.row + row * axes_[kRows].lane_entries];
        const int left = shared.offsets[place.column + column * axes_[kColumns].lane_entries];
        if ((place.offset | above | left) < 0) return;
        store(advance(target, place.offset + above + left),
              convert(shared.sums[row][column][slot(rank)]));
      });
    });
  }

  template <class Visit>
  static JAXPAD_DEVICE void for_each_lane(Visit visit) {
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRowLanes * kBoxLanes; ++i) visit(i / kBoxLanes, i % kBoxLanes);
  }

  Adder summation_;
  int threads_, axis_count_, entries_ = 0;
  SplitAxis axes_[kMaxBoxAxes];
};

bool try_launch_staged_sum(const Call& call) {
  bool launched = false;
  visit_float_sum(call.plan.source_type, [&]<class Accumulator>(Accumulator accumulator) {
    if constexpr (kIsCommon<Accumulator>) {
      const std::optional<SumBox> box = plan_sum_box(call.plan);
      if (!box || !fits_narrow_indices(call.plan, box->largest_index())) return;
      if (is_weighted(call.plan.operation)) {
        launch(StagedSum<Accumulator, true>(accumulator, call, *box), box->blocks(),
               call.context());
      } else {
        launch(StagedSum<Accumulator, false>(accumulator, call, *box), box->blocks(),
               call.context());
      }
      launched = true;
    }
  });
  return launched;
}

}  // namespace jaxpad::cuda
