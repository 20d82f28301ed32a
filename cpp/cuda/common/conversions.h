// Between an element and its accumulator's type.
#pragma once

#include "core/accumulate.h"
#include "cuda/common/memory.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace jaxpad::cuda {

// The device converts 16-bit floats in one instruction, to the same values.
template <class Accumulator>
JAXPAD_DEVICE auto widen(const Accumulator& accumulator, typename Accumulator::Stored element) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Accumulator, Float16Sum>) {
    return __half2float(__ushort_as_half(element));
  } else
#endif
    return accumulator.template widen<typename Accumulator::Sum>(
        typename Accumulator::Bits{element});
}

template <class Accumulator>
JAXPAD_DEVICE typename Accumulator::Stored narrow(const Accumulator& accumulator,
                                                  typename Accumulator::Sum sum) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Accumulator, Float16Sum>) {
    return __half_as_ushort(__float2half_rn(sum));
  } else if constexpr (std::is_same_v<Accumulator, BFloat16Sum>) {
    return __bfloat16_as_ushort(__float2bfloat16_rn(sum));
  } else
#endif
    return accumulator.template narrow<typename Accumulator::Bits>(sum);
}

// The dtypes that models train in. Only they get every variant, which bounds the build's time.
template <class T>
inline constexpr bool kIsCommon = std::is_same_v<T, Float32Sum> || std::is_same_v<T, BFloat16Sum> ||
                                  std::is_same_v<T, Float16Sum>;

}  // namespace jaxpad::cuda
