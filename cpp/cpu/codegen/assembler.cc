#include "cpu/codegen/assembler.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Removes and returns the first loads, for as long as they serve different lanes.
std::span<const Load> take_round(std::span<const Load>& loads) {
  size_t count = 0;
  for (uint64_t served = 0; count < loads.size() && !(served & loads[count].lanes); ++count) {
    served |= loads[count].lanes;
  }
  return std::exchange(loads, loads.subspan(count)).first(count);
}

bool ends_source_round(const Step& step) { return step.ends_round && !step.reads_weights; }

}  // namespace

Program Assembler::assemble(Format format, int64_t elements,
                            const std::function<void(int64_t, std::vector<Term>&)>& list) {
  format_ = format;
  const uint32_t lanes = isa_.vector_bytes / format.lane_width;
  std::vector<Steps> vectors;
  std::vector<std::vector<Term>> terms(lanes);
  for (int64_t i = 0; i < elements;) {
    for (std::vector<Term>& lane : terms) {
      lane.clear();
      if (i < elements) list(i++, lane);
    }
    vectors.push_back(assemble_vector(terms));
  }

  Program program;
  std::vector<int64_t> cache_lines;
  for (const Steps& steps : vectors) {
    for (const Step& step : steps) {
      if (step.reads_weights) continue;
      program.reach = std::max({program.reach, step.offsets[0], step.offsets[1]});
      for (const int64_t offset : step.offsets) cache_lines.push_back(offset / kCacheLineBytes);
    }
  }
  std::ranges::sort(cache_lines);
  const auto duplicates = std::ranges::unique(cache_lines);
  program.work.loaded_bytes = (cache_lines.size() - duplicates.size()) * kCacheLineBytes;
  const size_t whole = elements / lanes;
  for (size_t i = 0; i < vectors.size();) {
    Steps& steps = vectors[i];
    Loop loop = find_repeats(std::span(vectors).subspan(i, std::max<size_t>(whole - i, 1)));
    loop.partial_bytes = i < whole ? 0 : elements % lanes * format.target_width;
    Loop* const last = program.loops.empty() ? nullptr : &program.loops.back();
    const bool may_join = last && !last->repeats && !loop.repeats && !loop.partial_bytes;
    if (may_join && steps.empty() && last->steps > 0) {
      steps = idle_steps(vectors[i - 1]), loop.steps = steps.size();
    }
    i += loop.vectors;
    program.steps.insert(program.steps.end(), steps.begin(), steps.end());
    program.work.rounds += loop.vectors * std::ranges::count_if(steps, ends_source_round);
    if (!loop.is_plain) program.work.shuffles += int64_t{loop.vectors} * loop.steps;
    if (!loop.repeats) program.work.lone_shuffles += loop.steps;
    if (may_join && (last->steps == 0) == steps.empty()) {
      ++last->vectors, last->steps += loop.steps;
    } else {
      program.loops.push_back(loop);
      program.work.lone_shuffles += kLoneShufflesPerLoop;
    }
  }
  return program;
}

// Covers each half of the vector apart, and pairs their loads round by round. Where a shuffle spans
// the whole vector, the second half is empty.
Assembler::Steps Assembler::assemble_vector(LaneTerms terms) {
  const int lanes = isa_.shuffle_bytes / format_.lane_width;
  const LaneTerms halves[] = {terms.first(lanes), terms.subspan(lanes)};
  const int length = isa_.shuffle_bytes / format_.source_width;
  const std::vector<Load> loads[] = {find_loads(halves[0], length), find_loads(halves[1], length)};
  std::array<size_t, kMaxLanes> taken[2] = {};  // each lane's terms in earlier rounds
  Steps steps;
  for (Halves left{loads[0], loads[1]}; !left[0].empty() || !left[1].empty();) {
    const Halves round{take_round(left[0]), take_round(left[1])};
    add_round(round, false, steps);
    if (!format_.is_weighted) continue;
    const auto find_weights = [&](int half) {
      std::vector<std::vector<Term>> weights(lanes);
      for (const Load& load : round[half]) {
        for_each_bit(load.lanes, [&](int lane) {
          weights[lane] = {{halves[half][lane][taken[half][lane]++].weight, 0}};
        });
      }
      return find_loads(weights, lanes);
    };
    add_round({find_weights(0), find_weights(1)}, true, steps);
  }
  if (!steps.empty()) steps.back().ends_vector = true;
  return steps;
}

