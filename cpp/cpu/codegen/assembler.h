// Turns the terms of a line's elements into a shuffle program. Knows nothing of index rules.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "cpu/codegen/loads.h"
#include "cpu/codegen/program.h"
#include "cpu/simd/interpreter.h"

namespace jaxpad::cpu {

class Assembler {
 public:
  // A lane is wider than the elements where those meet float32 weights.
  struct Format {
    int source_width, lane_width, target_width;
    bool is_weighted;
    double rows = 1;  // about how many the program runs over
  };

  // Adds each new control to `controls`.
  Assembler(const Interpreter& isa, std::vector<CacheLine>& controls)
      : isa_(isa), controls_(controls) {}

  // list(i, terms) appends the terms of element i.
  Program assemble(Format format, int64_t elements,
                   const std::function<void(int64_t, std::vector<Term>&)>& list);

 private:
  using Steps = std::vector<Step>;
  using Halves = std::array<std::span<const Load>, 2>;

  Steps assemble_vector(LaneTerms terms);
  void add_round(Halves loads, bool reads_weights, Steps& steps);
  Steps idle_steps(const Steps& others);
  uint32_t add_control(const std::string& control);
  Loop find_repeats(std::span<const Steps> vectors) const;

  const Interpreter& isa_;
  std::vector<CacheLine>& controls_;
  std::unordered_map<std::string, uint32_t> known_controls_;
  Format format_{};
};

}  // namespace jaxpad::cpu
