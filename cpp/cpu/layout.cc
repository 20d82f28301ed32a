#include "cpu/layout.h"

#include <algorithm>
#include <optional>
#include <set>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Up to `end` on the swept dimension, a line is the line before it with its source shifted.
struct Steady {
  int64_t end = 0, source_step = 0;
};

int64_t coordinate_step(const RuleSpec& rule, bool is_tap) {
  return is_tap ? rule.dilation : rule.stride;
}

// True if a gather passes over a repeating boundary's period many times.
bool laps_period(const Geometry& geometry, int axis) {
  const WindowRule<int64_t>& rule = geometry.rules[axis].window;
  return repeats(rule.boundary.mode) && rule.span > 4 * rule.boundary.period.value();
}

// Lines can repeat only if their chunk is a multiple of this.
int64_t repeat_length(const Geometry& geometry, int dim) {
  const int axis = geometry.dims[dim].axis;
  const RuleSpec& rule = geometry.plan.axes[axis].rule;
  const bool gathers = geometry.plan.gathers();
  if (rule.kind == Kind::kNearest) return gathers ? rule.denominator : rule.numerator;
  if (!gathers) return rule.stride;
  return laps_period(geometry, axis) ? geometry.rules[axis].window.boundary.period.value() : 1;
}

Steady steady_reads(const Geometry& geometry, const Layout& layout,
                    const std::vector<int64_t>& index, int64_t at) {
  const CellDim dim = geometry.dims[layout.swept];
  const Axis& axis = geometry.plan.axes[dim.axis];
  const RuleSpec& rule = axis.rule;
  const int64_t repeat = repeat_length(geometry, layout.swept);
  const bool is_nearest = rule.kind == Kind::kNearest;
  if (layout.chunk % repeat == 0 && (is_nearest || laps_period(geometry, dim.axis))) {
    return {dim.size, is_nearest ? layout.chunk / repeat * rule.numerator * axis.image_stride : 0};
  }
  if (is_nearest) return {};

  // The lines repeat for as long as all their coordinates stay on one leg of the boundary.
  const int64_t step = coordinate_step(rule, dim.is_tap);
  int64_t first = at * step - rule.lo, reach = 0;
  if (const int partner = geometry.partners[layout.swept]; partner >= 0) {
    const int64_t partner_step = coordinate_step(rule, !dim.is_tap);
    if (partner < layout.swept) first += index[partner] * partner_step;
    if (partner > layout.swept) reach = (geometry.dims[partner].size - 1) * partner_step;
  }
  const auto leg = geometry.rules[dim.axis].window.boundary.leg(first);
  if (first + reach >= leg.end) return {};
  const int64_t length = std::min(ceil_div(leg.end - first - reach, step), dim.size);
  return {at + length, leg.slope * layout.chunk * step * axis.image_stride};
}

Steady steady_readers(const Geometry& geometry, const Layout& layout, int64_t at) {
  const int number = geometry.dims[layout.swept].axis;
  const Axis& axis = geometry.plan.axes[number];
  const RuleSpec& spec = axis.rule;
  const int64_t repeat = repeat_length(geometry, layout.swept);
  if (layout.chunk % repeat != 0) return {};
  const int64_t source_step = layout.chunk / repeat * axis.position_stride;
  if (spec.kind == Kind::kNearest) {
    if (at * spec.denominator - spec.offset <= -spec.numerator) return {};
    return {geometry.rules[number].read(0, spec.positions - 1), source_step * spec.denominator};
  }

  // Coordinates in [full_begin, full_end) have every tap that their phase allows. An element's
  // readers change in kind only where the ends of that range, or of the span, fall on the image.
  const Boundary<int64_t>& boundary = geometry.rules[number].window.boundary;
  const int64_t begin = -spec.lo, end = begin + spec.span();
  const int64_t full_begin = begin + (spec.taps - 1) * spec.dilation - spec.stride + 1;
  const int64_t full_end = begin + spec.positions * spec.stride;
  int64_t change = spec.size;
  const auto changes_at = [&](int64_t index) {
    if (index > at) change = std::min(change, index);
  };
  for (int64_t coordinate : {begin, full_begin, full_end, end}) {
    changes_at(boundary.read(coordinate));
    if (!fills(spec.mode)) changes_at(boundary.read(coordinate) + 1);  // if mirrored
  }
  if (!fills(spec.mode)) changes_at(1), changes_at(spec.size - 1);
  if (at + 2 * layout.chunk > change) return {};
  bool shifts = true;
  boundary.for_each_coordinate(at, begin, end, [&](int64_t coordinate) {
    shifts &= coordinate >= full_begin && coordinate < full_end;
    shifts &= boundary.leg(coordinate).slope == 1;
  });
  return shifts ? Steady{change, source_step} : Steady{};
}

