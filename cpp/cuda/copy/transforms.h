// What happens to a unit on its way from the source to the target.
//
// A transform has:
//   Source, Target          a unit in each array
//   fill()                  what stands in for a Source where a cell reads none
//   factor(flat, is_fill)   what it needs to know of a cell. Repeats share it, as they share a tap.
//   apply(source, factor)   the Target
#pragma once

#include "cuda/common/conversions.h"
#include "cuda/common/geometry.h"
#include "cuda/common/launch.h"
#include "cuda/common/memory.h"

namespace jaxpad::cuda {

template <int kBytes>
class Identity {
 public:
  using Source = Unit<kBytes>;
  using Target = Source;
  struct Factor {};

  Identity(const Plan& plan, const Buffers& buffers)
      : fill_(buffers.extra), fill_bytes_(byte_width(plan.source_type)) {}

  // A unit may hold several elements.
  JAXPAD_DEVICE Source fill() const {
    Source unit;
    visit_power_of_two<1, kBytes>(fill_bytes_, [&](auto bytes) {
      constexpr int kCopies = kBytes / decltype(bytes)::value;
      using Fill = Unit<decltype(bytes)::value>;
      const Fill element = load(static_cast<const Fill*>(fill_));
      Pack<Fill, kCopies> copies;
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kCopies; ++i) copies[i] = element;
      unit = bit_cast<Source>(copies);
    });
    return unit;
  }

  JAXPAD_DEVICE Factor factor(int64_t, bool) const { return {}; }
  JAXPAD_DEVICE Target apply(Source source, Factor) const { return source; }

 private:
  const void* fill_;
  int fill_bytes_;
};

// Multiplies kWidth elements by their tap's weight, and rounds them.
template <class Accumulator, int kWidth, class Index>
class Weighted {
 public:
  using Factor = typename Accumulator::Sum;
  using Source = Pack<Factor, kWidth>;
  using Target = Pack<typename Accumulator::Stored, kWidth>;

  Weighted(Accumulator accumulator, const Plan& plan, const Buffers& buffers)
      : accumulator_(accumulator), weights_(static_cast<const Factor*>(buffers.extra)) {
    for (const Axis& axis : plan.axes) {
      if (axis.rule.taps > 1) taps_.add({axis.tap_stride, axis.rule.taps}, axis.weight_stride);
    }
  }

  JAXPAD_DEVICE Source fill() const { return {}; }

  // The fill stays +0, even under a weight that is negative or not finite.
  JAXPAD_DEVICE Factor factor(Index flat, bool is_fill) const {
    return is_fill ? Factor{} : load(weights_ + taps_.offset(flat));
  }

  JAXPAD_DEVICE Target apply(Source source, Factor weight) const {
    Target target;
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kWidth; ++i) target[i] = narrow(accumulator_, source[i] * weight);
    return target;
  }

 private:
  Accumulator accumulator_;
  const Factor* weights_;
  LinearOffset<Index> taps_;
};

}  // namespace jaxpad::cuda
