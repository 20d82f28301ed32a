// Runs shuffle programs. interpreter.cc is compiled once for each instruction set.
#pragma once

#include <cstdint>

#include "core/plan.h"
#include "cpu/codegen/program.h"
#include "cpu/simd/instruction_set.h"
#include "cpu/simd/prefetcher.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {

struct alignas(kCacheLineBytes) CacheLine {
  uint8_t bytes[kCacheLineBytes];
};

// The most vectors of sums that one vector of elements needs: float8 summed in float64.
inline constexpr int kCarryVectors = 8;

// One reader on the dimensions outside the line. A move has one, or none where it takes the fill.
struct Row {
  int64_t source, weight;
};

// Collects the target's bytes, so that whole cache lines can go to memory past the caches. An
// ordinary store first reads the cache line that it overwrites, which is a third of a copy's
// traffic. A streaming store does not, but it must be aligned, and some lines are not.
struct StreamBuffer {
  alignas(kCacheLineBytes) uint8_t bytes[kStreamBytes + kMaxStreamedBlockBytes + kCacheLineBytes];
  // bytes[i] belongs at address + i, for i in [begin, end). `begin` lies in the first cache line.
  uintptr_t address = 0;
  size_t begin = 0, end = 0;
};

// Consecutive lines that share a program. Offsets count bytes.
struct Lines {
  const Loop *loops, *loops_end;
  const Step* steps;
  const uint8_t* controls;
  const Row *rows, *rows_end;
  int64_t count;
  bool in_blocks;

  uint8_t* target;
  int64_t target_step;
  bool streams_directly;  // which needs aligned lines
  StreamBuffer* stream;   // if set, it takes the lines in place of `target`

  const uint8_t *source, *extra;  // a vector of the fill, or the weights and a vector of padding
  bool fill_is_zero;
  int64_t source_offset, source_step;  // of the first line, and from one line to the next
  int64_t weight_offset, weight_step;  // likewise
  int64_t reach;                       // from a line's offset to its last load, over all rows
  // A load after `last_load` would pass the source's end. It reads `tail` instead, a padded copy of
  // the source from there on.
  int64_t last_load;
  const uint8_t* tail;
  Prefetcher* prefetcher;    // never null
  int64_t target_lookahead;  // how far a block of lines prefetches

  // A single line with too many rows for one call keeps its sums here between calls.
  uint8_t* carry;
  bool takes_carry, leaves_carry;
};

using RunLines = void (*)(const Plan&, const Lines&);

struct Interpreter {
  int vector_bytes;
  int shuffle_bytes;  // how far one shuffle reaches: a whole vector or half of one
  // With `is_long`, float32 terms are added in float64.
  RunLines (*select)(Operation, bool is_long);
  // Writes the whole cache lines, and moves the rest to the front. Null without streaming stores.
  void (*flush)(StreamBuffer&);
};

JAXPAD_DECLARE_PER_ISA(extern const Interpreter kInterpreter)

}  // namespace jaxpad::cpu
