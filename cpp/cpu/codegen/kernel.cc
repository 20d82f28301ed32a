#include "cpu/codegen/kernel.h"

#include <algorithm>
#include <map>

#include "cpu/codegen/assembler.h"
#include "cpu/codegen/tiling.h"
#include "cpu/runtime/scatter.h"

namespace jaxpad::cpu {
namespace {

// Returns the first place that `count` indices of a resized dimension read, and lists the others
// relative to it. Lines with equal lists can share a program.
int64_t resize_pattern(const Geometry& geometry, int dim, int64_t first, int64_t count,
                       std::vector<int64_t>& pattern) {
  const NearestRule<int64_t>& rule = geometry.rules[geometry.dims[dim].axis].nearest;
  const bool gathers = geometry.plan.gathers();
  const auto at = [&](int64_t i) { return gathers ? rule.read(0, i) : rule.first_position(i); };
  const int64_t origin = at(first);
  for (int64_t i = 1; i < count + !gathers; ++i) pattern.push_back(at(first + i) - origin);
  return origin * geometry.source_stride(dim);
}

// With a tiling, lines take two passes.
Code compile(const Geometry& geometry, const Interpreter& isa, const Schedule& schedule,
             const Tiling* tiling = nullptr) {
  const Plan& plan = geometry.plan;
  const int split = schedule.split;
  Code code;
  code.schedule = schedule;
  Assembler assembler(isa, code.controls);
  const Assembler::Format format{geometry.source_width, plan.extra_width(), geometry.target_width,
                                 is_weighted(plan.operation), schedule.mean_rows(geometry)};
  const auto indices_in = [&](int64_t line) {
    return std::min(schedule.chunk, geometry.dims[split].size - line * schedule.chunk);
  };
  const auto compile_line = [&](int64_t variant, int64_t number) {
    LineTerms line(geometry, split, schedule.start(geometry, variant, number));
    return assembler.assemble(
        format, tiling ? tiling->slots() : indices_in(number) * schedule.inner_elements,
        [&](int64_t i, auto& terms) { line.list(tiling ? tiling->element_at(i) : i, terms); });
  };

  const double runs = schedule.slabs * schedule.mean_rows(geometry) / schedule.variants.size();
  for (size_t variant = 0; variant < schedule.variants.size(); ++variant) {
    std::map<std::vector<int64_t>, std::pair<size_t, int64_t>>
        known;  // to a program and its origin
    for (Segment& segment : code.schedule.variants[variant]) {
      const int64_t line = segment.first_line;
      segment.program = code.programs.size();
      if (geometry.axis(split).rule.resizes()) {
        std::vector<int64_t> pattern;
        const int64_t origin =
            resize_pattern(geometry, split, line * schedule.chunk, indices_in(line), pattern);
        const auto model = known.try_emplace(std::move(pattern), segment.program, origin).first;
        segment.program = model->second.first;
        segment.source_offset = origin - model->second.second;
      }
      if (segment.program == code.programs.size())
        code.programs.push_back(compile_line(variant, line));
      code.work.add(code.programs[segment.program].work, runs * segment.lines);
    }
  }
  const int64_t slots = tiling ? tiling->slots() : schedule.line_elements();
  code.line_vectors = ceil_div<int64_t>(slots * format.lane_width, isa.vector_bytes);
  if (!tiling) return code;

  const int width = geometry.target_width;
  const auto move_line = [&](int64_t line) {
    return assembler.assemble(
        {width, width, width, false}, indices_in(line) * schedule.inner_elements,
        [&](int64_t i, auto& terms) { terms.push_back({tiling->slot_of(i), 0}); });
  };
  // The spare cache line takes the end of the last load. An odd number of them keeps a block's
  // lines in different sets of the cache.
  const int64_t cache_lines = (ceil_div<int64_t>(slots * width, kCacheLineBytes) + 1) | 1;
  code.second_pass = {move_line(0), move_line(schedule.lines_per_slab - 1),
                      cache_lines * kCacheLineBytes};
  code.work.add(code.second_pass->whole_line.work, schedule.lines());
  return code;
}

// In nanoseconds per call, apart from the memory traffic.
double cost(const Schedule& schedule, Work work) {
  return schedule.cost + work.shuffles * kCostPerShuffle +
         work.lone_shuffles * schedule.lone_share * kCostPerLoneShuffle;
}

// The extra cost of writing lines in blocks, where a block reads more than the cache holds.
double cost_of_blocks(const Geometry& geometry, const Schedule& schedule) {
  const double bytes = geometry.source_bytes();
  const bool fits = bytes / schedule.lines() * kBlockLines <= kMaxBlockSourceBytes;
  return fits ? 0 : bytes * kCostPerUnprefetchedByte;
}

// Replaces `code` if two passes, over its lines or longer ones, promise to be faster.
void try_tiling(const Geometry& geometry, const Interpreter& isa,
                const std::vector<Schedule>& schedules, Code& code) {
  const double limit = cost(code.schedule, code.work);
  double least = limit;
  std::optional<std::pair<const Schedule*, Tiling>> best;
  for (const Schedule& schedule : schedules) {
    if (schedule.cost > least) continue;
    const Tiling tiling(geometry, schedule, isa.shuffle_bytes);
    const double shuffles =
        tiling.shuffles() * schedule.lines() * isa.shuffle_bytes / isa.vector_bytes;
    if (const double own = cost(schedule, {shuffles, shuffles}); own < least) {
      least = own, best = {&schedule, tiling};
    }
  }
  if (!best) return;
  Code tiled = compile(geometry, isa, *best->first, &best->second);
  if (cost(tiled.schedule, tiled.work) < limit) code = std::move(tiled);
}

}  // namespace

Kernel::Kernel(Plan given, const Interpreter& isa, int64_t most_small_bytes)
    : geometry(std::move(given)), isa(isa) {
  const Plan& plan = geometry.plan;
  if (plan.target_elements() == 0 || (scatters = must_scatter(geometry))) return;
  // A mean's error is that of two sums.
  const int sums = plan.operation == Operation::kWeightedMean ? 2 : 1;
  run = isa.select(plan.operation, geometry.most_terms(0) * sums > kMaxFloat32Terms);
  run_second_pass = isa.select(Operation::kGather, false);

  // How many shuffles a call takes is known only once it is compiled, and may change the choice.
  const std::vector<Schedule> schedules = list_schedules(geometry, isa.vector_bytes);
  const auto first = std::ranges::min_element(schedules, {}, &Schedule::cost);
  code = compile(geometry, isa, *first);
  const int64_t bytes = geometry.traffic_bytes();
  const bool is_small = bytes <= most_small_bytes;
  const auto wants_blocks = [&] {
    return is_small || code.work.lone_shuffles > bytes * kMaxLoneShufflesPerByte ||
           (code.schedule.is_aligned && geometry.target_bytes() >= bytes * kMinWrittenShare);
  };
  const auto second = std::ranges::min_element(schedules, {}, [&](const Schedule& schedule) {
    return cost(schedule, code.work) + cost_of_blocks(geometry, schedule);
  });
  if (wants_blocks() && second != first) code = compile(geometry, isa, *second);
  if (code.work.shuffles >
      std::max(kMinShufflesToTile, kMaxShufflesPerVector * bytes / isa.vector_bytes)) {
    try_tiling(geometry, isa, schedules, code);
  }
  const Schedule& schedule = code.schedule;
  if (wants_blocks() && schedule.lone_share < 1) block_lines = kBlockLines;
  if (!is_small) lookahead = plan_lookahead(geometry, schedule, block_lines, code.work);
}

int64_t Kernel::bytes() const {
  const auto held = [](const auto& list) { return list.capacity() * sizeof list[0]; };
  int64_t bytes = sizeof *this + held(geometry.rules) + held(code.controls) + held(code.programs);
  for (const Program& program : code.programs) bytes += held(program.loops) + held(program.steps);
  for (const auto& segments : code.schedule.variants) bytes += held(segments);
  if (code.second_pass) bytes += 2 * held(code.second_pass->whole_line.steps);
  return bytes;
}

}  // namespace jaxpad::cpu
