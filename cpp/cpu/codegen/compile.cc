#include "cpu/codegen/compile.h"

#include <algorithm>

#include "cpu/schedule/terms.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Calls list(i, terms) for each element of a line in turn.
template <class List>
std::optional<Recipe> write_line(RecipeWriter& writer, int64_t elements, List list) {
  std::vector<std::vector<Term>> terms(writer.lanes());
  for (int64_t i = 0; i < elements;) {
    const auto lanes = std::span(terms).first(std::min<int64_t>(elements - i, writer.lanes()));
    for (std::vector<Term>& lane : lanes) lane.clear(), list(i++, lane);
    if (!writer.add_vector(lanes)) return {};
  }
  return writer.finish_line();
}

int64_t elements_in(const Geometry& geometry, const Layout& layout, int64_t line) {
  const int64_t left = geometry.dims[layout.swept].size - line * layout.chunk;
  return std::min(layout.chunk, left) * layout.inner_elements;
}

// The line that starts at `start`.
std::optional<Recipe> compile_line(const Geometry& geometry, const Layout& layout,
                                   const Boxes* boxes, const std::vector<int64_t>& start,
                                   RecipeWriter& writer) {
  LineTerms line(geometry, layout.swept, start);
  const int64_t elements =
      boxes ? boxes->slots() : elements_in(geometry, layout, start[layout.swept] / layout.chunk);
  return write_line(writer, elements, [&](int64_t i, std::vector<Term>& terms) {
    line.list(boxes ? boxes->element_at(i) : i, terms);
  });
}

std::optional<Unstaging> compile_unstaging(const Geometry& geometry, const Layout& layout,
                                           const Boxes& boxes, int vector_bytes,
                                           int64_t most_bytes) {
  const int width = byte_width(geometry.plan.target_type);
  Unstaging unstaging;
  RecipeWriter writer({width, width, false}, vector_bytes, most_bytes, unstaging.tables);
  const auto move_line = [&](int64_t line) {
    return write_line(
        writer, elements_in(geometry, layout, line),
        [&](int64_t i, std::vector<Term>& terms) { terms.push_back({boxes.slot_of(i), 0}); });
  };
  const bool is_even = geometry.dims[layout.swept].size % layout.chunk == 0;
  const auto whole = move_line(0);
  const auto last = !whole || is_even ? whole : move_line(layout.lines_per_sweep - 1);
  if (!last) return {};
  unstaging.whole_line = *whole, unstaging.last_line = *last;
  // The spare cache line takes the end of the last window. An odd number of them keeps a block's
  // lines in different sets of the cache.
  const int64_t cache_lines = ceil_div<int64_t>(boxes.slots() * width, kCacheLineBytes) + 1;
  unstaging.stage_bytes = (cache_lines | 1) * kCacheLineBytes;
  return unstaging;
}

}  // namespace

std::optional<Code> compile(const Geometry& geometry, const Layout& layout, const Boxes* boxes,
                            int vector_bytes, int64_t most_bytes) {
  const Plan& plan = geometry.plan;
  Code code;
  code.layout = layout;
  if (boxes) {
    code.unstaging = compile_unstaging(geometry, layout, *boxes, vector_bytes, most_bytes);
    if (!code.unstaging) return {};
  }
  RecipeWriter writer(
      {byte_width(plan.source_type), plan.extra_width(), is_weighted(plan.operation)}, vector_bytes,
      most_bytes - code.table_bytes(), code.tables);
  double lines = 0, steps = 0;
  for (size_t variant = 0; variant < layout.variants.size(); ++variant) {
    std::vector<int64_t> index = layout.representative(geometry, variant);
    code.recipes.emplace_back();
    for (const Stretch& stretch : layout.variants[variant]) {
      index[layout.swept] = stretch.first_line * layout.chunk;
      writer.start_line(stretch.source_step < 0);
      const auto recipe = compile_line(geometry, layout, boxes, index, writer);
      if (!recipe) return {};
      code.recipes.back().push_back(*recipe);
      lines += stretch.lines, steps += double(recipe->shuffles) * stretch.lines;
    }
  }
  const int64_t elements = boxes ? boxes->slots() : layout.line_elements();
  const int64_t vectors = ceil_div<int64_t>(elements, writer.lanes());
  code.lanes = writer.lanes();
  code.carry_bytes = kCarryVectors * vectors * vector_bytes;
  double line_steps = steps / lines * rows_per_line(geometry, layout);
  if (boxes) line_steps += code.unstaging->whole_line.shuffles + vectors * kStepsPerStagedVector;
  code.steps = line_steps * layout.lines();
  return code;
}

}  // namespace jaxpad::cpu
