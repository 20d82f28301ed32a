// A second order for a line's elements, in which each shuffle makes a small tile and not a row.
//
// Where a row's elements lie far apart in the source, a load serves one or two lanes. A tile's lie
// closer. So such a line is first written tile by tile into scratch memory, and then moved to its
// place. For a 16x16 transposition by 4x4 tiles, that is twice 4 steps a vector in place of 16.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/schedule/schedule.h"

namespace jaxpad::cpu {

class Tiling {
 public:
  // Searches for the tile that takes the fewest shuffles.
  Tiling(const Geometry& geometry, const Schedule& schedule, int shuffle_bytes);

  // An estimate for one line, both passes together, in shuffles of `shuffle_bytes`.
  double shuffles() const { return shuffles_; }

  // The scratch memory's *slots* hold the line's elements, and padding where a tile passes its end.
  int64_t slots() const;
  int64_t slot_of(int64_t element) const;
  int64_t element_at(int64_t slot) const;  // negative for padding

 private:
  // A dimension of the line. A gather's neighbouring taps count as one, and a sum's stride splits a
  // dimension into phases and positions. Strides count the line's elements.
  struct Side {
    int64_t stride, length;
    int64_t dim_end;  // its dimension's stride times its size
    int bits = 0;     // a tile has 2^bits elements on this side

    bool operator==(const Side&) const = default;
    int64_t extent() const { return int64_t{1} << bits; }
    int64_t tiles() const { return ceil_div(length, extent()); }
  };

  void list_sides(const Geometry& geometry, const Schedule& schedule);
  double estimate(const Geometry& geometry, const Schedule& schedule, int shuffle_bytes) const;

  std::vector<Side> sides_;  // innermost first
  int lanes_;
  double shuffles_;
};

}  // namespace jaxpad::cpu
