#include "cpu/codegen/lookahead.h"

#include <algorithm>
#include <cmath>

#include "cpu/schedule/terms.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// What a unit reads for the first time.
struct Footprint {
  std::vector<Lookahead::Repeat> repeats;
  double stretches = 1, elements = 0;  // how many, and in each
  double lifetime = 1;                 // for how many units the cache must hold them

  void repeat(int64_t count, int64_t stride) {
    if (count > 1) repeats.push_back({count, stride}), stretches *= count;
  }
};

// The image's indices for each position.
double spacing(const RuleSpec& rule) {
  return rule.resizes() ? double(rule.size) / rule.positions : rule.stride;
}

// Whether an outer dimension holds the positions of a window whose taps lie within the unit.
bool has_inner_taps(const Geometry& geometry, int outer, int dim) {
  return !geometry.dims[outer].is_tap && geometry.partners[outer] > dim;
}

// A unit takes `indices` of `dim`.
Footprint gather_footprint(const Geometry& geometry, int dim, int64_t indices) {
  Footprint footprint;
  footprint.elements = indices * spacing(geometry.axis(dim).rule) * geometry.source_stride(dim);
  for (int outer = 0; outer < dim; ++outer) {
    if (!has_inner_taps(geometry, outer, dim)) continue;
    const RuleSpec& rule = geometry.axis(outer).rule;
    footprint.repeat(rule.taps, std::min(rule.dilation, rule.size) * geometry.source_stride(outer));
  }
  return footprint;
}

// On the dimensions before `fixed` a unit reads one tap of each reader, and on the others all taps.
Footprint sum_footprint(const Geometry& geometry, int dim, int64_t indices, int fixed) {
  const Axis& own = geometry.axis(dim);
  const double positions = dim < fixed ? 1 : indices / spacing(own.rule);
  Footprint footprint;
  double& elements = footprint.elements = positions * own.position_stride;
  for (int outer = 0; outer < fixed; ++outer) {
    const Axis& axis = geometry.axis(outer);
    footprint.stretches *= std::max(1.0, mean_readers(axis.rule));
    if (axis.rule.taps > 1) elements = std::min<double>(elements, axis.tap_stride);
  }
  // Each later tap reaches the unit from so many positions further back.
  const double back = std::min<double>(own.rule.dilation / spacing(own.rule), own.rule.positions);
  for (int inner = fixed; inner < geometry.rank(); ++inner) {
    const Axis& axis = geometry.axis(inner);
    const bool is_own = inner == dim;
    if (axis.tap_stride >= elements) {
      footprint.repeat(axis.rule.taps, axis.tap_stride - is_own * back * own.position_stride);
    } else if (is_own) {
      footprint.lifetime += (own.rule.taps - 1) * back / positions;
    }
    if (axis.position_stride < elements) continue;
    const double count = is_own ? std::ceil(positions) : axis.rule.positions;
    footprint.repeat(std::min<double>(count, axis.rule.positions), axis.position_stride);
  }
  return footprint;
}

// Enough for long stretches, in whole blocks, and so that a slab's last unit is not short.
int64_t lines_per_unit(const Schedule& schedule, int block_lines, const Footprint& line,
                       int width) {
  if (schedule.interleaved_dim >= 0) return schedule.lines_per_turn;
  const double stretch = std::min<double>(kLongStretchBytes, kUnitBytes / 2 / line.stretches);
  const double wanted = std::max(stretch / (line.elements * width), 1.0);
  const int64_t units = std::ceil(schedule.lines_per_slab / wanted);
  return ceil_div<int64_t>(ceil_div(schedule.lines_per_slab, units), block_lines) * block_lines;
}

// What `dim` and the windows around it add to where a gather's stretches begin.
int64_t gather_start(const Geometry& geometry, int dim, const int64_t* index) {
  const auto offset = [&](int at, int64_t tap, int64_t back) {
    const Rule<int64_t>& rule = geometry.rules[geometry.dims[at].axis];
    const int64_t read =
        rule.is_nearest ? rule.read(0, index[at]) : rule.window.coordinate(tap, index[at]) - back;
    return std::clamp<int64_t>(read, 0, geometry.axis(at).rule.size) * geometry.source_stride(at);
  };
  // All but the last stride of the window has been fetched for earlier units.
  const RuleSpec& own = geometry.axis(dim).rule;
  const int partner = geometry.partners[dim];
  const int64_t tap = partner >= 0 && partner < dim ? index[partner] : own.taps - 1;
  int64_t start = offset(dim, tap, std::min(own.stride - 1, (own.taps - 1) * own.dilation));
  for (int outer = 0; outer < dim; ++outer) {
    if (has_inner_taps(geometry, outer, dim)) start += offset(outer, 0, 0);
  }
  return start;
}

}  // namespace

