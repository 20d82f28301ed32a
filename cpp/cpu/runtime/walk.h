// Finds each slab's rows by the index rules, and hands its segments to the interpreter.
#pragma once

#include "cpu/codegen/kernel.h"

namespace jaxpad::cpu {

// How many lines there are to share among threads. One stands for all of its interleaved taps.
inline int64_t shared_lines(const Kernel& kernel) {
  return kernel.code.schedule.lines() / kernel.code.schedule.interleaved_taps;
}

enum class Stores {
  kOrdinary,
  kStreamed,  // past the caches
  kBuffered,  // likewise, by way of a StreamBuffer
};

// How the kernel can stream to this target, if at all.
Stores streaming_stores(const Kernel& kernel, const void* target);

// Writes the shared lines in [begin, end). `buffers.extra` must be padded as Lines::extra is.
void walk(const Kernel& kernel, const Buffers& buffers, Stores stores, int64_t begin, int64_t end);

}  // namespace jaxpad::cpu
