// Writes the recipes of one layout.
#pragma once

#include <optional>
#include <vector>

#include "cpu/codegen/assembler.h"
#include "cpu/codegen/tiling.h"
#include "cpu/schedule/schedule.h"

namespace jaxpad::cpu {

// The move from the stage to the target. See boxes.h.
struct Unstaging {
  RecipeTables tables;
  Recipe whole_line, last_line;
  int64_t stage_bytes;  // for one line
};

struct Code {
  Layout layout{};
  RecipeTables tables;
  std::vector<std::vector<Recipe>> recipes;  // indexed like layout.variants
  std::optional<Unstaging> unstaging;
  int lanes = 0;
  int64_t carry_bytes = 0;  // enough for one line's sums and summed weights
  double steps = 0;         // about how many with a shuffle one call takes

  int64_t table_bytes() const {
    return tables.bytes() + (unstaging ? unstaging->tables.bytes() : 0);
  }
};

// With `boxes`, lines are staged. Returns nothing if the tables would pass `most_bytes`.
std::optional<Code> compile(const Geometry& geometry, const Layout& layout, const Boxes* boxes,
                            int vector_bytes, int64_t most_bytes);

}  // namespace jaxpad::cpu
