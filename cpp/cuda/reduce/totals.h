// A thread's running sums, and the buffers that they come from and go to.
#pragma once

#include "cuda/common/call.h"
#include "cuda/common/conversions.h"
#include "cuda/common/launch.h"
#include "cuda/common/memory.h"
#include "cuda/common/readers.h"

namespace jaxpad::cuda {

// Sums for kWidth neighbouring elements in each of kRepeats periods.
template <class Sum, int kRepeats, int kWidth>
struct Totals {
  Sum sums[kRepeats][kWidth];
  Sum weight;
};

template <class Accumulator, bool kWeighted>
class Summation {
 public:
  using Stored = typename Accumulator::Stored;
  using Sum = typename Accumulator::Sum;

  Summation(Accumulator accumulator, const Plan& plan, const Buffers& buffers)
      : accumulator_(accumulator),
        buffers_(buffers),
        is_mean_(plan.operation == Operation::kWeightedMean),
        narrows_(plan.target_type == plan.source_type) {}

  JAXPAD_DEVICE Sum add(Sum a, Sum b) const { return accumulator_.add(a, b); }

  // One unit of kCells cells for each repeat, and their weight.
  template <int kCells, int kRepeats>
  struct Loaded {
    Pack<Stored, kCells> cells[kRepeats];
    Sum weight;
  };

  // Those past `repeats` are +0, which changes no sum: sums start from +0, so none is -0.
  template <int kCells, int kRepeats, class Index>
  JAXPAD_DEVICE void load_term(Loaded<kCells, kRepeats>& loaded, Term<Index> term, Index step,
                               int repeats) const {
    const auto* source = static_cast<const Pack<Stored, kCells>*>(buffers_.source) + term.cell;
#ifdef __CUDA_ARCH__
    // Computed under the load's condition, the address makes later loads wait for earlier ones.
    if constexpr (kRepeats == 1) asm volatile("" : "+l"(source));
#endif
    loaded = {};
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats; ++i, source = advance(source, step)) {
      if (i < repeats) loaded.cells[i] = load(source);
    }
    if constexpr (kWeighted) {
      if (repeats > 0) loaded.weight = load(static_cast<const Sum*>(buffers_.extra) + term.weight);
    }
  }

  // Neighbouring cells share a sum if there are more cells than sums.
  template <int kCells, int kRepeats, int kWidth>
  JAXPAD_DEVICE void add_loaded(Totals<Sum, kRepeats, kWidth>& totals,
                                const Loaded<kCells, kRepeats>& loaded) const {
    if constexpr (kWeighted) totals.weight += loaded.weight;
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats; ++i) {
      JAXPAD_DEVICE_UNROLL()
      for (int cell = 0; cell < kCells; ++cell) {
        Sum value = widen(accumulator_, loaded.cells[i][cell]);
        if constexpr (kWeighted) value = loaded.weight * value;
        Sum& sum = totals.sums[i][cell / (kCells / kWidth)];
        sum = add(sum, value);
      }
    }
  }

  // Before rounding.
  template <int kRepeats, int kWidth>
  JAXPAD_DEVICE Sum result(const Totals<Sum, kRepeats, kWidth>& totals, int repeat, int i) const {
    if constexpr (kWeighted) {
      if (is_mean_) return weighted_mean(totals.sums[repeat][i], totals.weight);
    }
    return totals.sums[repeat][i];
  }

  // Calls visit(target, convert), where convert() makes an element of the target from a result().
  template <class Visit>
  JAXPAD_DEVICE void visit_target(Visit visit) const {
    if constexpr (kWeighted && sizeof(Sum) > sizeof(Stored)) {
      if (!narrows_) return visit(static_cast<Sum*>(buffers_.target), [](Sum sum) { return sum; });
    }
    visit(static_cast<Stored*>(buffers_.target),
          [&](Sum sum) { return narrow(accumulator_, sum); });
  }

  // `first` and `period` count units of kWidth elements, and each lane is one unit.
  template <int kLanes, int kRepeats, int kWidth, class Index>
  JAXPAD_DEVICE void write(const Totals<Sum, kRepeats, kWidth> (&lanes)[kLanes], Index first,
                           Index period, int repeats) const {
    visit_target([&](auto* elements, auto convert) {
      using Result = decltype(convert(Sum{}));
      auto* target = reinterpret_cast<Pack<Result, kWidth>*>(elements) + first;
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kRepeats; ++i, target = advance(target, period)) {
        Pack<Result, kLanes * kWidth> results;
        JAXPAD_DEVICE_UNROLL()
        for (int j = 0; j < kLanes * kWidth; ++j) {
          results[j] = convert(result(lanes[j / kWidth], i, j % kWidth));
        }
        if (i < repeats) store(reinterpret_cast<decltype(results)*>(target), results);
      }
    });
  }

 private:
  Accumulator accumulator_;
  Buffers buffers_;
  bool is_mean_, narrows_;
};

}  // namespace jaxpad::cuda
