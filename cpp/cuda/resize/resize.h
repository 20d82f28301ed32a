// The CUDA kernels of a smooth resize. `buffers.extra` holds the weights.
#pragma once

#include "core/accumulate.h"
#include "core/divisor.h"
#include "core/resize/plan.h"
#include "cuda/common/context.h"

namespace jaxpad::cuda {

// Resizes tiles in shared memory, one axis after another. Returns false, and launches nothing, if
// a filter is too wide for that.
bool launch_tiled_resize(const resize::Plan& plan, const Buffers& buffers,
                         const LaunchContext& context);

// Takes any plan: several threads share the taps of each output, on all axes at once.
void launch_cooperative_resize(const resize::Plan& plan, const Buffers& buffers,
                               const LaunchContext& context);

// A band whose division is prepared.
struct DeviceBand : resize::Band {
  Divisor<int64_t> period;

  DeviceBand() = default;
  explicit DeviceBand(const resize::Band& band) : Band(band), period(band.denominator) {}

  JAXPAD_INLINE int64_t first(int64_t output) const { return Band::first(output, period); }
  JAXPAD_INLINE int64_t row(int64_t output) const { return Band::row(output, period); }
};

// An integer's resize is a float.
template <class Accumulator>
inline constexpr bool kIsInteger = false;
template <class Unsigned>
inline constexpr bool kIsInteger<IntegerAsFloatSum<Unsigned>> = true;

template <class Accumulator>
auto result_accumulator(Accumulator source) {
  if constexpr (kIsInteger<Accumulator>) {
    return Float32Sum{};
  } else {
    return source;
  }
}

}  // namespace jaxpad::cuda
