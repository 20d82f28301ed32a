// The cells that read an image index, as offsets into the cell array and the weights.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/plan.h"
#include "core/shifts.h"
#include "cuda/common/geometry.h"

namespace jaxpad::cuda {

// The indices that are read from their own coordinate and from no other.
inline Range unmirrored(const RuleSpec& rule) {
  if (rule.kind != Kind::kWindow) return {0, rule.size};
  const int64_t margin = fills(rule.mode) || rule.overhang() == 0 ? 0
                         : clamps(rule.mode)                      ? 1
                                                                  : rule.overhang() + 1;
  const int64_t begin = std::min(std::max(margin, -rule.lo), rule.size);
  return {begin, std::max(begin, std::min(rule.size - margin, rule.span() - rule.lo))};
}

// One tap and a stride of 1, as in a pad.
inline bool is_shift(const RuleSpec& rule) {
  return !rule.resizes() && rule.taps == 1 && rule.stride == 1;
}

// Whether the readers of each index form at most two evenly spaced runs.
inline bool has_two_runs(const RuleSpec& rule) {
  if (rule.kind != Kind::kWindow || fills(rule.mode) || is_shift(rule)) return true;
  const int64_t left = std::max<int64_t>(rule.lo, 0);
  const int64_t right = std::max<int64_t>(rule.span() - rule.lo - rule.size, 0);
  if (clamps(rule.mode)) return rule.overhang() <= 1 && left + right <= rule.size;
  const int64_t period = Boundary<int64_t>(rule.mode, rule.size).period.value();
  return left + right <= (mirrors(rule.mode) ? period - rule.size : period);
}

// Estimates, for sharing out work.
struct ReaderCount {
  int64_t per_coordinate, inside, at_ends;
};

inline ReaderCount count_readers(const RuleSpec& rule) {
  if (rule.resizes()) {
    // From 2^24 on, neighbouring positions round to one float.
    const double ratio = rule.kind == Kind::kNearest ? double(rule.denominator) / rule.numerator
                                                     : 1.0 / rule.step + (rule.positions >> 24);
    const int64_t count = std::min<double>(std::ceil(ratio), rule.positions);
    const int64_t last = rule.positions - NearestRule<int64_t>(rule).first_position(rule.size - 1);
    return {count, count, std::max(count, last)};
  }
  const WindowRule<int64_t> window(rule);
  const int64_t cells = std::min(ceil_div(rule.taps, window.tap_step.value()),
                                 ceil_div(rule.positions, window.position_step.value()));
  if (fills(rule.mode)) return {cells, cells, cells};
  const auto at = [&](int64_t coordinates) {
    return cells * std::min(coordinates, rule.positions);
  };
  if (clamps(rule.mode)) return {cells, cells, at(rule.overhang() + 1)};
  return {cells, at(std::max<int64_t>(rule.span() / rule.size, 1)),
          at(ceil_div(rule.span(), rule.size))};
}

// About the most terms that one element sums. A double, so that it cannot overflow.
inline double most_terms(const Plan& plan) {
  double terms = 1;
  for (const Axis& axis : plan.axes) terms *= count_readers(axis.rule).at_ends;
  return terms;
}

// Where a window's taps lie together, neighbouring indices should read one window at one time, or
// each would take a few bytes from a sector of its own. So an index starts at the reader whose
// position is a multiple of their count, and goes round. Returns after how many indices that
// pattern recurs, or 1 if there is none. Pass-through axes have no say in it.
inline int64_t rotation_period(const Axis& axis) {
  const int64_t count = count_readers(axis.rule).per_coordinate;
  if (axis.rule.taps == 1 || count == 1 || axis.tap_stride > axis.position_stride) return 1;
  return std::lcm(axis.rule.stride, axis.rule.dilation) * count;
}

// After how many indices the readers recur, with the same taps in the same order.
inline int64_t reader_period(const Axis& axis) {
  return std::lcm(inverse_period(axis.rule), rotation_period(axis));
}

template <class Index>
struct Term {
  Index cell = 0, weight = 0;

  // Wraps, because a reader that does not exist may lie outside the range of Index.
  JAXPAD_INLINE Term operator+(Term other) const {
    using Unsigned = std::make_unsigned_t<Index>;
    return {static_cast<Index>(Unsigned(cell) + other.cell),
            static_cast<Index>(Unsigned(weight) + other.weight)};
  }
};

// The readers of one index, in few enough registers to keep. `second` counts from reader 0 too.
template <class Index>
struct TwoRuns {
  Term<Index> first, second;
  int split = 0, count = 0;
};

// A thread takes every `members`-th reader, from the `member`-th on.
struct Share {
  int member = 0, members = 1;
};

// Gives the readers of Rule::for_each_reader in the same order, but as runs of evenly spaced
// offsets, and from one call site, so that nested axes hold one copy of the innermost loop.
template <class Index>
class ReaderAxis {
 public:
  // An axis of one element, read once.
  ReaderAxis() : ReaderAxis(Axis{}) {}