// The outer the dimension, the longer its stretches and the larger its unit. So go inwards until
// the unit is small, unless that makes the stretches short.
Lookahead plan_lookahead(const Geometry& geometry, const Schedule& schedule, int block_lines,
                         const Work& work) {
  const int width = geometry.source_width;
  const bool gathers = geometry.plan.gathers();
  Lookahead best;
  best.target_bytes = std::max<int64_t>(
      kMinLookaheadBytes, block_lines * schedule.line_elements() * geometry.target_width);
  // A single element has no strides.
  if (work.rounds == 0 || geometry.plan.source_elements() <= 1) return best;
  double all_indices = 1;     // of the dimensions so far
  int64_t least_stretch = 0;  // that would be better than `best`
  int64_t slabs = schedule.slabs / schedule.interleaved_taps;
  for (int dim = 0; dim <= schedule.split; ++dim) {
    const int64_t size = geometry.dims[dim].size;
    if (dim != schedule.interleaved_dim) slabs /= size, all_indices *= size;
    if (geometry.dims[dim].is_tap) continue;
    const Axis& axis = geometry.axis(dim);
    const bool is_split = dim == schedule.split;
    const bool has_phases = !gathers && !is_split && axis.tap_stride > axis.position_stride;
    const int64_t phases = has_phases ? std::min(axis.rule.stride, size) : 1;
    const auto footprint = [&](int64_t indices) {
      return gathers ? gather_footprint(geometry, dim, indices)
                     : sum_footprint(geometry, dim, indices, dim + (phases > 1));
    };
    const int64_t lines =
        is_split ? lines_per_unit(schedule, block_lines, footprint(schedule.chunk), width) : 0;
    const int64_t indices = is_split ? std::min(lines * schedule.chunk, size) : 1;
    Footprint unit = footprint(indices);
    const double stretch = unit.elements * width, bytes = stretch * unit.stretches;
    const double held = bytes * unit.lifetime, units = all_indices / indices;
    if (held > kMaxUnitBytes || unit.stretches > kMaxStretches ||
        work.loaded_bytes / units < bytes * kMinLoadedShare || stretch < least_stretch) {
      continue;
    }
    best.dim = dim, best.lines = lines, best.slabs = slabs, best.phases = phases;
    best.repeats = std::move(unit.repeats), best.stretch_bytes = std::ceil(stretch);
    best.lead_bytes = std::max(0.0, kMinLookaheadBytes / unit.stretches - stretch);
    best.units = units, best.rounds = work.rounds / units;
    if (held <= kUnitBytes) break;
    least_stretch = held > kLargeUnitBytes ? kShortStretchBytes : kStretchBytes;
  }
  return best;
}

void list_stretches(const Geometry& geometry, const Lookahead& lookahead, const int64_t* index,
                    std::vector<int64_t>& starts) {
  const int dim = lookahead.dim, fixed = dim + (lookahead.phases > 1);
  const Axis& own = geometry.axis(dim);
  int64_t start = 0;
  if (geometry.plan.gathers()) {
    start = gather_start(geometry, dim, index);
  } else if (fixed == dim) {
    const double position = (index[dim] + own.rule.lo) / spacing(own.rule);
    start = std::clamp<double>(position, 0, own.rule.positions) * own.position_stride;
  }
  // An index at a border can have far more readers than the mean.
  size_t most_rows = kMaxStretches;
  for (const Lookahead::Repeat& repeat : lookahead.repeats) most_rows /= repeat.count;
  starts.clear();
  for_each_term(geometry, 0, fixed, index, {start, 0}, [&](Term row) {
    if (starts.size() < most_rows) starts.push_back(row.source);
  });
  for (const auto [count, stride] : lookahead.repeats) {
    starts.resize(starts.size() * count);
    for (int64_t i = std::ssize(starts); i-- > 0;)
      starts[i] = starts[i / count] + i % count * stride;
  }
}

}  // namespace jaxpad::cpu
