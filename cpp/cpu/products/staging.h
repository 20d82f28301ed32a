// Copies what one chunk reads into its staged form, or a staged tile to the target.
#pragma once

#include <vector>

#include "cpu/products/kernels.h"
#include "cpu/products/tiling.h"

namespace jaxpad::products::cpu {

class Stager {
 public:
  Stager(const Tiling& tiling, Operand operand, const void* array, void* staged);

  // `ranges` has one for each axis, and none is empty. `part` is 0 except for the target.
  void copy(const Range* ranges, int64_t part = 0);

  // Appends the cache lines that copy() would touch in the array.
  void list_lines(const Range* ranges, std::vector<const char*>& lines);

 private:
  // Staged neighbours whose elements lie a constant step apart in the array, or are all zeros.
  struct Run {
    int64_t offset, step;
    int at, length;
    bool is_fill;
  };
  struct Dim {
    int begin, end;  // among runs_
    int64_t pitch;
  };

  void copy_groups(int next_dim, int64_t offset, int64_t at);
  void add_runs(int axis);
  void visit(const Block& block);
  void copy_dims(size_t next_dim, int64_t offset, int64_t at, bool is_fill);

  const Tiling& tiling_;
  const Operand operand_;
  char *const array_, *const staged_;
  void (*const copy_block_)(const Block&);
  const Range* ranges_ = nullptr;
  std::vector<const char*>* lines_ = nullptr;
  int64_t starts_[kMaxAxes];
  std::vector<Run> runs_;
  std::vector<Dim> dims_;
};

}  // namespace jaxpad::products::cpu
