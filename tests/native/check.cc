#include "check.h"

#include <stdexcept>

#include "cpu/runtime/execute.h"
#include "cpu/runtime/kernel_cache.h"
#include "cpu/simd/instruction_set.h"
#include "pool.h"
#include "reference.h"

#ifdef JAXPAD_REPLAY
#include "cuda/common/tuning.h"
#include "cuda/dispatch.h"
#endif

namespace jaxpad::test {
namespace {

constexpr double kMostElements = 60000;

bool is_modest(const Case& c) {
  return std::max({count(c.image), count(c.cells), count(c.extra_dims)}) <= kMostElements;
}

// A transpose visits every coordinate between the windows, so Python refuses endless spans.
bool ends_soon(const Plan& plan) {
  return plan.gathers() || std::ranges::all_of(plan.axes, [](const Axis& axis) {
           return axis.rule.mode == Mode::kConstant || axis.rule.span() <= kMostElements;
         });
}

void count_paths(const cpu::Program& program, const std::string& isa, Counts& counts) {
  const Plan& plan = program.geometry.plan;
  const cpu::Layout& layout = program.code.layout;
  constexpr const char* kOperations[] = {"gather",       "place",         "sum",
                                         "weighted sum", "weighted mean", "weighted gather"};
  const std::string operation = std::string(kOperations[int(plan.operation)]) + ": ";
  const auto note = [&](const char* path, bool taken) {
    counts["cpu " + isa + " " + operation + path] += taken;
  };
  // For paths that are too rare to count for each instruction set.
  const auto note_once = [&](const char* path, bool taken) {
    counts["cpu " + operation + path] += taken;
  };
  const auto any_stretch = [&](auto holds) {
    return std::ranges::any_of(layout.variants,
                               [&](auto& sweep) { return std::ranges::any_of(sweep, holds); });
  };
  const bool is_long = any_stretch([](auto& stretch) { return stretch.lines > cpu::kBlockLines; });
  counts["cpu: an empty target"] += layout.sweeps == 0;
  if (layout.sweeps == 0) return;
  note("blocks of lines", is_long && program.block_lines > 1);
  note_once("staged", program.code.unstaging.has_value());
  note_once("drifting", layout.drift.has_value());
  note_once("prefetching", program.lookahead.source_bytes > 0);
  note("whole rows as lines", layout.lines_per_sweep == 1);
  note("a short last line", program.geometry.dims[layout.swept].size % layout.chunk != 0);
  if (!is_weighted(plan.operation)) {
    note("repeated single lines", is_long && program.block_lines == 1);
    note("runs", std::ranges::any_of(program.code.tables.pieces, [](auto p) { return p.is_run; }));
  }
  if (plan.gathers()) {
    note_once("taps abreast", layout.abreast.has_value());
    note("straddles", layout.variants.size() > 1);
    note("mirrored lines", any_stretch([](auto& stretch) { return stretch.source_step < 0; }));
  } else if (!is_move(plan.operation)) {
    note_once("several passes", cpu::rows_per_line(program.geometry, layout) > cpu::kMaxRows);
  }
}

void run_on_cpu(const Case& c, const Buffers& buffers, Counts& counts) {
  static Pool pools[] = {{0, 1}, {2, 2}, {3, 16}};
  static const auto names = cpu::supported_instruction_sets();
  using namespace cpu;
  const std::string& isa = names[between(0, names.size() - 1)];
  use_instruction_set(isa);
  const auto program = cpu::find_program(c.request(), JAXPAD_CHOSEN_ISA(kInterpreter));
  count_paths(*program, isa, counts);
  thread_local std::weak_ptr first = program;
  counts["cpu: calls after the cache dropped its first program"] += first.expired();
  cpu::execute(pools[between(0, 2)], *program, buffers, one_of({16, 1024, 16384}),
               between(0, 2) == 0);
}

#ifdef JAXPAD_REPLAY
void run_in_replay(const Case& c, const Buffers& buffers, Counts&) {
  using cuda::tuning;
  const cuda::Tuning usual;
  for (const auto& [name, value] : cuda::kTuningNames) {
    tuning.*value = between(0, 3) == 0 ? one_of({1, 5, 64, 1000}) : (usual.*value).load();
  }
  // Small arrays must repeat as large ones do.
  if (between(0, 4)) tuning.blocks_to_fill = tuning.blocks_to_balance = 1;
  cuda::run({make_plan(c.request()), buffers, nullptr});
}
#endif

template <class Run>
void check_backend(const std::string& name, Run run, const Case& c, Problem& problem,
                   Counts& counts) {
  const auto result = [&] {
    Buffer target(c.target_dims(), c.target);  // random, so an unwritten element shows
    run(c, {problem.source.data(), problem.extra.data(), target.data()}, counts);
    return target;
  };
  Buffer target = result();
  if (problem.expected) {
    if (!target.equals(*problem.expected)) throw std::logic_error(name + ": a wrong result");
    ++counts[name + ": exact results"];
  } else if (!is_move(Operation(c.operation))) {
    // Another instruction set, thread count, tuning or alignment must round alike.
    if (!result().equals(target)) throw std::logic_error(name + ": two runs differ");
    ++counts[name + ": rounded results that repeat"];
  }
}

// Returns false if the case tells nothing.
bool check(const Case& c, bool corrupted, Counts& counts) {
  Plan plan;
  try {
    plan = make_plan(c.request());
  } catch (const std::invalid_argument&) {
    counts["corrupted requests refused"] += corrupted;
    return corrupted;
  }
  if (!is_modest(c) || !ends_soon(plan)) return false;
  counts["corrupted requests run"] += corrupted;
  Problem problem(c);
  check_backend("cpu", run_on_cpu, c, problem, counts);
#ifdef JAXPAD_REPLAY
  check_backend("cuda", run_in_replay, c, problem, counts);
#endif
  // A placement with two readers of one element must stay in bounds, but has no right answer.
  return corrupted || problem.expected || !is_move(plan.operation);
}

std::string describe(const Case& c) {
  std::string text;
  const auto add = [&](const char* name, const Dims& numbers) {
    text += std::string("\n  ") + name + ":";
    for (int64_t number : numbers) text += " " + std::to_string(number);
  };
  add("operation and dtypes", {c.operation, int(c.source), int(c.target), int(c.extra)});
  add("image", c.image), add("cells", c.cells), add("map", c.map);
  return text;
}

}  // namespace

void check_random_case(bool corrupted, Counts& counts) {
  for (Case c = random_case();; c = random_case()) {
    for (int changes = corrupted ? one_of({1, 1, 2, 5}) : 0; changes > 0; --changes) corrupt(c);
    try {
      if (check(c, corrupted, counts)) return;
    } catch (const std::exception& error) {
      throw std::runtime_error(error.what() + describe(c));
    }
  }
}

}  // namespace jaxpad::test
