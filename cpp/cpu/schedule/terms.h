// What an element of the target reads, by the index rules.
#pragma once

#include <cstdint>

#include "cpu/codegen/assembler.h"
#include "cpu/schedule/schedule.h"

namespace jaxpad::cpu {

// In a gather, the offset in the image along the axis of `dim`, or kFill.
inline int64_t read_offset(const Geometry& geometry, int dim, const int64_t* index) {
  const CellDim own = geometry.dims[dim];
  const int64_t other = geometry.partners[dim] < 0 ? 0 : index[geometry.partners[dim]];
  const Rule<int64_t>& rule = geometry.rules[own.axis];
  const int64_t at = own.is_tap ? rule.read(index[dim], other) : rule.read(other, index[dim]);
  return at == kFill ? kFill : at * geometry.plan.axes[own.axis].image_stride;
}

// Calls visit(term) for each term that the dimensions in [dim, end) give the target's element at
// `index`, in the order of its sum. A window of a gather counts at the later of its dimensions.
template <class Visit>
void for_each_term(const Geometry& geometry, int dim, int end, const int64_t* index, Term term,
                   const Visit& visit) {
  for (; dim < end; ++dim) {
    const Axis& axis = geometry.plan.axes[geometry.dims[dim].axis];
    term.weight += index[dim] * geometry.weight_step(dim);
    if (axis.passes_through()) {
      term.source +=
          index[dim] * (geometry.plan.gathers() ? axis.image_stride : axis.position_stride);
    } else if (!geometry.plan.gathers()) {
      return geometry.rules[dim].for_each_reader(index[dim], [&](int64_t tap, int64_t position) {
        const Term next{term.source + tap * axis.tap_stride + position * axis.position_stride,
                        term.weight + tap * axis.weight_stride};
        for_each_term(geometry, dim + 1, end, index, next, visit);
      });
    } else if (geometry.partners[dim] < dim) {
      const int64_t offset = read_offset(geometry, dim, index);
      if (offset == kFill) return;
      term.source += offset;
    }
  }
  visit(term);
}

// Steps `index` to the next element of the dimensions in [begin, end), in row-major order.
// The first of them does not wrap around.
inline void advance(const Geometry& geometry, int begin, int end, int64_t* index) {
  for (int dim = end - 1; dim >= begin; --dim) {
    if (++index[dim] < geometry.dims[dim].size || dim == begin) return;
    index[dim] = 0;
  }
}

// The terms that the line at `start` gives its elements.
class LineTerms {
 public:
  LineTerms(const Geometry& geometry, int swept, const std::vector<int64_t>& start)
      : geometry_(geometry), swept_(swept), first_(start[swept]), index_(start) {}

  // Appends none for an element outside the target.
  void list(int64_t element, std::vector<Term>& terms) {
    if (element < 0) return;
    const int rank = static_cast<int>(index_.size());
    if (std::exchange(latest_, element) + 1 == element) {
      advance(geometry_, swept_, rank, index_.data());
    } else {
      for (int dim = rank - 1; dim > swept_; element /= geometry_.dims[dim--].size) {
        index_[dim] = element % geometry_.dims[dim].size;
      }
      index_[swept_] = first_ + element;
    }
    if (index_[swept_] >= geometry_.dims[swept_].size) return;
    // A placement may be given several readers, and has no use for more than the first.
    for_each_term(geometry_, swept_, rank, index_.data(), {}, [&](Term term) {
      if (terms.empty() || !is_move(geometry_.plan.operation)) terms.push_back(term);
    });
  }

 private:
  const Geometry& geometry_;
  const int swept_;
  const int64_t first_;
  int64_t latest_ = 0;  // the element at `index_`
  std::vector<int64_t> index_;
};

}  // namespace jaxpad::cpu
