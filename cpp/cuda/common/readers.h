// The cells that read an image index, as offsets into the cell array and the weights.
#pragma once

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

inline bool is_pad(const RuleSpec& rule) {
  return !rule.resizes() && rule.taps == 1 && rule.stride == 1;
}

// Whether the readers of each index form at most two evenly spaced runs.
inline bool has_two_runs(const RuleSpec& rule) {
  if (rule.kind != Kind::kWindow || fills(rule.mode) || is_pad(rule)) return true;
  const int64_t left = std::max<int64_t>(rule.lo, 0);
  const int64_t right = std::max<int64_t>(rule.span() - rule.lo - rule.size, 0);
  if (clamps(rule.mode)) return rule.overhang() <= 1 && left + right <= rule.size;
  const int64_t period = Boundary<int64_t>(rule.mode, rule.size).period.value();
  return left + right <= (mirrors(rule.mode) ? period - rule.size : period);
}

// The most cells at one coordinate of a window rule.
inline int64_t cells_per_coordinate(const RuleSpec& rule) {
  const int64_t lattice = std::gcd(rule.stride, rule.dilation);
  return std::min(ceil_div(rule.taps, rule.stride / lattice),
                  ceil_div(rule.positions, rule.dilation / lattice));
}

// An upper bound on the coordinates that read one index.
inline int64_t most_coordinates(const RuleSpec& rule) {
  if (rule.resizes()) {
    const int64_t last = rule.positions - NearestRule<int64_t>(rule).first_position(rule.size - 1);
    // Float32 rounding moves each end of a run of readers by up to 2^-22 of its position.
    const double run = rule.kind == Kind::kNearest ? ceil_div(rule.denominator, rule.numerator)
                                                   : 1.0 / rule.step + 1 + rule.positions * 0x1p-21;
    return std::max<int64_t>(last, std::min<double>(run, rule.positions));
  }
  if (fills(rule.mode) || rule.overhang() == 0) return 1;
  if (clamps(rule.mode))
    return rule.size == 1 ? rule.span() : std::min(rule.span(), rule.overhang() + 1);
  const int64_t period = Boundary<int64_t>(rule.mode, rule.size).period.value();
  return ceil_div(rule.span(), period) * (period > rule.size ? 2 : 1);
}

// An upper bound on the terms of one element, as a double so that it cannot overflow.
inline double most_terms(const Plan& plan) {
  double terms = 1;
  for (const Axis& axis : plan.axes) {
    const RuleSpec& rule = axis.rule;
    const int64_t cells = cells_per_coordinate(rule);
    // Few windows reach a coordinate outside the image.
    const int64_t outside = ceil_div(rule.overhang(), std::max(rule.stride, rule.dilation));
    terms *= cells + (most_coordinates(rule) - 1.0) * std::clamp<int64_t>(outside, 1, cells);
  }
  return terms;
}

// Where a window's taps lie together in memory, neighbouring indices should read the same window at
// the same time. So each rotates its list of readers: with 3 taps, it starts at the window whose
// position is a multiple of 3. Returns after how many indices the rotation recurs, or 1 for none.
inline int64_t rotation_period(const Axis& axis) {
  const int64_t count = cells_per_coordinate(axis.rule);
  if (axis.rule.taps == 1 || count == 1 || axis.tap_stride > axis.position_stride) return 1;
  return std::lcm(axis.rule.stride, axis.rule.dilation) * count;
}

// After how many indices the readers recur, with the same taps in the same order.
inline int64_t reader_period(const Axis& axis) {
  return std::lcm(inverse_period(axis.rule), rotation_period(axis));
}

// Offsets into the cell array and the weights.
template <class Index>
struct Term {
  Index cell = 0, weight = 0;

  // *this + count * step. It wraps, as a reader that does not exist may lie outside Index's range.
  JAXPAD_INLINE Term plus(Term step, std::make_unsigned_t<Index> count = 1) const {
    return {static_cast<Index>(count * step.cell + cell),
            static_cast<Index>(count * step.weight + weight)};
  }
};

// Evenly spaced readers.
template <class Index>
struct Run {
  Term<Index> first;
  Index count = 0;
};

// All the readers of one index, in few enough registers to keep. Reader n lies n steps from `first`
// if n < split, and else n steps from `second`.
template <class Index>
struct TwoRuns {
  Term<Index> first, second;
  int split = 0, count = 0;
};

// Gives the readers of Rule::for_each_reader as runs of offsets: one run for each coordinate that
// reads the index, or in a pad one for each progression of them.
template <class Index>
class ReaderAxis {
 public:
  Term<Index> step;  // from one reader of a run to the next

  // An axis of one element, read once.
  ReaderAxis() : ReaderAxis(Axis{}) {}

