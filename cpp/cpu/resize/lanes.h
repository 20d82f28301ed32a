// The vector operations that only a resize needs.
#pragma once

#include <utility>

#include "cpu/simd/simd.h"

namespace jaxpad::resize::cpu::JAXPAD_ISA {

using namespace jaxpad::cpu::JAXPAD_ISA;

template <class Real>
inline constexpr int kLanes = kVectorBytes / sizeof(Real);

// multiply_add, but a lane whose weight is zero keeps its sum, whatever its value is.
template <class V>
JAXPAD_INLINE V add_weighted(V value, V weight, V sum) {
#if defined(__AVX512VBMI__)
  return weight != 0 ? multiply_add(value, weight, sum) : sum;
#else
  const auto counts = weight != 0;
  return multiply_add(V(decltype(counts)(value) & counts), weight, sum);
#endif
}

// Stores fewer bytes than a vector has.
template <class V>
JAXPAD_INLINE void store_short(uint8_t* to, V vector, size_t bytes) {
  Bytes all{};
  memcpy(&all, &vector, sizeof vector);
  store(to, all, bytes % sizeof vector);
}

// As many elements as a vector of their sums has lanes.
template <class Accumulator>
using Packed = Vector<typename Accumulator::Stored, kLanes<typename Accumulator::Sum>>;

template <class Accumulator>
JAXPAD_INLINE auto widen(const Accumulator& accumulator, Packed<Accumulator> elements) {
  using Sums = Vector<typename Accumulator::Sum>;
  using Bits = Vector<typename Accumulator::Bits>;
  [[maybe_unused]] constexpr int kWidth = sizeof elements[0];
  // GCC would widen each half of the vector by itself, and a bfloat16 takes just one byte shuffle.
#if defined(__AVX512VBMI__)
  if constexpr (std::is_same_v<Accumulator, Float16Sum>) {
    return Sums(_mm512_maskz_cvtph_ps(-1, __m256i(elements)));
  } else if constexpr (std::is_same_v<Accumulator, BFloat16Sum>) {
    const Bits control =
        Bits{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x02020000 + 0x01000000;
    return Sums(_mm512_maskz_permutexvar_epi8(0xcccccccccccccccc, __m512i(control),
                                              _mm512_castsi256_si512(__m256i(elements))));
  } else if constexpr (kWidth == 2) {
    return accumulator.template widen<Sums>(
        Bits(_mm512_maskz_cvtepu16_epi32(-1, __m256i(elements))));
  } else if constexpr (kWidth == 1) {
    return accumulator.template widen<Sums>(
        Bits(_mm512_maskz_cvtepu8_epi32(-1, __m128i(elements))));
  } else
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<Accumulator, Float16Sum>) {
    return Sums(_mm256_cvtph_ps(__m128i(elements)));
  } else if constexpr (std::is_same_v<Accumulator, BFloat16Sum>) {
    const Bits control = Bits{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
    return Sums(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(elements)), __m256i(control)));
  } else if constexpr (kWidth == 2) {
    return accumulator.template widen<Sums>(Bits(_mm256_cvtepu16_epi32(__m128i(elements))));
  } else if constexpr (kWidth == 1) {
    const __m128i low = _mm_cvtsi64_si128(bit_cast<int64_t>(elements));
    return accumulator.template widen<Sums>(Bits(_mm256_cvtepu8_epi32(low)));
  } else
#endif
    return accumulator.template widen<Sums>(convert<Bits>(elements));
}

// Rounds so that the upper half of each lane is a bfloat16. A NaN needs no care: it came from a
// bfloat16 or is the default one, so nothing carries out of its lower half.
JAXPAD_INLINE Vector<uint32_t> round_to_upper_half(Vector<float> sums) {
  const auto bits = Vector<uint32_t>(sums);
#if defined(__AVX512VBMI__)
  const __mmask16 is_odd = _mm512_test_epi32_mask(__m512i(bits), _mm512_set1_epi32(0x10000));
  return Vector<uint32_t>(_mm512_mask_add_epi32(__m512i(bits + 0x7fffu), is_odd, __m512i(bits),
                                                _mm512_set1_epi32(0x8000)));
#else
  return bits + 0x7fffu + (bits >> 16 & 1u);
#endif
}

