#include "cpu/schedule/schedule.h"

#include <algorithm>
#include <optional>
#include <set>

#include "cpu/schedule/segments.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// In a strided gather, neighbouring taps each take a few bytes from the same cache lines. Puts them
// abreast if it can, and returns the cost of the reads that would still miss the first cache.
double share_cache_lines(const Geometry& geometry, Layout& layout) {
  const Plan& plan = geometry.plan;
  const int width = byte_width(plan.source_type);
  for (int dim = layout.swept; dim >= 0; --dim) {
    const Axis& axis = plan.axes[geometry.dims[dim].axis];
    const int64_t sharing =
        std::min({axis.rule.stride, axis.rule.taps,
                  kCacheLineBytes / std::max<int64_t>(axis.image_stride * width, 1)});
    if (!geometry.dims[dim].is_tap || geometry.partners[dim] < layout.swept || sharing < 2)
      continue;
    if (dim == layout.swept && layout.chunk > 1) return 0;
    for (const Straddle& straddle : layout.straddles) {
      if (straddle.dim == dim && straddle.classes() == 1) layout.abreast = straddle;
    }
    const bool stays = (layout.abreast || dim == layout.swept) &&
                       layout.line_elements() * width * sharing <= kFirstCacheBytes;
    return stays ? 0 : double(plan.target_elements()) * width * sharing * kCostPerByteReadAgain;
  }
  return 0;
}

std::optional<Layout> try_layout(const Geometry& geometry, int swept, int64_t chunk,
                                 int64_t inner_elements) {
  if (most_terms(geometry, swept) > kMaxVectorSteps) return {};
  const int64_t size = geometry.dims[swept].size;
  Layout layout{};
  layout.swept = swept, layout.chunk = chunk, layout.inner_elements = inner_elements;
  layout.sweeps = geometry.plan.target_elements() / inner_elements / size;
  layout.lines_per_sweep = ceil_div(size, chunk);
  int64_t variants = 1;
  for (int dim = 0; dim < swept; ++dim) {
    if (geometry.partners[dim] < swept) continue;
    layout.straddles.push_back(make_straddle(geometry, dim));
    variants *= layout.straddles.back().classes();
    if (variants > kMaxStretches) return {};
  }

  const double terms_per_index = inner_elements * terms_per_element(geometry, swept);
  const Axis& axis = geometry.plan.axes[geometry.dims[swept].axis];
  if (axis.rule.kind == Kind::kNearest && !axis.rule.overshoots() &&
      chunk % repeat_length(geometry, swept) != 0 && layout.lines_per_sweep > 2 * chunk) {
    // Short lines would take long to sort into patterns, and long ones have too many.
    const double terms = chunk * terms_per_index * chunk;
    if (terms < kMaxDriftTerms / 64 && layout.lines_per_sweep > kMaxStretches) return {};
    if (terms > kMaxDriftTerms) return {};
    layout.drift.emplace(axis, geometry.plan.gathers(), chunk);
  }

  double terms = 0, lone_terms = 0;
  int64_t stretches = 0;
  for (int64_t variant = 0; variant < variants; ++variant) {
    layout.variants.push_back(list_stretches(geometry, layout, variant));
    for (const Stretch& stretch : layout.variants.back()) {
      const double line_terms =
          std::min(chunk, size - stretch.first_line * chunk) * terms_per_index;
      terms += line_terms, lone_terms += stretch.lines % kBlockLines * line_terms;
      if (terms > kMaxTerms || ++stretches > kMaxStretches) return {};
    }
  }
  const double line_cost = layout.drift ? kCostPerDriftingLine : kCostPerLine;
  layout.cost = terms * kCostPerCompiledTerm +
                layout.sweeps * (kCostPerSweep + rows_per_line(geometry, layout) * kCostPerRow) +
                layout.lines() * line_cost + share_cache_lines(geometry, layout);
  layout.lone_share = layout.drift ? 1 : lone_terms / variants / (size * terms_per_index);
  if (layout.abreast)
    layout.lone_share = double(layout.abreast->size % kBlockLines) / layout.abreast->size;
  return layout;
}

}  // namespace

int64_t Layout::lines_under(const Geometry& geometry, int dim) const {
  int64_t lines = lines_per_sweep;
  while (++dim < swept) lines *= geometry.dims[dim].size;
  return lines;
}

std::vector<int64_t> Layout::representative(const Geometry& geometry, int64_t variant) const {
  std::vector<int64_t> index(geometry.dims.size());
  for (auto straddle = straddles.rbegin(); straddle != straddles.rend(); ++straddle) {
    index[straddle->dim] = straddle->first_of(variant % straddle->classes());
    variant /= straddle->classes();
  }
  return index;
}

std::vector<Layout> list_layouts(const Geometry& geometry) {
  std::vector<Layout> layouts;
  int64_t inner = 1;
  for (int dim = static_cast<int>(geometry.dims.size()) - 1; dim >= 0; --dim) {
    const int64_t size = geometry.dims[dim].size, longest = kMaxLineElements / inner;
    std::set<int64_t> chunks{size};
    for (int64_t chunk : {int64_t{1}, repeat_length(geometry, dim)}) {
      for (; chunk < std::min(size, longest + 1); chunk *= 2) chunks.insert(chunk);
    }
    for (int64_t chunk : chunks) {
      if (chunk > longest) break;
      if (auto layout = try_layout(geometry, dim, chunk, inner)) layouts.push_back(*layout);
    }
    inner *= size;
  }
  return layouts;
}

}  // namespace jaxpad::cpu
