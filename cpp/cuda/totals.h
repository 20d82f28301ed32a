// A thread's running sums, and the buffers that they come from and go to.
#pragma once

#include "cuda/conversions.h"
#include "cuda/launch.h"
#include "cuda/memory.h"
#include "cuda/readers.h"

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

  // Adds one unit of kCells cells to each repeat. Neighbouring cells share a sum if there are more
  // cells than sums.
  template <int kCells, int kRepeats, int kWidth, class Index>
  JAXPAD_DEVICE void add_term(Totals<Sum, kRepeats, kWidth>& totals, Term<Index> term, Index step,
                              int repeats) const {
    using Cells = Pack<Stored, kCells>;
    const Cells* source = static_cast<const Cells*>(buffers_.source) + term.cell;
    Cells batch[kRepeats] = {};
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats; ++i, source = advance(source, step)) {
      if (i < repeats) batch[i] = load(source);
    }
    Sum weight{};
    if constexpr (kWeighted) {
      weight = load(static_cast<const Sum*>(buffers_.extra) + term.weight);
      totals.weight += weight;
    }
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats; ++i) {
      JAXPAD_DEVICE_UNROLL()
      for (int cell = 0; cell < kCells; ++cell) {
        Sum value = widen(accumulator_, batch[i][cell]);
        if constexpr (kWeighted) value = weight * value;
        Sum& sum = totals.sums[i][cell / (kCells / kWidth)];
        sum = add(sum, value);
      }
    }
  }

  // `first` and `period` count units of kWidth elements, and each lane is one unit.
  template <int kLanes, int kRepeats, int kWidth, class Index>
  JAXPAD_DEVICE void write(const Totals<Sum, kRepeats, kWidth> (&lanes)[kLanes], Index first,
                           Index period, int repeats) const {
    const auto write_as = [&](auto convert) {
      using Result = decltype(convert(Sum{}));
      auto* target = static_cast<Pack<Result, kWidth>*>(buffers_.target) + first;
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kRepeats; ++i, target = advance(target, period)) {
        Pack<Result, kLanes * kWidth> results;
        JAXPAD_DEVICE_UNROLL()
        for (int j = 0; j < kLanes * kWidth; ++j) {
          Sum sum = lanes[j / kWidth].sums[i][j % kWidth];
          if constexpr (kWeighted) {
            if (is_mean_) sum = weighted_mean(sum, lanes[j / kWidth].weight);
          }
          results[j] = convert(sum);
        }
        if (i < repeats) store(reinterpret_cast<decltype(results)*>(target), results);
      }
    };
    if constexpr (kWeighted && sizeof(Sum) > sizeof(Stored)) {
      if (!narrows_) return write_as([](Sum sum) { return sum; });
    }
    write_as([&](Sum sum) { return narrow(accumulator_, sum); });
  }

 private:
  Accumulator accumulator_;
  Buffers buffers_;
  bool is_mean_, narrows_;
};

}  // namespace jaxpad::cuda
