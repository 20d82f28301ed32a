// How a target is cut into lines, and which lines can share a recipe.
//
// One of the target's dimensions is the *swept* one. A line is a chunk of it, with all the
// dimensions after it. A *sweep* is all the lines under one index of the dimensions before it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/schedule/geometry.h"
#include "cpu/schedule/phase_table.h"

namespace jaxpad::cpu {

// A dimension before the swept one whose partner is not. Its index decides where a line meets the
// border, except on [first_inner, last_inner], where it only shifts the source.
struct Straddle {
  int dim;
  int64_t size, first_inner, last_inner;
  int64_t source_step;

  int64_t classes() const { return size - (last_inner - first_inner); }
  int64_t shift(int64_t index) const {
    return index > first_inner && index <= last_inner ? index - first_inner : 0;
  }
  int64_t class_of(int64_t index) const {
    return index > last_inner ? index - (last_inner - first_inner) : index - shift(index);
  }
  int64_t first_of(int64_t cls) const {
    return cls > first_inner ? cls + (last_inner - first_inner) : cls;
  }
};

// Consecutive lines of a sweep that differ only by a shift of the source, counted in elements.
struct Stretch {
  int64_t first_line, lines, source_step;
};

struct Layout {
  int swept;
  int64_t chunk;
  int64_t inner_elements;  // in the dimensions after the swept one
  int64_t sweeps, lines_per_sweep;
  std::vector<Straddle> straddles;
  // One list for each combination of the straddles' classes, the last straddle's counting fastest.
  std::vector<std::vector<Stretch>> variants;
  // If set, a straddle of taps that share cache lines. Each line is written for all of them at
  // once.
  std::optional<Straddle> abreast;
  // If set, the stretches are its models, one line each.
  std::optional<Drift> drift;
  double cost;        // in nanoseconds per call, apart from the steps and the memory traffic
  double lone_share;  // of the target, in lines that fill no block

  int64_t line_elements() const { return chunk * inner_elements; }  // a sweep's last may have fewer
  int64_t lines() const { return sweeps * lines_per_sweep; }

  // Under one index of a dimension before the swept one.
  int64_t lines_under(const Geometry& geometry, int dim) const;

  // An index of the target whose straddling dimensions stand for a variant. The others are 0.
  std::vector<int64_t> representative(const Geometry& geometry, int64_t variant) const;
};

// How often a line's recipe is followed, on average: once for each reader on the axes outside it.
inline double rows_per_line(const Geometry& geometry, const Layout& layout) {
  return terms_per_element(geometry, 0) / terms_per_element(geometry, layout.swept);
}

// The layouts whose recipes are likely to be small enough. Never empty.
std::vector<Layout> list_layouts(const Geometry& geometry);

}  // namespace jaxpad::cpu
