// Accesses to global memory, of one to sixteen bytes.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/portable.h"
#include "cuda/common/tuning.h"

#ifdef JAXPAD_REPLAY
#include "replay/monitor.h"
#define JAXPAD_DEVICE inline
#elif defined(__CUDACC__)
#define JAXPAD_DEVICE __device__ __forceinline__
#endif

namespace jaxpad::cuda {

// Neighbouring values that move as one.
template <class T, int kCount>
struct alignas(lesser<int>(sizeof(T) * kCount, kWidestAccess)) Pack {
  T values[kCount];

  JAXPAD_INLINE T& operator[](int i) { return values[i]; }
  JAXPAD_INLINE const T& operator[](int i) const { return values[i]; }
};

// Bits with no meaning.
template <int kBytes>
using Unit = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t,
                       std::conditional_t<kBytes == 4, uint32_t, Pack<uint32_t, kBytes / 4>>>>;

inline bool is_aligned(const void* address, int bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// address + step.
template <class T, class Index>
JAXPAD_INLINE T* advance(T* address, Index step) {
#ifdef __CUDA_ARCH__
  // Left alone, the compiler rebuilds each address from its parts, in twice the instructions.
  size_t global = __cvta_generic_to_global(address);
  if constexpr (sizeof(Index) == 4) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(global) : "r"(step), "n"(sizeof(T)));
  } else {
    asm("mad.lo.s64 %0, %1, %2, %0;" : "+l"(global) : "l"(step), "n"(sizeof(T)));
  }
  return static_cast<T*>(__cvta_global_to_generic(global));
#else
  return address + step;
#endif
}

#ifdef JAXPAD_REPLAY

template <class T>
T load(const T* address) {
  replay::check_access(address, sizeof(T), alignof(T), false);
  T value;
  memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store_piece(T* address, T value) {
  replay::check_access(address, sizeof(T), alignof(T), true);
  memcpy(address, &value, sizeof value);
}

#elif defined(__CUDACC__)

// The compiler keeps an access whole only in its own vector types.
template <class T>
using Native = std::conditional_t<sizeof(T) == 16, uint4,
                                  std::conditional_t<sizeof(T) == 8, uint2, Unit<sizeof(T)>>>;

// No kernel writes what it reads, so loads may take the read-only path and pass stores.
template <class T>
JAXPAD_DEVICE T load(const T* address) {
  return bit_cast<T>(__ldg(reinterpret_cast<const Native<T>*>(address)));
}

// Spelled out, because the compiler splits a vector store to an address from advance().
template <class T>
JAXPAD_DEVICE void store_piece(T* address, T value) {
  const size_t at = __cvta_generic_to_global(address);
  if constexpr (sizeof(T) == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(value[0]), "r"(value[1]),
                 "r"(value[2]), "r"(value[3]));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(at), "r"(value[0]), "r"(value[1]));
  } else {
    *address = value;
  }
}

#endif

#ifdef JAXPAD_DEVICE

template <class T>
JAXPAD_DEVICE void store(T* address, T value) {
  using Piece = Unit<alignof(T)>;
  constexpr int kPieces = sizeof(T) / sizeof(Piece);
  const auto pieces = bit_cast<Pack<Piece, kPieces>>(value);
  JAXPAD_DEVICE_UNROLL()
  for (int i = 0; i < kPieces; ++i) store_piece(reinterpret_cast<Piece*>(address) + i, pieces[i]);
}

#endif

}  // namespace jaxpad::cuda
