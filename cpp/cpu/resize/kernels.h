// The loops that resize one axis of a tile. kernels.cc is compiled for each instruction set.
//
// `Real` is the type of the sums, of the weights, and of a tile between two passes.
// Offsets count bytes. Every loop but the dot product adds an output's taps in ascending order.
#pragma once

#include <cstdint>

#include "core/element.h"
#include "cpu/resize/prefetcher.h"
#include "cpu/simd/instruction_set.h"

namespace jaxpad::resize::cpu {

// Neighbouring elements, and where their results go.
struct Run {
  int64_t source, target, length;
};

struct Runs {
  const uint8_t* source;
  uint8_t* target;
  const Run *begin, *end;
  Prefetcher& prefetcher;
};

template <class Real>
struct Tap {
  int64_t offset;
  Real weight;
};

// The non-zero taps of some outputs. Those of output i end where those of i + 1 begin, at ends[i].
template <class Real>
struct SparseRows {
  const Tap<Real>* taps;
  const int32_t* ends;
  int64_t outputs;
};

// For each vector of a line's outputs: the element at which its reads start, each lane's distance
// from there in 32-bit words, and a vector of weights for each tap.
template <class Real>
struct ShuffleTable {
  const int64_t* starts;
  const int32_t* lanes;
  const Real* weights;
  int64_t taps, channels;
  int64_t length;  // of the resized line
  int windows;     // the vectors that a tap's lanes span, or 0 to load each lane alone
};

// `shuffle` and `transpose` may read this far past the end of a line.
inline constexpr int kOverreadBytes = 128;
// How many lines `transpose` takes at once.
inline constexpr int kTransposedLines = 64;

template <class Real>
struct Kernels {
  int lanes, max_windows;

  // Writes, for each run and output, the weighted sum of the runs at its taps' offsets. Either type
  // is Real, or the two are equal. Nothing at or past `source_end` is read.
  void (*combine)(const Runs& runs, const SparseRows<Real>& rows, int64_t target_stride,
                  Element source, Element target, const uint8_t* source_end);

  // The other three resize lines, along which the vectors lie. Here each run is a line.
  void (*shuffle)(const Runs& lines, const ShuffleTable<Real>& table);

  // Turns `group` lines at a time so that each has a lane, combines, and turns the result back.
  // The taps' offsets refer to the turned lines. `scratch` holds those and their results, each
  // rounded up to whole vectors.
  void (*transpose)(const Runs& lines, const SparseRows<Real>& rows, int64_t inputs,
                    int64_t channels, int group, uint8_t* scratch);

  double (*dot)(const uint8_t* source, Element type, const Real* weights, int64_t count);
};

JAXPAD_DECLARE_PER_ISA(template <class Real> Kernels<Real> kernels())

}  // namespace jaxpad::resize::cpu
