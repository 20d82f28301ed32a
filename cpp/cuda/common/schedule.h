// Which parts of the target each thread writes.
//
// Along one axis of the target, a step of one *period* is a fixed step in the source, except near
// the ends. A thread finds the sources of a few neighbouring units, its *lanes*, once, and
// *repeats* them over several periods. A *slab* is one whole run of that axis:
//
//   | head | head |  body chunk: `repeats` periods  |  body chunk  | tail | tail |
//
// Head and tail periods follow no pattern, so each has threads of its own.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <optional>

#include "core/plan.h"
#include "cuda/common/tuning.h"

namespace jaxpad::cuda {

// Rows that lie far apart in the target but read the same sectors, such as the planes of an
// unfold's taps. Interleaving them in one block lets L1 serve all but the first.
struct Rows {
  int64_t count = 1, length = 0;
  int64_t piece = kWarpThreads;  // neighbouring threads that stay in one row; a power of two
};

// As ThreadWork::waits, limits each thread to one batch of repeats.
inline constexpr int64_t kOneBatch = std::numeric_limits<int64_t>::max();

struct ThreadWork {
  int unit_bytes;  // in the target
  int lanes;
  int batch;                                // repeats whose loads are in flight together
  int64_t waits = 1;                        // round trips to memory that one batch takes
  int sharers = 1;                          // threads that share the work
  std::optional<Rows> rows = std::nullopt;  // to interleave, if not the schedule's own choice
};

// Lengths count target units, and `head`, `body` and `tail` count periods.
struct SchedulePlan {
  int64_t total = 0, lanes = 1, alignment = 1;
  int64_t slab = 0, period = 0, source_step = 0, repeats = 1;
  int64_t head = 0, body = 0, tail = 0;
  // A block takes the same columns from each of these rows, a piece of threads from each. A row's
  // start is rounded down to `grain` threads, and its length counts only the first repeats.
  Rows rows = {};
  int64_t grain = 1;

  int64_t columns() const { return period / lanes; }
  int64_t body_chunks() const { return ceil_div(body, repeats); }
  int64_t chunks() const { return head + body_chunks() + tail; }
  int64_t busy_threads() const { return total / slab * chunks() * columns(); }
  int64_t row_pieces() const {
    return ceil_div(ceil_div(rows.length, lanes * grain) * grain, rows.piece);
  }

  int64_t threads() const {
    if (rows.count == 1) return busy_threads();
    const int64_t units = ceil_div(busy_threads(), grain) * grain * lanes;
    return ceil_div(units, rows.count * rows.length) * rows.count * row_pieces() * rows.piece;
  }

  int64_t blocks() const { return ceil_div<int64_t>(threads(), kBlockThreads); }

  int64_t largest_index() const {
    return greater(total + period + alignment,
                   blocks() * kBlockThreads * lanes + 2 * rows.count * rows.length);
  }
};

SchedulePlan plan_schedule(const Plan& plan, const ThreadWork& work);

template <class Index>
class Schedule {
 public:
  // A thread's lanes start at `first` and recur `repeats` times, which is 0 for an idle thread.
  struct Task {
    Index first = 0;
    int repeats = 0;
  };

  Index total, period, source_step;

  explicit Schedule(const SchedulePlan& plan)
      : total(static_cast<Index>(plan.total)),
        period(static_cast<Index>(plan.period)),
        source_step(static_cast<Index>(plan.source_step)),
        lanes_(static_cast<Index>(plan.lanes)),
        alignment_(static_cast<Index>(plan.alignment)),
        slab_(static_cast<Index>(plan.slab)),
        repeats_(static_cast<Index>(plan.repeats)),
        head_(static_cast<Index>(plan.head)),
        body_(static_cast<Index>(plan.body)),
        body_chunks_(static_cast<Index>(plan.body_chunks())),
        busy_threads_(static_cast<Index>(plan.busy_threads())),
        row_length_(static_cast<Index>(plan.rows.length)),
        lane_bits_(std::countr_zero<uint64_t>(plan.lanes)),
        piece_bits_(std::countr_zero<uint64_t>(plan.rows.piece)),
        grain_(static_cast<int>(plan.grain)),
        columns_(plan.columns()),
        chunks_(plan.chunks()),
        rows_(plan.rows.count),
        row_pieces_(greater<int64_t>(plan.row_pieces(), 1)) {}

  JAXPAD_INLINE Task task(int block, int thread) const {
    return task(Index{block} * kBlockThreads + thread);
  }

  JAXPAD_INLINE Task task(Index thread) const {
    if (rows_.value() > 1) thread = interleave(thread);
    if (thread >= busy_threads_) return {};
    const Index line = columns_.quotient(thread), slab = chunks_.quotient(line);
    const Index chunk = line - slab * chunks_.value() - head_;
    Index periods = chunk, repeats = 1;
    if (chunk >= body_chunks_) {
      periods = body_ + chunk - body_chunks_;
    } else if (chunk >= 0) {
      periods = chunk * repeats_;
      repeats = lesser(repeats_, body_ - periods);
    }
    const Index first = align(slab * slab_) + (head_ + periods) * period +
                        (thread - line * columns_.value()) * lanes_;
    if (first >= lesser(align((slab + 1) * slab_), total)) return {};
    return {first, static_cast<int>(repeats)};
  }

 private:
  JAXPAD_INLINE Index align(Index flat) const { return (flat + alignment_ - 1) & -alignment_; }

  JAXPAD_INLINE Index interleave(Index thread) const {
    const Index piece = thread >> piece_bits_, band = rows_.quotient(piece);
    const Index row = row_pieces_.quotient(band) * rows_.value() + rows_.remainder(piece);
    const Index column = thread + ((row_pieces_.remainder(band) - piece) << piece_bits_);
    const auto start = [&](Index of) { return of * row_length_ >> lane_bits_ & -grain_; };
    return start(row) + column < start(row + 1) ? start(row) + column : busy_threads_;
  }

  Index lanes_, alignment_, slab_, repeats_, head_, body_, body_chunks_;
  Index busy_threads_, row_length_;
  int lane_bits_, piece_bits_, grain_;
  Divisor<Index> columns_, chunks_, rows_, row_pieces_;
};

}  // namespace jaxpad::cuda
