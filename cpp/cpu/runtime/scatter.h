// Sums with too many terms along the last spatial axis to list them in a program.
//
// The target is cut into tiles. For each, runs of the source are added to totals that stay in the
// cache, in float64 or uint64. The order differs from a shuffle program's, so which of the two a
// sum takes depends on its rules alone, as the order itself does: never on batch axes or the tiles.
#pragma once

#include "cpu/schedule/geometry.h"

namespace jaxpad::cpu {

bool must_scatter(const Geometry& geometry);

class Scatter {
 public:
  Scatter(const Geometry& geometry, const Buffers& buffers, int64_t threads);

  int64_t tiles() const { return tiles_; }
  void write_tiles(int64_t begin, int64_t end) const;

 private:
  const Geometry& geometry_;
  const Buffers buffers_;
  const int dim_;                 // the last spatial one
  std::vector<int64_t> extents_;  // a tile's: above 1 only on that, and on channels after it
  int64_t tiles_ = 1;
};

}  // namespace jaxpad::cpu