Straddle make_straddle(const Geometry& geometry, int dim) {
  const CellDim own = geometry.dims[dim], partner = geometry.dims[geometry.partners[dim]];
  const Axis& axis = geometry.plan.axes[own.axis];
  const int64_t step = coordinate_step(axis.rule, own.is_tap);
  const int64_t reach = (partner.size - 1) * coordinate_step(axis.rule, partner.is_tap);
  const int64_t room = axis.rule.size - 1 - reach + axis.rule.lo;
  const int64_t first = ceil_div(std::max<int64_t>(axis.rule.lo, 0), step);
  const int64_t last = std::min(room < 0 ? -1 : room / step, own.size - 1);
  if (last <= first) return {dim, own.size, 0, 0, 0};
  return {dim, own.size, first, last, step * axis.image_stride};
}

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
                       layout.chunk * layout.inner_elements * width * sharing <= kFirstCacheBytes;
    return stays ? 0 : double(plan.target_elements()) * width * sharing * kCostPerByteReadAgain;
  }
  return 0;
}

// About the most terms that those dimensions give one element: the corner of a wide edge pad.
double most_terms(const Geometry& geometry, int first_dim) {
  if (geometry.plan.gathers()) return 1;
  double terms = 1;
  for (const Axis& axis : std::span(geometry.plan.axes).subspan(first_dim)) {
    const RuleSpec& rule = axis.rule;
    const double usual = double(rule.taps) * rule.positions / rule.size;
    const double outside = 1 - double(rule.size) / rule.span();
    terms *= std::max({1.0, usual, clamps(rule.mode) ? usual * rule.size * outside : 0});
  }
  return terms;
}

// Stops once there are too many.
std::vector<Stretch> list_stretches(const Geometry& geometry, const Layout& layout,
                                    int64_t variant) {
  std::vector<Stretch> sweep;
  if (layout.drift) {
    for (int64_t line : layout.drift->models()) sweep.push_back({line, 1, 0});
    return sweep;
  }
  const std::vector<int64_t> index = layout.representative(geometry, variant);
  for (int64_t line = 0; line < layout.lines_per_sweep && std::ssize(sweep) <= kMaxStretches;
       line += sweep.back().lines) {
    const int64_t at = line * layout.chunk;
    const Steady steady = geometry.plan.gathers() ? steady_reads(geometry, layout, index, at)
                                                  : steady_readers(geometry, layout, at);
    const int64_t lines =
        (std::min(steady.end, geometry.dims[layout.swept].size) - at) / layout.chunk;
    sweep.push_back(lines > 1 ? Stretch{line, lines, steady.source_step} : Stretch{line, 1, 0});
  }
  return sweep;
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
  if (axis.rule.kind == Kind::kNearest && chunk % repeat_length(geometry, swept) != 0 &&
      layout.lines_per_sweep > 2 * chunk) {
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

double terms_per_element(const Geometry& geometry, int first_dim) {
  double terms = 1;
  if (geometry.plan.gathers()) return terms;
  for (size_t axis = first_dim; axis < geometry.plan.axes.size(); ++axis) {
    const RuleSpec& rule = geometry.plan.axes[axis].rule;
    terms *= std::max(1.0, double(rule.taps) * rule.positions / rule.size);
  }
  return terms;
}

Geometry::Geometry(Plan given) : plan(std::move(given)) {
  const int rank = static_cast<int>(plan.axes.size());
  if (plan.gathers()) {
    dims = plan.cell_dims;
  } else {
    for (int axis = 0; axis < rank; ++axis)
      dims.push_back({axis, false, plan.axes[axis].rule.size});
  }
  dims.push_back({rank, false, 1});
  plan.axes.emplace_back();
  for (const Axis& axis : plan.axes) rules.emplace_back(axis.rule);
  partners.assign(dims.size(), -1);
  for (size_t a = 0; a < dims.size(); ++a) {
    for (size_t b = 0; b < dims.size(); ++b) {
      if (a != b && dims[a].axis == dims[b].axis) partners[a] = static_cast<int>(b);
    }
  }
}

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
