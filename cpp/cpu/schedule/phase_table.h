// The lines of a nearest rule whose period is too long to be a line.
//
// Such a line reads at `(start + i * numerator) / denominator`, so its pattern depends only on the
// remainder of `start`, and changes at one remainder for each i. However long the axis, lines of n
// indices then have at most n + 2 patterns, and one line of each is the *model* of the others.
#pragma once

#include <cstdint>
#include <vector>

#include "core/plan.h"

namespace jaxpad::cpu {

class Drift {
 public:
  Drift(const Axis& axis, bool gathers, int64_t chunk);

  // Lines at the ends may follow no pattern. Each of those is a model too.
  const std::vector<int64_t>& models() const { return models_; }

  struct Likeness {
    size_t model;          // its place among models()
    int64_t source_shift;  // from that line's source, in elements
  };

  Likeness likeness(int64_t line) const;

 private:
  int64_t start(int64_t line) const { return line * line_step_ + offset_; }
  size_t pattern(int64_t line) const;

  int64_t line_step_, offset_, denominator_, source_stride_;
  int64_t first_regular_, end_regular_;  // lines
  std::vector<int64_t> changes_;         // the remainders at which the pattern does, ascending
  std::vector<size_t> pattern_models_;
  std::vector<int64_t> models_;
};

}  // namespace jaxpad::cpu
