// The vector code of the window products: staging a block, and multiplying staged tiles.
#pragma once

#include <cstdint>

#include "cpu/products/tiling.h"
#include "cpu/simd/instruction_set.h"

namespace jaxpad::products::cpu {

// `rows` runs of `length` elements. The steps count elements, and a staged run is contiguous.
struct Block {
  Element element;  // of the array
  void* array;      // null stands for zeros
  int64_t row_step, step;
  void* staged;
  int64_t pitch;
  int rows, length;
};

// Cache lines that are wanted next. Fetching them while multiplying hides memory's latency.
// The processor drops prefetches that come too fast, so each term of a block issues one.
struct Prefetches {
  // kMaxChainTerms more entries follow the end, which spares a check for each term.
  const char *const *next, *const *end;
  float per_product;  // how many must be issued for each element that is multiplied
};

// For each output and lane, the sum over the terms of
//   first[output.first + term.first + lane] * second[output.second + term.second + lane]
// by one multiply-add after another. It reads on to the end of the last vector.
struct Contraction {
  Element sum;
  const void *first, *second;
  void* target;
  const Offsets *outputs, *terms;
  int output_count, term_count, lanes;
  int sharing;             // the outputs come in runs of this many with the same `second`
  const Offsets* partner;  // null, unless each output stands for a pair, as in offsets.h
  int lag;
  bool broadcasts;  // `second` has one element for all lanes
  bool adds;        // the sums are added to the target, and do not replace it
};

JAXPAD_DECLARE_PER_ISA(void stage(const Block& block))
JAXPAD_DECLARE_PER_ISA(void unstage(const Block& block))
JAXPAD_DECLARE_PER_ISA(void contract(const Contraction& contraction, Prefetches& prefetches))

}  // namespace jaxpad::products::cpu
