// Runs a program: finds each sweep's rows by the index rules, and hands its lines to the kernel.
#pragma once

#include "cpu/codegen/kernel.h"

namespace jaxpad::cpu {

// Writes the lines in [begin, end), counted over all sweeps. `streams` is as in outlet.h.
void walk(const Program& program, const Buffers& buffers, bool streams, int64_t begin, int64_t end);

}  // namespace jaxpad::cpu
