#include "cpu/codegen/prefetch.h"

#include <algorithm>
#include <unordered_set>

namespace jaxpad::cpu {
namespace {

// Moving on along a dimension shifts all reads alike. The outer the dimension, the fewer reads miss
// out at its end, so take the outermost whose shift the cache can hold.
Lookahead choose_lookahead(const Geometry& geometry, const Schedule& schedule, int block_lines) {
  const Plan& plan = geometry.plan;
  const int width = geometry.source_width;
  // Look past the lines that are written together. If they are too long, stay well within each, but
  // look past the terms of the vectors that are.
  const double block_bytes =
      double(block_lines) / schedule.lines() * plan.source_elements() * width;
  const bool fits = block_bytes <= kMaxLookaheadBytes;
  const double near = fits ? block_bytes : kBlockLines * kCacheLineBytes * geometry.mean_terms(0);
  const int64_t most = fits ? kMaxLookaheadBytes : kMaxLookaheadBytes / block_lines;
  const int64_t least = std::clamp<double>(near, kMinLookaheadBytes, most);
  const int64_t target_bytes = std::max<int64_t>(
      kMinLookaheadBytes, block_lines * schedule.line_elements() * geometry.target_width);
  for (int dim = 0; dim < geometry.rank(); ++dim) {
    if (geometry.dims[dim].is_tap) continue;
    const Axis& axis = geometry.axis(dim);
    const int64_t shift = geometry.source_stride(dim) * (plan.gathers() ? axis.rule.stride : 1);
    // The bytes that are read on the way. A sum may have a separate stream for each tap.
    int64_t passed = std::max<int64_t>(shift * width, 1);
    for (const Axis& other : plan.axes) {
      if (!plan.gathers() && other.tap_stride > shift) passed *= other.rule.taps;
    }
    if (passed <= most) return {dim, 1, ceil_div(least, passed) * shift * width, target_bytes};
    const int64_t phases = std::min(axis.rule.stride, axis.rule.size);
    if (!plan.gathers() && dim < schedule.split && axis.tap_stride > shift &&
        passed / phases <= kMaxLookaheadBytes) {
      return {dim, phases, shift * width, phases * axis.image_stride * geometry.target_width};
    }
  }
  return {0, 1, kMinLookaheadBytes, target_bytes};  // along the taps of a very long window
}

// Spreads one prefetch for each cache line that the steps load evenly over them. A transposing line
// needs many cache lines at once, and then none for long; at an even pace, memory works while the
// shuffles do.
void spread_prefetches(const std::vector<Step*>& steps, int64_t lookahead) {
  std::unordered_set<int64_t> seen;
  std::vector<int64_t> needs;
  for (const Step* step : steps) {
    for (const int64_t offset : step->offsets) {
      if (seen.insert(offset & -kCacheLineBytes).second) needs.push_back(offset & -kCacheLineBytes);
    }
  }
  for (size_t i = 0; i < needs.size(); ++i) {
    Step& step = *steps[i * steps.size() / needs.size()];
    // A distance that is cut short only costs a useless prefetch.
    step.prefetch = static_cast<int32_t>(needs[i] + lookahead - step.offsets[0]);
  }
}

}  // namespace

Lookahead plan_prefetches(const Geometry& geometry, int block_lines, Code& code) {
  const Lookahead lookahead = choose_lookahead(geometry, code.schedule, block_lines);
  for (Program& program : code.programs) {
    std::vector<Step*> lone;
    Step* step = program.steps.data();
    for (const Loop& loop : program.loops) {
      std::vector<Step*> repeated;
      for (size_t i = 0; i < size_t{loop.steps} * (loop.repeats ? 1 : loop.vectors); ++i, ++step) {
        if (!step->reads_weights) (loop.repeats ? repeated : lone).push_back(step);
      }
      spread_prefetches(repeated, lookahead.source_bytes);
    }
    spread_prefetches(lone, lookahead.source_bytes);
  }
  return lookahead;
}

}  // namespace jaxpad::cpu
