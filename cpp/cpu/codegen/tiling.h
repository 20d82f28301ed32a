// A second order for a line's elements, in which each vector holds a box and not a row.
//
// Where a row's elements lie far apart in the source, a window serves one or two lanes. A box's lie
// closer. So such a line is first written box by box into a *stage*, and then moved to its place.
// For a 16x16 transposition that is twice 4 steps a vector, in place of 16.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/schedule/schedule.h"

namespace jaxpad::cpu {

class Boxes {
 public:
  static constexpr int64_t kPadding = -1;

  // Searches for the shape that takes the fewest steps.
  Boxes(const Geometry& geometry, const Layout& layout, int vector_bytes);

  // An estimate for one line, both passes together.
  double steps() const { return steps_; }

  // The stage's *slots* hold the line's elements, and padding where a box passes the line's end.
  int64_t slots() const;
  int64_t slot_of(int64_t element) const;
  int64_t element_at(int64_t slot) const;

 private:
  // A dimension of the line. A gather's taps count as one, and a sum's stride splits a dimension
  // into phases and positions. Strides count the line's elements.
  struct Side {
    int64_t stride, length;
    int64_t dim_end;  // its dimension's stride times its size
    int bits = 0;     // of a lane's number

    bool operator==(const Side&) const = default;
    int64_t extent() const { return int64_t{1} << bits; }
    int64_t boxes() const { return ceil_div(length, extent()); }
  };

  void list_sides(const Geometry& geometry, const Layout& layout);
  double estimate(const Geometry& geometry, const Layout& layout, int vector_bytes) const;

  std::vector<Side> sides_;  // innermost first
  int lanes_;
  double steps_;
};

}  // namespace jaxpad::cpu
