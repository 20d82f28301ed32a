#include "cuda/common/schedule.h"

#include <algorithm>
#include <numeric>

#include "cuda/common/readers.h"

namespace jaxpad::cuda {
namespace {

// Keeps a thread's count of repeats an int, whatever the tuning.
constexpr int64_t kMostBatches = 1024;

// One axis of the target, and the shift around its middle.
struct ShiftedAxis {
  int64_t size, stride, source_stride, period;
  Shift shift;
};

ShiftedAxis find_shift(const Axis& axis, bool gathers) {
  const RuleSpec& rule = axis.rule;
  if (gathers) {
    const int64_t period = forward_period(rule);
    return {rule.positions, axis.position_stride, axis.image_stride, period,
            forward_shift(rule, rule.positions / 2, period, {0, rule.taps})};
  }
  const int64_t period = reader_period(axis);
  return {rule.size, axis.image_stride, axis.position_stride, period,
          inverse_shift(rule, rule.size / 2, period)};
}

int64_t choose_repeats(int64_t total, const ThreadWork& work) {
  const int64_t blocks = total / work.lanes / (kBlockThreads / work.sharers);
  const int64_t batches =
      std::min({blocks / tuning.blocks_to_balance / work.batch, tuning.batches_per_thread.load(),
                tuning.waits_per_thread / work.waits, kMostBatches});
  if (batches > 0) return batches * work.batch;
  return std::clamp<int64_t>(blocks / tuning.blocks_to_fill, 1, work.batch);
}

// `schedule` has its total, lanes, alignment and repeats. Returns false if nothing would repeat.
bool repeat_along(const ShiftedAxis& axis, int64_t least_threads, SchedulePlan& schedule) {
  if (axis.period > axis.size / 2) return false;
  const int64_t shortest = axis.period * axis.stride;
  int64_t steps = schedule.alignment / std::gcd(shortest, schedule.alignment);
  steps *= ceil_div(least_threads * schedule.lanes, steps * shortest);
  if (steps > axis.size / 2 / axis.period) return false;
  schedule.slab = axis.size * axis.stride;
  schedule.period = steps * shortest;

  const auto flat = [&](int64_t at) { return std::clamp<int64_t>(at, 0, axis.size) * axis.stride; };
  // A slab starts at the next aligned unit, so its periods may lie that much later.
  const bool is_shifted = schedule.slab < schedule.total && schedule.slab % schedule.alignment != 0;
  const int64_t end = flat(axis.shift.end) - (is_shifted ? schedule.alignment - 1 : 0);
  schedule.head = ceil_div(flat(axis.shift.begin), schedule.period);
  schedule.body = end / schedule.period - schedule.head;
  if (schedule.body < 2) return false;
  schedule.tail = ceil_div(schedule.slab, schedule.period) - schedule.head - schedule.body;
  schedule.source_step = steps * axis.shift.source_step * axis.source_stride;
  return true;
}

// Where taps lie in front of the positions, each tap's plane reads the same part of the image.
Rows gather_rows(const Plan& plan) {
  Rows rows;
  bool has_positions = false;
  for (auto dim = plan.cell_dims.rbegin(); dim != plan.cell_dims.rend(); ++dim) {
    const Axis& axis = plan.axes[dim->axis];
    if (dim->is_tap && has_positions) {
      if (rows.length == 0) rows.length = axis.tap_stride;
      rows.count *= dim->size;
    } else if (rows.length != 0) {
      break;
    }
    has_positions |= !dim->is_tap && !axis.passes_through();
  }
  return rows;
}

// Where taps lie innermost, neighbouring rows of the image read neighbouring taps, in one sector.
// Finds the axis of such rows, unless a warp already spans enough of them.
Rows reader_rows(const Plan& plan, int unit_bytes) {
  for (auto dim = plan.cell_dims.rbegin(); dim != plan.cell_dims.rend(); ++dim) {
    const Axis& axis = plan.axes[dim->axis];
    const int64_t tap_bytes = axis.tap_stride * unit_bytes;
    if (!dim->is_tap || tap_bytes >= 2 * kSectorBytes) continue;
    const int64_t sharing = lesser(axis.rule.taps, ceil_div<int64_t>(kSectorBytes, tap_bytes) + 1);
    if (axis.image_stride * sharing > kWarpThreads) {
      return {kBlockThreads / kWarpThreads, axis.image_stride};
    }
  }
  return {};
}

// In a fold with a stride of 160, elements 0, 160, 320 and so on read neighbouring cells, so each
// stride is a row. A piece is just wide enough to store a whole sector.
Rows stride_rows(const Plan& plan, const ThreadWork& work) {
  if (plan.axes.empty()) return {};
  const Axis& axis = plan.axes.back();
  const int64_t piece = std::clamp(kSectorBytes / (work.unit_bytes * work.lanes), 1, 8);
  if (axis.position_stride != 1 || axis.rule.stride < 2 * piece * work.lanes) return {};
  if (axis.rule.stride >= axis.rule.size) return {};  // such rows would only add idle threads
  return {kBlockThreads / piece, axis.rule.stride, piece};
}

Rows choose_rows(const Plan& plan, const ThreadWork& work) {
  if (work.rows) return *work.rows;
  if (!plan.gathers()) {
    if (const Rows rows = stride_rows(plan, work); rows.count > 1) return rows;
  }
  const Rows rows = plan.gathers() ? gather_rows(plan) : reader_rows(plan, work.unit_bytes);
  return rows.length / work.lanes < tuning.interleave_from_threads ? Rows{} : rows;
}

void interleave(Rows rows, const ThreadWork& work, SchedulePlan& schedule) {
  if (rows.count == 1) return;
  if (rows.length >= schedule.slab) {
    rows.length = rows.length / schedule.slab * schedule.chunks() * schedule.period;
  }
  schedule.rows = rows;
  // Where loads scatter, it matters more that rows stay in step than that stores fill sectors.
  if (!work.rows && rows.piece == kWarpThreads) {
    schedule.grain = greater(kSectorBytes / (work.unit_bytes * work.lanes), 1);
  }
}

}  // namespace

SchedulePlan plan_schedule(const Plan& plan, const ThreadWork& work) {
  const int64_t total = plan.target_elements(), repeats = choose_repeats(total, work);
  SchedulePlan best{.total = total,
                    .lanes = work.lanes,
                    .alignment = work.lanes,
                    .slab = total,
                    .period = ceil_div<int64_t>(total, work.lanes) * work.lanes,
                    .head = 1};

  // Every thread does the same index work, so fewer threads are better. Whole sectors and long
  // runs come first, and of the axes the outermost: a later choice must be clearly better.
  const int64_t sector = greater(kSectorBytes / work.unit_bytes, work.lanes);
  const Rows rows = choose_rows(plan, work);
  const int64_t band = rows.piece < kWarpThreads ? rows.count * rows.length / work.lanes : 1;
  const int64_t run = greater(tuning.contiguous_threads.load(), band);
  const int64_t short_run = lesser<int64_t>(run, kWarpThreads);
  const std::pair<int64_t, int64_t> choices[] = {
      {sector, run}, {sector, short_run}, {work.lanes, short_run}};
  for (const auto& [alignment, least_threads] : choices) {
    for (const Axis& axis : plan.axes) {
      SchedulePlan schedule{
          .total = total, .lanes = work.lanes, .alignment = alignment, .repeats = repeats};
      if (repeats > 1 && repeat_along(find_shift(axis, plan.gathers()), least_threads, schedule) &&
          schedule.threads() < best.threads() - best.threads() / 5) {
        best = schedule;
      }
    }
  }
  interleave(rows, work, best);
  return best;
}

}  // namespace jaxpad::cuda
