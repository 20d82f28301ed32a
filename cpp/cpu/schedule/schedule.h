// How a target is cut into lines, and which lines can share a shuffle program.
//
// One dimension of the target is split into chunks. A *line* is one chunk with all the dimensions
// after it, and a *slab* is all the lines under one index of the dimensions before it. Splitting
// the middle of a 2x6x5 target into chunks of 3 gives 2 slabs, each of 2 lines of 15 elements.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/shifts.h"
#include "cpu/schedule/geometry.h"

namespace jaxpad::cpu {

// A window with one dimension outside the lines and one inside. The outer index decides where a
// line meets the border, so each has programs of its own, a *variant*. Those in `interior` meet no
// border and share one: five taps whose interior is [1, 4) have the variants 0, 1, 1, 1, 2.
struct OuterWindow {
  int dim;
  int64_t size;
  Shift interior;  // never empty; its step counts the source's elements

  int64_t shared() const { return interior.end - 1 - interior.begin; }
  int64_t variants() const { return size - shared(); }
  int64_t variant_of(int64_t index) const {
    return index - std::clamp<int64_t>(index - interior.begin, 0, shared());
  }
  int64_t first_of(int64_t variant) const {
    return variant > interior.begin ? variant + shared() : variant;
  }
};

// Consecutive lines of a slab, each of which reads `source_step` elements after the one before.
struct Segment {
  int64_t first_line, lines, source_step;
  // Set by the compiler: the program, and how far to shift its loads for the first line.
  size_t program = 0;
  int64_t source_offset = 0;
};

struct Schedule {
  int split = 0;
  int64_t chunk = 0;
  int64_t inner_elements = 0;  // in the dimensions after the split one
  int64_t slabs = 0, lines_per_slab = 0;
  std::vector<OuterWindow> outer_windows;
  // One list for each combination of the outer windows' variants, the last counting fastest.
  std::vector<std::vector<Segment>> variants;
  // An outer dimension of taps that read the same cache lines, as in an unshuffle, or -1. They take
  // turns at writing `lines_per_turn` lines, so that the source is still in the first cache.
  int interleaved_dim = -1;
  int64_t interleaved_taps = 1, lines_per_turn = 0;
  bool is_aligned = false;  // each line begins a whole number of vectors into the target
  double cost = 0;        // in nanoseconds per call, apart from the shuffles and the memory traffic
  double lone_share = 0;  // of the target, in lines that fill no block

  int64_t line_elements() const { return chunk * inner_elements; }  // a slab's last may have fewer
  int64_t lines() const { return slabs * lines_per_slab; }

  // Where a line of a variant begins, with 0 on the outer dimensions that do not matter to it.
  std::vector<int64_t> start(const Geometry& geometry, int64_t variant, int64_t line) const;

  // A line's program runs once for each reader on the outer dimensions, a *row*.
  double mean_rows(const Geometry& geometry) const {
    return geometry.mean_terms(0) / geometry.mean_terms(split);
  }
};

// Never empty, for a target that is not.
std::vector<Schedule> list_schedules(const Geometry& geometry, int vector_bytes);

}  // namespace jaxpad::cpu