// The fewest steps that serve no lane. They load where `others` do, which is known to be safe.
Assembler::Steps Assembler::idle_steps(const Steps& others) {
  Steps steps{others.front()};
  if (format_.is_weighted) steps.push_back(others.back());
  const uint32_t control = add_control(std::string(isa_.vector_bytes, kUnusedByte));
  for (Step& step : steps) step.control = control, step.ends_round = true, step.ends_vector = false;
  steps.back().ends_vector = true;
  return steps;
}

void Assembler::add_round(Halves loads, bool reads_weights, Steps& steps) {
  const int width = reads_weights ? format_.lane_width : format_.source_width;
  for (size_t i = 0; i < std::max(loads[0].size(), loads[1].size()); ++i) {
    Step& step = steps.emplace_back();
    step.reads_weights = reads_weights;
    std::string control(isa_.vector_bytes, static_cast<char>(kUnusedByte));
    for (int half : {0, 1}) {
      const bool is_idle = i >= loads[half].size();  // then it loads what the other does
      const Load& load = loads[half ^ is_idle][i];
      step.offsets[half] = load.start * width;
      for_each_bit(is_idle ? 0 : load.lanes, [&](int lane) {
        char* const bytes = &control[half * isa_.shuffle_bytes + lane * format_.lane_width];
        std::iota(bytes, bytes + width, static_cast<char>(load.elements[lane] * width));
      });
    }
    step.control = add_control(control);
  }
  steps.back().ends_round = true;
}

uint32_t Assembler::add_control(const std::string& control) {
  const auto [entry, is_new] =
      known_controls_.try_emplace(control, known_controls_.size() * control.size());
  const uint32_t at = entry->second;
  if (is_new) {
    controls_.resize(at / kCacheLineBytes + 1);
    memcpy(controls_.back().bytes + at % kCacheLineBytes, control.data(), control.size());
  }
  return at;
}

// The loop of the first vectors if enough of them repeat, and else of the first alone.
Loop Assembler::find_repeats(std::span<const Steps> vectors) const {
  const Steps& first = vectors[0];
  const Loop alone{1, static_cast<uint32_t>(first.size()), false, false, 0, 0, 0};
  if (vectors.size() < kBlockLines || vectors[1].size() != first.size()) return alone;
  Loop loop = alone;
  const auto advance = [&](const Step& step) -> int64_t& {
    return step.reads_weights ? loop.weight_step : loop.source_step;
  };
  for (size_t i = 0; i < first.size(); ++i) {
    advance(first[i]) = vectors[1][i].offsets[0] - first[i].offsets[0];
  }
  const auto repeats = [&](const Step& step, const Step& later) {
    const int64_t shift = advance(step) * loop.vectors;
    return later.control == step.control && later.ends_round == step.ends_round &&
           later.offsets[0] == step.offsets[0] + shift &&
           later.offsets[1] == step.offsets[1] + shift;
  };
  while (loop.vectors < vectors.size() && std::ranges::equal(first, vectors[loop.vectors], repeats))
    ++loop.vectors;
  loop.vectors -= loop.vectors % kBlockLines;
  if (loop.vectors == 0) return alone;

  loop.repeats = true;
  loop.is_plain = !format_.is_weighted && std::ranges::all_of(first, [&](const Step& step) {
    const uint8_t* const control = reinterpret_cast<uint8_t*>(controls_.data()) + step.control;
    for (int i = 0; i < isa_.vector_bytes; ++i) {
      if (control[i] != i % isa_.shuffle_bytes) return false;
    }
    return step.offsets[1] - step.offsets[0] == isa_.vector_bytes - isa_.shuffle_bytes;
  });
  // Each vector saves some decoding, and a plain step its shuffle too.
  const double saved = loop.vectors * (2 + format_.rows * loop.steps * (1 + loop.is_plain));
  return saved >= kMinSavedByRepeating ? loop : alone;
}

}  // namespace jaxpad::cpu
