// A plan compiled for the vector kernels, in the layout that promises to be fastest.
#pragma once

#include "cpu/codegen/compile.h"
#include "cpu/codegen/prefetch.h"
#include "cpu/simd/interpreter.h"

namespace jaxpad::cpu {

inline int64_t target_bytes(const Plan& plan) {
  return plan.target_elements() * byte_width(plan.target_type);
}

inline int64_t traffic_bytes(const Plan& plan) {
  return target_bytes(plan) + plan.source_elements() * byte_width(plan.source_type);
}

struct Program {
  Program(Plan plan, const Interpreter& isa);

  Geometry geometry;
  LineKernel kernel, unstaging_kernel;
  Code code;  // empty where the target is
  int block_lines = 1;
  bool may_stream = false;  // it writes one line at a time, straight to the target
  Lookahead lookahead;
};

}  // namespace jaxpad::cpu
