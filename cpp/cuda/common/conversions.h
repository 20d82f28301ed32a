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

// One of the elements that were loaded together as `bits`.
template <class Accumulator, class Bits>
JAXPAD_DEVICE auto widen_lane(const Accumulator& accumulator, const Bits& bits, int lane) {
  using Stored = typename Accumulator::Stored;
  if constexpr (std::is_same_v<Accumulator, BFloat16Sum> && sizeof(Bits) > sizeof(Stored)) {
    // One instruction for either half of a word.
    const uint32_t word = bit_cast<Pack<uint32_t, sizeof(Bits) / 4>>(bits)[lane / 2];
    return bit_cast<float>(lane % 2 ? word & 0xffff0000 : word << 16);
  } else {
    return widen(accumulator, bit_cast<Pack<Stored, sizeof(Bits) / sizeof(Stored)>>(bits)[lane]);
  }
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
