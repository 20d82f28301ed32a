#include "cpu/codegen/prefetch.h"

#include <algorithm>
#include <unordered_set>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Moving on along a dimension shifts all reads alike. The outer the dimension, the fewer reads miss
// out at its end, so take the outermost whose shift the cache can hold.
Lookahead choose_lookahead(const Geometry& geometry, const Layout& layout, int block_lines) {
  const Plan& plan = geometry.plan;
  const int width = byte_width(plan.source_type), target_width = byte_width(plan.target_type);
  const int64_t target_bytes =
      std::max(kMinLookaheadBytes, block_lines * layout.line_elements() * target_width);
  const auto least = static_cast<int64_t>(
      std::clamp<double>(double(block_lines) / layout.lines() * plan.source_elements() * width,
                         kMinLookaheadBytes, kMaxLookaheadBytes));
  for (int dim = 0;; ++dim) {  // the last dimension passes nothing
    if (geometry.dims[dim].is_tap) continue;
    const Axis& axis = plan.axes[geometry.dims[dim].axis];
    const RuleSpec& rule = axis.rule;
    const int64_t shift = plan.gathers() ? axis.image_stride * rule.stride : axis.position_stride;
    int64_t passed = shift * width;
    // A sum may read a separate stream for each tap.
    for (const Axis& other : plan.axes) {
      if (!plan.gathers() && other.tap_stride > shift) passed *= other.rule.taps;
    }
    const bool may_skip = !plan.gathers() && dim < layout.swept && axis.tap_stride > shift;
    const int64_t step =
        may_skip && passed > kMaxLookaheadBytes ? std::min(rule.stride, rule.size) : 1;
    if (passed / step > kMaxLookaheadBytes) continue;
    const int64_t indices = step > 1 ? 1 : ceil_div(least, std::max<int64_t>(passed / step, 1));
    return {dim, step, indices * shift * width,
            step > 1 ? step * axis.image_stride * target_width : target_bytes};
  }
}

// A line's loads from the source, outside its runs.
std::vector<Step*> list_reads(RecipeTables& tables, const Recipe& recipe, bool is_weighted) {
  std::vector<Step*> reads;
  Step* step = tables.steps.data() + recipe.first_step;
  bool reads_weights = false;
  for (size_t number = recipe.first_piece; number < recipe.pieces_end; ++number) {
    const Piece piece = tables.pieces[number];
    for (Step* const end = step + size_t{piece.steps} * (piece.is_run ? 1 : piece.vectors);
         step != end; ++step) {
      if (!piece.is_run && !reads_weights) reads.push_back(step);
      reads_weights ^= is_weighted && step->ends_round;
    }
  }
  return reads;
}

// A cache line's worth of the source, and the first read that starts in it.
struct Need {
  int64_t offset;
  size_t read;
  bool is_last;  // of neighbouring ones, so that its windows may end in a cache line of their own
};

std::vector<Need> list_needs(const std::vector<Step*>& reads) {
  std::unordered_set<int64_t> seen;
  std::vector<Need> needs;
  for (size_t i = 0; i < reads.size(); ++i) {
    const int64_t offset = reads[i]->offset & -kCacheLineBytes;
    if (seen.insert(offset).second) needs.push_back({offset, i, false});
  }
  for (Need& need : needs) need.is_last = !seen.contains(need.offset + kCacheLineBytes);
  return needs;
}

// A distance that is cut short only costs a useless prefetch.
void prefetch_at(Step& step, const Need& need, int64_t shift = 0) {
  step.to_prefetched = static_cast<int32_t>(need.offset + shift - step.offset);
  step.prefetches = 1 + need.is_last;
}

}  // namespace

Lookahead plan_prefetches(const Geometry& geometry, int block_lines, Code& code) {
  const Lookahead lookahead = choose_lookahead(geometry, code.layout, block_lines);
  const double bytes_per_need =
      rows_per_line(geometry, code.layout) * block_lines * kCacheLineBytes;
  for (const std::vector<Recipe>& sweep : code.recipes) {
    for (const Recipe& recipe : sweep) {
      const auto reads = list_reads(code.tables, recipe, is_weighted(geometry.plan.operation));
      const std::vector<Need> needs = list_needs(reads);
      const size_t count = needs.size();
      // In steps, the next line goes on in the same cache lines, so few of these are new.
      const bool fits = lookahead.step > 1 || count * bytes_per_need <= kMaxLookaheadBytes;
      if (lookahead.dim <= code.layout.swept && fits) {
        // A transposing line needs many cache lines at once, and then none for long. At an even
        // pace, memory works while the shuffles do.
        for (size_t i = 0; i < count; ++i) prefetch_at(*reads[i * reads.size() / count], needs[i]);
        continue;
      }
      // Otherwise a line prefetches for itself, and at its end for the start of a later one.
      const size_t per_vector = count * code.lanes / code.layout.line_elements();
      const size_t lead = per_vector + std::max(kLeadBytes / bytes_per_need, kMinLeadLines);
      for (size_t i = 0, read = 0; i < count; ++i, ++read) {
        read = std::clamp(needs[i].read, read, reads.size() - (count - i));
        prefetch_at(*reads[read], needs[(i + lead) % count],
                    i + lead < count ? -lookahead.source_bytes : 0);
      }
    }
  }
  return lookahead;
}

}  // namespace jaxpad::cpu