  explicit ReaderAxis(const Axis& axis)
      : rule_(axis.rule),
        digit_(axis.image_stride, axis.rule.size),
        unmirrored_begin_(static_cast<Index>(unmirrored(axis.rule).begin)),
        unmirrored_end_(static_cast<Index>(unmirrored(axis.rule).end)),
        position_stride_(static_cast<Index>(axis.position_stride)),
        tap_stride_{static_cast<Index>(axis.tap_stride), static_cast<Index>(axis.weight_stride)},
        is_shift_(is_shift(axis.rule)) {
    const ReaderCount count = count_readers(axis.rule);
    shares_coordinates_ = !is_shift_ && !rule_.is_nearest &&
                          count.at_ends / count.per_coordinate > count.per_coordinate;
    if (const int64_t period = rotation_period(axis); period > 1) {
      rotation_ = {period / count.per_coordinate, count.per_coordinate};
    }
    if (rule_.is_nearest || is_shift_) {
      // The period is 1 unless the mode repeats. One longer than the span is never stepped over.
      step_ = {
          lesser(rule_.window.boundary.period.value(), rule_.window.positions) * position_stride_,
          0};
    } else if (count.per_coordinate > 1) {
      const Index taps = rule_.window.tap_step.value();
      step_ = {taps * tap_stride_.cell - rule_.window.position_step.value() * position_stride_,
               taps * tap_stride_.weight};
    }
  }

  JAXPAD_INLINE Index index(Index flat) const { return digit_.of(flat); }

  JAXPAD_INLINE bool is_end(Index index) const {
    return (index == 0 && !rule_.is_nearest) || index == digit_.size.value() - 1;
  }

  // Calls visit(base + reader).
  template <int kUnroll = 1, class Visit>
  JAXPAD_INLINE void for_each(Index index, Term<Index> base, Share share, Visit visit) const {
    const Share of_run = shares_coordinates_ ? Share{} : share;
    for_each_run(index, shares_coordinates_ ? share : Share{}, [&](Run run) {
      JAXPAD_DEVICE_UNROLL(kUnroll)
      for (Index i = of_run.member; i < run.count; i += of_run.members) {
        visit(reader(base, run.first, i));
      }
    });
  }

  // For a rule that has_two_runs().
  JAXPAD_INLINE TwoRuns<Index> two_runs(Index index) const {
    TwoRuns<Index> runs;
    for_each_run(index, {}, [&](Run run) {
      if (run.count <= 0) return;
      runs.second = reader({}, run.first, -runs.count);
      if (runs.count == 0) runs.first = run.first, runs.split = static_cast<int>(run.count);
      runs.count += static_cast<int>(run.count);
    });
    if (rotation_.size.value() > 1 && runs.split == runs.count && runs.count > 1) {
      const int start = rotation_.of(greater<Index>(index + rule_.window.lo, 0));
      if (start < runs.count) {
        runs = {reader({}, runs.first, start), reader({}, runs.first, start - runs.count),
                runs.count - start, runs.count};
      }
    }
    return runs;
  }

  JAXPAD_INLINE Term<Index> nth(const TwoRuns<Index>& runs, Term<Index> base, int n) const {
    const bool is_first = n < runs.split;
    return reader(base,
                  {is_first ? runs.first.cell : runs.second.cell,
                   is_first ? runs.first.weight : runs.second.weight},
                  n);
  }

  template <class Visit>
  JAXPAD_INLINE void for_each(const TwoRuns<Index>& runs, Term<Index> base, Visit visit) const {
    JAXPAD_DEVICE_UNROLL(1)
    for (int n = 0; n < runs.count; ++n) visit(nth(runs, base, n));
  }

 private:
  struct Run {
    Term<Index> first;
    Index count = 0;
  };

  // Wraps, because a second run's start may lie outside the range of Index.
  JAXPAD_INLINE Term<Index> reader(Term<Index> base, Term<Index> start, Index i) const {
    using Unsigned = std::make_unsigned_t<Index>;
    const Unsigned steps = i;
    return {static_cast<Index>(steps * step_.cell + start.cell + base.cell),
            static_cast<Index>(steps * step_.weight + start.weight + base.weight)};
  }

  template <class Visit>
  JAXPAD_INLINE void for_each_run(Index index, Share share, Visit visit) const {
    const WindowRule<Index>& window = rule_.window;
    Coordinates<Index> coordinates{index, index + 1};
    if (index < unmirrored_begin_ || index >= unmirrored_end_) {
      coordinates = window.boundary.coordinates(index, -window.lo, window.span - window.lo);
      if (is_shift_) coordinates.step = window.span;  // a whole progression is one run
    }
    coordinates.first += share.member * coordinates.step;
    coordinates.mirror += share.member * coordinates.step;
    coordinates.step *= share.members;
    coordinates.for_each([&](Index at) { visit(run_at(at, coordinates.end)); });
  }

  JAXPAD_INLINE Run run_at(Index at, Index end) const {
    const WindowRule<Index>& window = rule_.window;
    if (is_shift_) {
      return {{(at + window.lo) * position_stride_},
              1 + window.boundary.period.quotient(end - 1 - at)};
    }
    if (rule_.is_nearest) {
      const Index first = rule_.nearest.first_position(at);
      return {{first * position_stride_}, rule_.nearest.first_position(at + 1) - first};
    }
    const auto cell = window.first_cell(at);
    if (!window.holds(cell)) return {};
    return {{cell.tap * tap_stride_.cell + cell.position * position_stride_,
             cell.tap * tap_stride_.weight},
            1 + lesser(window.tap_step.quotient(window.taps - 1 - cell.tap),
                       window.position_step.quotient(cell.position))};
  }

  Rule<Index> rule_;
  Digit<Index> digit_, rotation_;
  Index unmirrored_begin_, unmirrored_end_, position_stride_;
  Term<Index> tap_stride_, step_;
  bool is_shift_, shares_coordinates_;
};

}  // namespace jaxpad::cuda
