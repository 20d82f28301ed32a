// The few vector operations that compilers cannot be trusted to find, per instruction set.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/accumulate.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace jaxpad::cpu::JAXPAD_ISA {

#if defined(__AVX512VBMI__)
inline constexpr int kVectorBytes = 64, kShuffleBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32, kShuffleBytes = 16;
#else
inline constexpr int kVectorBytes = 16, kShuffleBytes = 16;
#endif

template <class T, int kLanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));
};
template <class T, int kLanes = kVectorBytes / sizeof(T)>
using Vector = typename VectorOf<T, kLanes>::Type;
using Bytes = Vector<uint8_t>;

template <class V>
JAXPAD_INLINE V load(const uint8_t* from) {
  V vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

// Copies fewer than 2 * kMost bytes in two moves that may overlap. A call to memcpy would make its
// caller save every vector register.
template <size_t kMost>
JAXPAD_INLINE void copy_few(uint8_t* to, const uint8_t* from, size_t bytes) {
  if (bytes >= kMost) {
    memcpy(to, from, kMost);
    memcpy(to + bytes - kMost, from + bytes - kMost, kMost);
  } else if constexpr (kMost > 1) {
    copy_few<kMost / 2>(to, from, bytes);
  }
}

// Stores the first `bytes` of a vector, and returns that number.
template <class V>
JAXPAD_INLINE size_t store(uint8_t* to, V vector, size_t bytes = sizeof(V)) {
  if (bytes == sizeof vector) [[likely]] {
    memcpy(to, &vector, sizeof vector);
#if defined(__AVX512VBMI__)
  } else if constexpr (sizeof vector == kVectorBytes) {
    _mm512_mask_storeu_epi8(to, (uint64_t{1} << bytes) - 1, bit_cast<__m512i>(vector));
#endif
  } else {
    const V spilled = vector;  // keeps `vector` itself in a register on the likely path
    copy_few<sizeof vector / 2>(to, reinterpret_cast<const uint8_t*>(&spilled), bytes);
  }
  return bytes;
}

// Whether shuffle_into needs a blend to keep the other bytes.
#if defined(__SSE4_1__) && !defined(__AVX512VBMI__)
inline constexpr bool kShuffleBlends = true;
#else
inline constexpr bool kShuffleBlends = false;
#endif

// Byte i of the result is from[control[i]], or into[i] where the control has its top bit set. Where
// a shuffle reaches over half a vector, the second half reads `second` instead. `kOverZeros`
// promises that the bytes to be replaced are zero, which saves a blend.
template <bool kOverZeros>
JAXPAD_INLINE Bytes shuffle_into(Bytes into, const uint8_t* from,
                                 [[maybe_unused]] const uint8_t* second, Bytes control) {
#if defined(__AVX512VBMI__)
  const __mmask64 used = _mm512_cmpge_epi8_mask(__m512i(control), __m512i{});
  return Bytes(
      _mm512_mask_permutexvar_epi8(__m512i(into), used, __m512i(control), load<__m512i>(from)));
#elif defined(__AVX2__)
  const __m256i halves = _mm256_set_m128i(load<__m128i>(second), load<__m128i>(from));
  const __m256i taken = _mm256_shuffle_epi8(halves, __m256i(control));
  if constexpr (kOverZeros) return into | Bytes(taken);
  return Bytes(_mm256_blendv_epi8(taken, __m256i(into), __m256i(control)));
#elif defined(__SSE4_1__)
  const __m128i taken = _mm_shuffle_epi8(load<__m128i>(from), __m128i(control));
  if constexpr (kOverZeros) return into | Bytes(taken);
  return Bytes(_mm_blendv_epi8(taken, __m128i(into), __m128i(control)));
#elif defined(__aarch64__)
  return Bytes(vqtbx1q_u8(uint8x16_t(into), vld1q_u8(from), uint8x16_t(control)));
#else
  for (int i = 0; i < kVectorBytes; ++i) into[i] = control[i] >> 7 ? into[i] : from[control[i]];
  return into;
#endif
}

// a * b + sum, in one rounding where the instruction set can.
template <class V>
JAXPAD_INLINE V multiply_add(V a, V b, V sum) {
  using T = std::remove_cvref_t<decltype(a[0])>;
  if constexpr (std::is_integral_v<T>) {
    return a * b + sum;
#if defined(__AVX512F__)
  } else if constexpr (sizeof(T) == 4) {
    return _mm512_fmadd_ps(a, b, sum);
  } else {
    return _mm512_fmadd_pd(a, b, sum);
#elif defined(__FMA__)
  } else if constexpr (sizeof(T) == 4) {
    return _mm256_fmadd_ps(a, b, sum);
  } else {
    return _mm256_fmadd_pd(a, b, sum);
#elif defined(__aarch64__)
  } else if constexpr (sizeof(T) == 4) {
    return vfmaq_f32(sum, a, b);
  } else {
    return vfmaq_f64(sum, a, b);
#else
  } else {
    return a * b + sum;
#endif
  }
}

struct DoubleVectors {
  Vector<double> low, high;
};

JAXPAD_INLINE DoubleVectors to_doubles(Vector<float> floats) {
#if defined(__AVX512VBMI__)
  return {_mm512_maskz_cvtps_pd(-1, _mm512_maskz_extractf32x8_ps(-1, floats, 0)),
          _mm512_maskz_cvtps_pd(-1, _mm512_maskz_extractf32x8_ps(-1, floats, 1))};
#elif defined(__AVX2__)
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(floats)),
          _mm256_cvtps_pd(_mm256_extractf128_ps(floats, 1))};
