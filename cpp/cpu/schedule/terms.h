// What an element of the target reads, by the index rules.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/schedule/geometry.h"

namespace jaxpad::cpu {

// Offsets in elements. The weight's also tells a term's tap in an unweighted sum.
struct Term {
  int64_t source, weight;
};

// Calls visit(term) for each term that the dimensions in [dim, end) give the target's element at
// `index`, in the order of its sum. A window of a gather counts at the later of its dimensions.
template <class Visit>
void for_each_term(const Geometry& geometry, int dim, int end, const int64_t* index, Term term,
                   const Visit& visit) {
  for (; dim < end; ++dim) {
    const Axis& axis = geometry.axis(dim);
    const Rule<int64_t>& rule = geometry.rules[geometry.dims[dim].axis];
    term.weight += index[dim] * geometry.weight_stride(dim);
    if (axis.passes_through()) {
      term.source += index[dim] * geometry.source_stride(dim);
    } else if (!geometry.plan.gathers()) {
      return rule.for_each_reader(index[dim], [&](int64_t tap, int64_t position) {
        const Term next{term.source + tap * axis.tap_stride + position * axis.position_stride,
                        term.weight + tap * axis.weight_stride};
        for_each_term(geometry, dim + 1, end, index, next, visit);
      });
    } else if (const int partner = geometry.partners[dim]; partner < dim) {
      const int64_t own = index[dim], other = partner < 0 ? 0 : index[partner];
      const int64_t at = geometry.dims[dim].is_tap ? rule.read(own, other) : rule.read(other, own);
      if (at == kFill) return;
      term.source += at * axis.image_stride;
    }
  }
  visit(term);
}

// The terms that a line's own dimensions give its elements. The line begins at index `start`.
class LineTerms {
 public:
  LineTerms(const Geometry& geometry, int split, const std::vector<int64_t>& start)
      : geometry_(geometry), split_(split), first_(start[split]), index_(start) {}

  // Appends none for an element outside the target.
  void list(int64_t element, std::vector<Term>& terms) {
    if (element < 0) return;
    for (int dim = geometry_.rank() - 1; dim > split_; element /= geometry_.dims[dim--].size) {
      index_[dim] = element % geometry_.dims[dim].size;
    }
    index_[split_] = first_ + element;
    if (index_[split_] >= geometry_.dims[split_].size) return;
    // A placement may be given several readers, and has no use for more than the first.
    for_each_term(geometry_, split_, geometry_.rank(), index_.data(), {}, [&](Term term) {
      if (terms.empty() || !is_move(geometry_.plan.operation)) terms.push_back(term);
    });
  }

 private:
  const Geometry& geometry_;
  const int split_;
  const int64_t first_;
  std::vector<int64_t> index_;
};

}  // namespace jaxpad::cpu