  explicit ReaderAxis(const Axis& axis)
      : rule_(axis.rule),
        digit_(axis.image_stride, axis.rule.size),
        unmirrored_begin_(static_cast<Index>(unmirrored(axis.rule).begin)),
        unmirrored_end_(static_cast<Index>(unmirrored(axis.rule).end)),
        position_stride_(static_cast<Index>(axis.position_stride)),
        cells_(static_cast<Index>(cells_per_coordinate(axis.rule))),
        tap_stride_{static_cast<Index>(axis.tap_stride), static_cast<Index>(axis.weight_stride)},
        is_pad_(is_pad(axis.rule)) {
    const WindowRule<Index>& window = rule_.window;
    if (const int64_t period = rotation_period(axis); period > 1)
      rotation_ = {period / cells_, cells_};
    if (rule_.is_nearest || is_pad_) {
      // The period is 1 unless the mode repeats. One longer than the span is never stepped over.
      step = {lesser(window.boundary.period.value(), window.positions) * position_stride_};
    } else if (cells_ > 1) {
      step = Term<Index>{-window.position_step.value() * position_stride_}.plus(
          tap_stride_, window.tap_step.value());
    }
  }

  JAXPAD_INLINE Index index(Index flat) const { return digit_.of(flat); }
  JAXPAD_INLINE bool has_taps() const { return rule_.window.taps > 1; }

  // The reader at which an index starts a run, to go round from there. See rotation_period().
  JAXPAD_INLINE Index rotation(Index index, Index count) const {
    const Index start = rotation_.of(greater<Index>(index + rule_.window.lo, 0));
    return start < count ? start : 0;
  }

  // Some runs may be empty.
  template <class Visit>
  JAXPAD_INLINE void for_each_run(Index index, Visit visit) const {
    const Coordinates<Index> found = coordinates(index);
    found.for_each([&](Index at) { visit(run_at(at, found.end)); });
  }

  // The same runs by number: calls visit(their count, a bound on their length, the n-th run).
  template <class Visit>
  JAXPAD_INLINE void visit_runs(Index index, Visit visit) const {
    const Coordinates<Index> found = coordinates(index);
    const auto count_from = [&](Index at) -> Index {
      if (at >= found.end) return 0;
      return is_pad_ ? 1 : 1 + rule_.window.boundary.period.quotient(found.end - 1 - at);
    };
    const Index forward = count_from(found.first);
    const Index runs = forward + (found.progressions > 1 ? count_from(found.mirror) : 0);
    const auto nth_run = [&](Index n) {
      const Index start = n < forward ? found.first : found.mirror;
      return run_at(start + (n < forward ? n : n - forward) * found.step, found.end);
    };
    const bool varies = runs > 0 && (is_pad_ || rule_.is_nearest);
    visit(runs, varies ? nth_run(0).count + runs - 1 : cells_, nth_run);
  }

  // For a rule that has_two_runs().
  JAXPAD_INLINE TwoRuns<Index> two_runs(Index index) const {
    TwoRuns<Index> runs;
    for_each_run(index, [&](Run<Index> run) {
      if (run.count <= 0) return;
      runs.second = run.first.plus(step, -runs.count);
      if (runs.count == 0) runs.first = run.first, runs.split = static_cast<int>(run.count);
      runs.count += static_cast<int>(run.count);
    });
    if (rotation_.size.value() == 1 || runs.split < runs.count) return runs;
    const int start = static_cast<int>(rotation(index, runs.count));
    return {runs.first.plus(step, start), runs.first.plus(step, start - runs.count),
            runs.count - start, runs.count};
  }

  JAXPAD_INLINE Term<Index> nth(const TwoRuns<Index>& runs, Term<Index> base, int n) const {
    const bool is_first = n < runs.split;
    const Term<Index> start{is_first ? runs.first.cell : runs.second.cell,
                            is_first ? runs.first.weight : runs.second.weight};
    return start.plus(step, n).plus(base);
  }

  template <class Visit>
  JAXPAD_INLINE void for_each(const TwoRuns<Index>& runs, Term<Index> base, Visit visit) const {
    JAXPAD_DEVICE_UNROLL(1)
    for (int n = 0; n < runs.count; ++n) visit(nth(runs, base, n));
  }

 private:
  JAXPAD_INLINE Coordinates<Index> coordinates(Index index) const {
    if (index >= unmirrored_begin_ && index < unmirrored_end_) return {index, index + 1};
    const WindowRule<Index>& window = rule_.window;
    auto found = window.boundary.coordinates(index, -window.lo, window.span - window.lo);
    if (is_pad_) found.step = window.span;  // a whole progression is one run
    return found;
  }

  JAXPAD_INLINE Run<Index> run_at(Index at, Index end) const {
    const WindowRule<Index>& window = rule_.window;
    if (is_pad_) {
      return {{(at + window.lo) * position_stride_},
              1 + window.boundary.period.quotient(end - 1 - at)};
    }
    if (rule_.is_nearest) {
      const Index first = rule_.nearest.first_position(at);
      return {{first * position_stride_}, rule_.nearest.first_position(at + 1) - first};
    }
    const auto cell = window.first_cell(at);
    if (!window.holds(cell)) return {};
    return {Term<Index>{cell.position * position_stride_}.plus(tap_stride_, cell.tap),
            1 + lesser(window.tap_step.quotient(window.taps - 1 - cell.tap),
                       window.position_step.quotient(cell.position))};
  }

  Rule<Index> rule_;
  Digit<Index> digit_, rotation_;
  Index unmirrored_begin_, unmirrored_end_, position_stride_, cells_;
  Term<Index> tap_stride_;
  bool is_pad_;
};

}  // namespace jaxpad::cuda