#else
  return {Vector<double>{floats[0], floats[1]}, Vector<double>{floats[2], floats[3]}};
#endif
}

JAXPAD_INLINE Vector<float> to_floats(DoubleVectors doubles) {
  using Half = Vector<float, kVectorBytes / 8>;
  const Half halves[] = {convert<Half>(doubles.low), convert<Half>(doubles.high)};
  return load<Vector<float>>(reinterpret_cast<const uint8_t*>(halves));
}

// Packs the low end of each lane. The rest of each lane must be zero.
template <class Stored, class Lanes>
JAXPAD_INLINE auto pack_lanes(Lanes lanes) {
  using Packed = Vector<Stored, sizeof(Lanes) / sizeof(Lanes{}[0])>;
#if defined(__AVX2__) && !defined(__AVX512VBMI__)
  if constexpr (sizeof(Packed) == 16) {
    return Packed(_mm_packus_epi32(_mm256_castsi256_si128(__m256i(lanes)),
                                   _mm256_extracti128_si256(__m256i(lanes), 1)));
  }
#endif
  return convert<Packed>(lanes);
}

#if defined(__AVX2__)
inline constexpr bool kCanStream = true;
#else
inline constexpr bool kCanStream = false;
#endif

// Writes an aligned vector of 16 bytes or more past the caches, if kCanStream.
template <class V>
JAXPAD_INLINE void stream(uint8_t* to, V vector) {
#if defined(__AVX2__)
  if constexpr (sizeof vector == 16)
    return _mm_stream_si128(reinterpret_cast<__m128i*>(to), __m128i(vector));
  if constexpr (sizeof vector == 32)
    return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(vector));
#endif
#if defined(__AVX512VBMI__)
  if constexpr (sizeof vector == 64)
    return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(vector));
#endif
  store(to, vector);
}

// The accumulator to use in place of a portable one.
template <class Portable>
JAXPAD_INLINE Portable accelerated(Portable accumulator) {
  return accumulator;
}

#if defined(__AVX2__)
struct HardwareFloat16Sum : Float16Sum {
  template <class S, class B>
  JAXPAD_INLINE S widen(B bits) const {
#if defined(__AVX512VBMI__)
    return S(_mm512_maskz_cvtph_ps(-1, __m256i(pack_lanes<uint16_t>(bits))));
#else
    return S(_mm256_cvtph_ps(__m128i(pack_lanes<uint16_t>(bits))));
#endif
  }
  template <class B, class S>
  JAXPAD_INLINE B narrow(S sum) const {
#if defined(__AVX512VBMI__)
    const __m256i halves = _mm512_maskz_cvtps_ph(-1, __m512(sum), _MM_FROUND_TO_NEAREST_INT);
    const B bits = B(_mm512_maskz_cvtepu16_epi32(-1, halves));
#else
    const B bits =
        B(_mm256_cvtepu16_epi32(_mm256_cvtps_ph(__m256(sum), _MM_FROUND_TO_NEAREST_INT)));
#endif
    return sum != sum ? bits & 0xfe00u : bits;  // the portable conversion keeps no NaN payload
  }
};

JAXPAD_INLINE HardwareFloat16Sum accelerated(Float16Sum) { return {}; }
#endif

}  // namespace jaxpad::cpu::JAXPAD_ISA
