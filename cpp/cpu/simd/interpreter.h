// The vector kernels' interface. They write *lines*, contiguous parts of the target, by following
// a *recipe*: a list of loads and byte shuffles that was worked out once from the index rules.
#pragma once

#include <cstdint>

#include "core/plan.h"
#include "cpu/runtime/stream_buffer.h"
#include "cpu/simd/instruction_set.h"

namespace jaxpad::cpu {

// The most vectors of sums that one vector of elements needs: float8 widens fourfold.
inline constexpr int kCarryVectors = 4;

// Loads a *window*, a vector's width of the source, and shuffles it so that some lanes of a vector
// get their next term. The steps of one *round* serve different lanes, and are added as one.
// With weights, a round that reads the source is followed by one that reads them.
struct Step {
  int64_t offset;  // all offsets count bytes
  // From the window, plus the lookahead, to the first of `prefetches` cache lines. Runs prefetch
  // as they go.
  int32_t to_prefetched;
  uint16_t control;  // counted in vectors
  bool ends_round;
  uint8_t prefetches;
};

// Neighbouring vectors of a line that have as many steps each. In a *run* every step is a plain
// load, a vector further on each time, and the first vector's steps stand for all.
struct Piece {
  uint32_t vectors, steps;
  uint16_t elements;  // in each vector: fewer than its lanes only at a line's end
  bool is_run;
};

// One reader on the axes outside the line. A move has one row, or none where it takes the fill.
struct Row {
  int64_t source, weight;
};

// A buffer to load windows from.
struct Input {
  const uint8_t* data;
  // A window that starts after `last_window` would pass the buffer's end. It is loaded from `tail`
  // instead, a padded copy of the buffer from `last_window` on.
  int64_t last_window;
  const uint8_t* tail;
};

// Consecutive lines that share a recipe.
struct Lines {
  const Piece *pieces, *pieces_end;
  const Step* steps;
  const uint8_t* controls;
  const Row *rows, *rows_end;

  int64_t count;
  bool in_blocks;
  uint8_t* target;
  int64_t target_step;
  Outlet* outlet;  // if set, lines that are neighbours go there, one by one, and not to `target`
  Input source, extra;
  int64_t source_offset, source_step;  // of the first line, and from one line to the next
  int64_t weight_offset, weight_step;  // likewise
  int64_t reach;                       // from a line's offset to its last window, over all rows
  int64_t source_lookahead, target_lookahead;  // how far to prefetch

  // A single line with too many rows for one pass keeps its sums in `carry` between passes.
  uint8_t* carry;
  bool is_first_pass, is_last_pass;
};

using LineKernel = void (*)(const Plan&, const Lines&);

struct Interpreter {
  int vector_bytes;
  bool streams;
  LineKernel (*select)(Operation, Element target_type);
};

JAXPAD_DECLARE_PER_ISA(extern const Interpreter kInterpreter)

}  // namespace jaxpad::cpu