template <class Accumulator, class Sums>
JAXPAD_INLINE Packed<Accumulator> narrow(const Accumulator& accumulator, Sums sums) {
  using Stored = typename Accumulator::Stored;
  if constexpr (std::is_same_v<Accumulator, BFloat16Sum>) {
    return pack_lanes<Stored>(round_to_upper_half(sums) >> 16);
#if defined(__AVX512VBMI__)
  } else if constexpr (std::is_same_v<Accumulator, Float16Sum>) {
    return Packed<Accumulator>(_mm512_maskz_cvtps_ph(-1, sums, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  } else if constexpr (std::is_same_v<Accumulator, Float16Sum>) {
    return Packed<Accumulator>(_mm256_cvtps_ph(sums, _MM_FROUND_TO_NEAREST_INT));
#endif
  } else {
    return pack_lanes<Stored>(
        accumulator.template narrow<Vector<typename Accumulator::Bits>>(sums));
  }
}

// Lane i of the result is lane pick(i) of a and b laid end to end.
template <class V, class Pick>
JAXPAD_INLINE V select_lanes(V a, V b, Pick) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(a, b, Pick{}(kLane)...);
#else
    return __builtin_shuffle(a, b, decltype(a == b){Pick{}(kLane)...});
#endif
  }(std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Stores two neighbouring vectors of sums. Two of bfloat16 pack in fewer steps than one by one.
template <class Accumulator, class Sums>
JAXPAD_INLINE void store_pair(const Accumulator& accumulator, uint8_t* to, Sums a, Sums b) {
  if constexpr (std::is_same_v<Accumulator, BFloat16Sum>) {
    const auto low = round_to_upper_half(a), high = round_to_upper_half(b);
#if defined(__AVX2__) && !defined(__AVX512VBMI__)
    const __m256i mixed = _mm256_packus_epi32(__m256i(low >> 16), __m256i(high >> 16));
    store(to, _mm256_permute4x64_epi64(mixed, 0xd8));
#else
    using Halves = Vector<uint16_t>;
    store(to, select_lanes(Halves(low), Halves(high), [](int i) { return 2 * i + 1; }));
#endif
  } else {
    store(to, narrow(accumulator, a));
    store(to + sizeof(Packed<Accumulator>), narrow(accumulator, b));
  }
}

// Transposes a square of vectors: first its 16-byte blocks, then each block, which is cheaper.
template <int kBit = 0, class V, int kCount>
JAXPAD_INLINE void transpose_square(V (&rows)[kCount]) {
  constexpr int kBlock = 16 / sizeof(V{}[0]), kStep = kCount >> (kBit + 1);
  if constexpr (kStep > 0) {
#pragma GCC unroll 16
    for (int row = 0; row < kCount; ++row) {
      if (row & kStep) continue;
      const V a = rows[row], b = rows[row + kStep];
      if constexpr (kStep >= kBlock) {
        rows[row] = select_lanes(a, b, [](int i) { return i & kStep ? i - kStep + kCount : i; });
        rows[row + kStep] =
            select_lanes(a, b, [](int i) { return i & kStep ? i + kCount : i + kStep; });
      } else {
        constexpr auto zip = [](int i) { return i - i % kBlock + i % kBlock / 2 + i % 2 * kCount; };
        rows[row] = select_lanes(a, b, zip);
        rows[row + kStep] =
            select_lanes(a, b, [](int i) { return decltype(zip){}(i) + kBlock / 2; });
      }
    }
    transpose_square<kBit + 1>(rows);
  }
}

#if defined(__AVX2__)
inline constexpr int kMaxWindows = 2;
#else
inline constexpr int kMaxWindows = 0;
#endif

// Word i of the result is word words[i] from `from` on, which lies within kWindows vectors.
template <class Real, int kWindows>
JAXPAD_INLINE Vector<Real> pick_words(const uint8_t* from, const int32_t* words) {
  using V = Vector<Real>;
  if constexpr (kWindows == 0) {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
      return V{load<Real>(from + int64_t{4} * words[kLane * sizeof(Real) / 4])...};
    }(std::make_integer_sequence<int, kLanes<Real>>{});
  } else {
#if defined(__AVX512VBMI__)
    const auto control = load<__m512i>(reinterpret_cast<const uint8_t*>(words));
    if constexpr (kWindows == 1)
      return V(_mm512_maskz_permutexvar_ps(-1, control, load<__m512>(from)));
    return V(_mm512_permutex2var_ps(load<__m512>(from), control, load<__m512>(from + 64)));
#elif defined(__AVX2__)
    const auto control = load<__m256i>(reinterpret_cast<const uint8_t*>(words));
    const __m256 low = _mm256_permutevar8x32_ps(load<__m256>(from), control);
    if constexpr (kWindows == 1) return V(low);
    const __m256 high = _mm256_permutevar8x32_ps(load<__m256>(from + 32), control);
    return V(_mm256_blendv_ps(low, high, __m256(_mm256_slli_epi32(control, 28))));
#endif
  }
}

}  // namespace jaxpad::resize::cpu::JAXPAD_ISA
