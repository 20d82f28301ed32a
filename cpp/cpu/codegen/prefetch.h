// Decides what a kernel prefetches, and when.
#pragma once

#include "cpu/codegen/kernel.h"

namespace jaxpad::cpu {

// Marks the steps that prefetch.
Lookahead plan_prefetches(const Geometry& geometry, int block_lines, Code& code);

}  // namespace jaxpad::cpu
