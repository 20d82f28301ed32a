// A plan compiled for one instruction set, by the schedule that promises to be fastest.
#pragma once

#include <optional>

#include "cpu/codegen/lookahead.h"
#include "cpu/codegen/program.h"
#include "cpu/schedule/schedule.h"
#include "cpu/simd/interpreter.h"

namespace jaxpad::cpu {

// The move from scratch memory to the target. See tiling.h.
struct SecondPass {
  Program whole_line, last_line;
  int64_t scratch_bytes;  // for one line
};

// The programs of one schedule.
struct Code {
  Schedule schedule;
  std::vector<Program> programs;
  std::vector<CacheLine> controls;
  std::optional<SecondPass> second_pass;
  int64_t line_vectors = 0;
  Work work;  // of one call, roughly
};

struct Kernel {
  // The last argument lets a test treat small calls as large ones.
  Kernel(Plan plan, const Interpreter& isa, int64_t most_small_bytes = kMaxSmallCallBytes);

  // About how much memory it holds.
  int64_t bytes() const;

  Geometry geometry;
  const Interpreter& isa;
  bool scatters = false;  // see runtime/scatter.h
  Code code;              // empty if it scatters, or if the target is empty
  RunLines run = nullptr, run_second_pass = nullptr;
  int block_lines = 1;
  Lookahead lookahead;
};

}  // namespace jaxpad::cpu
