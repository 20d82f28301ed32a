// Finds each slab's rows by the index rules, and hands its segments to the interpreter.
#pragma once

#include "cpu/codegen/kernel.h"

namespace jaxpad::cpu {

// How many lines there are to share among threads. One stands for all of its interleaved taps.
inline int64_t shared_lines(const Kernel& kernel) {
  return kernel.code.schedule.lines() / kernel.code.schedule.interleaved_taps;
}

// Writes those in [begin, end). `buffers.extra` must be padded as Lines::extra is.
void walk(const Kernel& kernel, const Buffers& buffers, bool streams, int64_t begin, int64_t end);

}  // namespace jaxpad::cpu
