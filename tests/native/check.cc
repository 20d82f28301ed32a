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

// Whether any element has more readers than the bound that decides a sum's precision.
bool passes_its_bound(const RuleSpec& spec) {
  const Rule<int64_t> rule(spec);
  std::vector<int64_t> readers(spec.size + 1);
  for (int64_t cell = 0; cell < spec.taps * spec.positions; ++cell) {
    ++readers[rule.read(cell % spec.taps, cell / spec.taps) - kFill];
  }
  return *std::max_element(readers.begin() + 1, readers.end()) > cpu::most_readers(spec);
}

void count_paths(const cpu::Kernel& kernel, const std::string& isa, Counts& counts) {
  const cpu::Geometry& geometry = kernel.geometry;
  const Plan& plan = geometry.plan;
  const cpu::Schedule& schedule = kernel.code.schedule;
  const std::string operation = std::string(kOperationNames[int(plan.operation)]) + ": ";
  const auto note = [&](const char* path, bool taken) {
    counts["cpu " + isa + " " + operation + path] += taken;
  };
  // For paths that are too rare to count for each instruction set.
  const auto note_once = [&](const char* path, bool taken) {
    counts["cpu " + operation + path] += taken;
  };
  const auto any_segment = [&](auto holds) {
    return std::ranges::any_of(schedule.variants,
                               [&](auto& list) { return std::ranges::any_of(list, holds); });
  };
  const auto any_loop = [&](auto holds) {
    return std::ranges::any_of(kernel.code.programs,
                               [&](auto& code) { return std::ranges::any_of(code.loops, holds); });
  };
  const bool is_sum = !plan.gathers() && !is_move(plan.operation);
  counts["cpu: an empty target"] += plan.target_elements() == 0;
  if (is_sum) note("scattered", kernel.scatters);
  if (is_sum && plan.image_elements > 0 &&
      std::ranges::any_of(plan.axes, passes_its_bound, &Axis::rule)) {
    throw std::logic_error("cpu: an element has more readers than most_readers says");
  }
  if (schedule.slabs == 0) return;
  const bool is_long = any_segment([](auto& segment) { return segment.lines > cpu::kBlockLines; });
  note("blocks of lines", is_long && kernel.block_lines > 1);
  note("repeating loops", any_loop([](auto& loop) { return loop.repeats && !loop.is_plain; }));
  note("one line a slab", schedule.lines_per_slab == 1);
  note("a short last line", geometry.dims[schedule.split].size % schedule.chunk != 0);
  note_once("two passes", kernel.code.second_pass.has_value());
  note_once("shared programs", any_segment([](auto& segment) { return segment.source_offset; }));
  note_once("prefetching", kernel.lookahead.dim >= 0);
  if (!is_weighted(plan.operation)) {
    note("plain loops", any_loop([](auto& loop) { return loop.is_plain; }));
  }
  if (plan.gathers()) {
    note_once("interleaved taps", schedule.interleaved_dim >= 0);
    note("variants", schedule.variants.size() > 1);
    note("mirrored lines", any_segment([](auto& segment) { return segment.source_step < 0; }));
  } else if (is_sum) {
    note("long sums", geometry.most_terms(0) > cpu::kMaxFloat32Terms);
    note_once("carried sums", schedule.mean_rows(geometry) > cpu::kMaxRows);
  }
}

void run_on_cpu(const Case& c, const Buffers& buffers, Counts& counts) {
  using namespace cpu;
  static Pool pools[] = {{0, 1}, {2, 2}, {3, 16}};
  static KernelCache cache(1 << 20);  // small, so that kernels are evicted while they run
  static const auto names = supported_instruction_sets();
  const std::string& isa = names[between(0, names.size() - 1)];
  use_instruction_set(isa);
  const Interpreter& interpreter = JAXPAD_CHOSEN_ISA(kInterpreter);
  // Half are compiled as large calls are.
  const auto kernel = between(0, 1)
                          ? cache.find(c.request(), interpreter)
                          : std::make_shared<const Kernel>(make_plan(c.request()), interpreter, 0);
  count_paths(*kernel, isa, counts);
  const bool streams = between(0, 2) == 0;
  if (streams && kernel->isa.flush && kernel->code.schedule.slabs > 0) {
    const Stores stores = streaming_stores(*kernel, buffers.target);
    counts["cpu " + isa + ": streamed stores"] += stores == Stores::kStreamed;
    counts["cpu " + isa + ": buffered stores"] += stores == Stores::kBuffered;
  }
  execute(pools[between(0, 2)], *kernel, buffers, one_of({16, 1024, 16384}), streams);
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
