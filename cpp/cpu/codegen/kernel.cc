#include "cpu/codegen/kernel.h"

#include <algorithm>
#include <stdexcept>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// In nanoseconds per call, apart from the memory traffic.
double cost(const Layout& layout, double steps) {
  return layout.cost + steps * (kCostPerStep + layout.lone_share * kCostPerLoneStep);
}

// `steps` is what a call is expected to take, whatever its layout. `known` need not be redone.
Code compile_cheapest(const Geometry& geometry, std::vector<Layout>& layouts, int vector_bytes,
                      double steps, Code known = {}) {
  std::ranges::stable_sort(layouts, {}, [&](const Layout& layout) { return cost(layout, steps); });
  const double dear = cost(layouts.front(), steps) * kCostRatioToSaveMemory +
                      traffic_bytes(geometry.plan) * kCostPerByteToSaveMemory;
  for (const int64_t most_bytes : {kUsualProgramBytes, kMaxProgramBytes}) {
    for (const Layout& layout : layouts) {
      if (cost(layout, steps) > dear && most_bytes < kMaxProgramBytes) break;
      if (layout.swept == known.layout.swept && layout.chunk == known.layout.chunk &&
          known.table_bytes() <= most_bytes)
        return known;
      if (auto code = compile(geometry, layout, nullptr, vector_bytes, most_bytes)) return *code;
    }
  }
  throw std::logic_error("jaxpad: not even a line of one element could be compiled");
}

// Replaces `code` if staging its lines, or longer ones, is clearly faster.
void try_staging(const Geometry& geometry, const std::vector<Layout>& layouts, int vector_bytes,
                 Code& code) {
  struct Candidate {
    double cost;
    const Layout* layout;
    Boxes boxes;
  };
  const double limit = cost(code.layout, code.steps) * kMaxStagedShare;
  std::vector<Candidate> candidates;
  for (const Layout& layout : layouts) {
    const int64_t line_bytes = layout.line_elements() * byte_width(geometry.plan.target_type);
    if (line_bytes < kMinStagedVectors * vector_bytes || layout.cost > limit) continue;
    const Boxes boxes(geometry, layout, vector_bytes);
    candidates.push_back({cost(layout, boxes.steps() * layout.lines()), &layout, boxes});
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  for (const Candidate& candidate : candidates) {
    if (!(candidate.cost < limit)) return;
    auto staged =
        compile(geometry, *candidate.layout, &candidate.boxes, vector_bytes, kUsualProgramBytes);
    if (!staged) continue;
    if (cost(staged->layout, staged->steps) < limit) code = std::move(*staged);
    return;
  }
}

}  // namespace

Program::Program(Plan given, const Interpreter& isa)
    : geometry(std::move(given)),
      kernel(isa.select(geometry.plan.operation, geometry.plan.target_type)),
      unstaging_kernel(isa.select(Operation::kGather, geometry.plan.target_type)) {
  const Plan& plan = geometry.plan;
  if (plan.target_elements() == 0) return;
  std::vector<Layout> layouts = list_layouts(geometry);
  code = compile_cheapest(geometry, layouts, isa.vector_bytes, 0);
  const int64_t bytes = traffic_bytes(plan);
  const bool is_small = bytes <= kMaxSmallCallBytes;
  const double lone_limit = kMaxLoneStepsPerByte / (is_weighted(plan.operation) ? 2 : 1);
  if (const double steps = code.steps; is_small || steps > bytes * lone_limit) {
    block_lines = kBlockLines;
    code = compile_cheapest(geometry, layouts, isa.vector_bytes, steps, std::move(code));
  }
  if (code.steps >
      std::max(kMinStepsToStage, kMaxDirectStepsPerVector * bytes / isa.vector_bytes)) {
    try_staging(geometry, layouts, isa.vector_bytes, code);
  }
  const bool has_blocks =
      code.layout.abreast ? code.layout.abreast->size >= kBlockLines : block_lines > 1;
  may_stream = isa.streams && !has_blocks && !code.unstaging;
  if (!is_small) lookahead = plan_prefetches(geometry, block_lines, code);
}

}  // namespace jaxpad::cpu
