#include "cpu/schedule/schedule.h"

#include <optional>
#include <set>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

OuterWindow make_outer_window(const Geometry& geometry, int dim) {
  const CellDim own = geometry.dims[dim];
  const RuleSpec& rule = geometry.axis(dim).rule;
  const int64_t first_inside =
      ceil_div(std::max<int64_t>(rule.lo, 0), own.is_tap ? rule.dilation : rule.stride);
  Shift interior = forward_shift(rule, std::min(first_inside, own.size - 1), 1,
                                 {0, geometry.dims[geometry.partners[dim]].size}, own.is_tap);
  interior.source_step *= geometry.source_stride(dim);
  return {dim, own.size, interior.end > interior.begin ? interior : Shift{0, 1, 0}};
}

// The longest segment that begins with the line at `start`.
Segment find_segment(const Geometry& geometry, const Schedule& schedule,
                     const std::vector<int64_t>& start) {
  const int dim = schedule.split, partner = geometry.partners[dim];
  const RuleSpec& rule = geometry.axis(dim).rule;
  const Range others = partner < 0     ? Range{0, 1}
                       : partner < dim ? Range{start[partner], start[partner] + 1}
                                       : Range{0, geometry.dims[partner].size};
  const Shift shift = geometry.plan.gathers() ? forward_shift(rule, start[dim], schedule.chunk,
                                                              others, geometry.dims[dim].is_tap)
                                              : inverse_shift(rule, start[dim], schedule.chunk);
  const int64_t first = start[dim] / schedule.chunk, lines = shift.end / schedule.chunk - first;
  if (lines < 2) return {first, 1, 0};
  return {first, lines, shift.source_step * geometry.source_stride(dim)};
}

// In a strided gather, neighbouring taps each take a few bytes from the same cache lines.
// Interleaves them, and returns the cost of the reads that would still miss the first cache.
double interleave_taps(const Geometry& geometry, Schedule& schedule) {
  for (int dim = schedule.split; dim >= 0; --dim) {
    const Axis& axis = geometry.axis(dim);
    if (!geometry.dims[dim].is_tap || geometry.partners[dim] < schedule.split) continue;
    const int64_t sharing = std::min({axis.rule.stride, axis.rule.taps,
                                      kCacheLineBytes / geometry.source_width / axis.image_stride});
    if (sharing < 2) continue;
    if (dim == schedule.split && schedule.chunk > 1) return 0;
    const int64_t lines =
        kFirstCacheBytes / (schedule.line_elements() * geometry.source_width * sharing);
    if (lines == 0) return double(geometry.target_bytes()) * sharing * kCostPerByteReadAgain;
    if (dim < schedule.split) {
      schedule.interleaved_dim = dim, schedule.interleaved_taps = axis.rule.taps;
      schedule.lines_per_turn = lines < kBlockLines ? lines : lines - lines % kBlockLines;
    }
    break;
  }
  return 0;
}

std::optional<Schedule> try_schedule(const Geometry& geometry, int split, int64_t chunk,
                                     int64_t inner_elements, int64_t most_segments,
                                     int vector_bytes) {
  const int64_t size = geometry.dims[split].size;
  Schedule schedule;
  schedule.split = split, schedule.chunk = chunk, schedule.inner_elements = inner_elements;
  schedule.slabs = geometry.plan.target_elements() / inner_elements / size;
  schedule.lines_per_turn = schedule.lines_per_slab = ceil_div(size, chunk);
  int64_t variants = 1;
  for (int dim = 0; dim < split; ++dim) {
    if (geometry.partners[dim] < split) continue;
    variants *= schedule.outer_windows.emplace_back(make_outer_window(geometry, dim)).variants();
  }
  if (variants > most_segments) return {};

  // A resize's lines have at most `chunk + 2` patterns, and the compiler finds those that repeat.
  const int64_t most_programs = geometry.axis(split).rule.resizes() ? chunk + 2 : size;
  int64_t segments = 0, compiled = 0, lone = 0;  // the last two count indices of the dimension
  for (int64_t variant = 0; variant < variants; ++variant) {
    std::vector<Segment>& list = schedule.variants.emplace_back();
    std::vector<int64_t> start = schedule.start(geometry, variant, 0);
    for (; start[split] < size; start[split] += list.back().lines * chunk) {
      if (++segments > most_segments) return {};
      list.push_back(find_segment(geometry, schedule, start));
      const int64_t indices = std::min(chunk, size - start[split]);
      if (std::ssize(list) <= most_programs) compiled += indices;
      lone += list.back().lines % kBlockLines * indices;
    }
  }
  schedule.cost = interleave_taps(geometry, schedule);
  // Lines that carry their sums go one by one, and each lists its rows again.
  const int64_t at_once = schedule.mean_rows(geometry) > kMaxRows ? 1 : schedule.lines_per_turn;
  const double turns = ceil_div(schedule.lines_per_slab, at_once);
  schedule.cost +=
      compiled * inner_elements * geometry.mean_terms(split) * kCostPerCompiledTerm +
      schedule.slabs * (turns + double(segments) / variants) * kCostPerSegment +
      (schedule.lines() + schedule.slabs * turns * schedule.mean_rows(geometry)) * kCostPerLine;
  const auto is_whole = [&](int64_t indices) {
    return indices * inner_elements * geometry.target_width % vector_bytes == 0;
  };
  schedule.is_aligned = is_whole(chunk) && (schedule.slabs == 1 || is_whole(size));
  if (!schedule.is_aligned) schedule.cost += geometry.target_bytes() * kCostPerUnalignedByte;
  schedule.lone_share = at_once < kBlockLines ? 1 : double(lone) / variants / size;
  return schedule;
}

}  // namespace

std::vector<int64_t> Schedule::start(const Geometry& geometry, int64_t variant,
                                     int64_t line) const {
  std::vector<int64_t> index(geometry.rank());
  for (auto window = outer_windows.rbegin(); window != outer_windows.rend(); ++window) {
    index[window->dim] = window->first_of(variant % window->variants());
    variant /= window->variants();
  }
  index[split] = line * chunk;
  return index;
}

std::vector<Schedule> list_schedules(const Geometry& geometry, int vector_bytes) {
  std::vector<Schedule> schedules;
  for (int64_t most_segments = std::max(kMaxSegments, geometry.target_bytes() / kMinSegmentBytes);
       schedules.empty(); most_segments *= 8) {
    int64_t inner = 1;
    for (int dim = geometry.rank() - 1; dim >= 0; inner *= geometry.dims[dim--].size) {
      if (dim < geometry.rank() - 1 && geometry.most_terms(dim) > kMaxCompiledTerms) break;
      // The whole dimension, and each power of two times 1 or the rule's period.
      const RuleSpec& rule = geometry.axis(dim).rule;
      const int64_t size = geometry.dims[dim].size;
      std::set<int64_t> chunks{size};
      for (int64_t chunk :
           {int64_t{1}, geometry.plan.gathers() ? forward_period(rule) : inverse_period(rule)}) {
        for (; chunk < size; chunk *= 2) chunks.insert(chunk);
      }
      for (const int64_t chunk : chunks) {
        if (chunk > kMaxLineElements / inner) break;
        if (auto schedule =
                try_schedule(geometry, dim, chunk, inner, most_segments, vector_bytes)) {
          schedules.push_back(std::move(*schedule));
        }
      }
    }
  }
  return schedules;
}

}  // namespace jaxpad::cpu
