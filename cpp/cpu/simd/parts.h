// A vector of elements as several vectors of sums, its *parts*, and back.
//
// Which part an element goes to is whatever is cheapest, as long as both directions agree.
#pragma once

#include "cpu/simd/simd.h"

namespace jaxpad::cpu::JAXPAD_ISA {

template <class A>
struct Parts {
  static constexpr int kCount = sizeof(typename A::Sum) / sizeof(typename A::Stored);
  Vector<typename A::Sum> of[kCount];
};

// Neighbours share a wide lane, so shifts take them apart.
template <class A>
JAXPAD_INLINE Parts<A> widen_parts(const A& accumulator, Bytes elements) {
  using Stored = typename A::Stored;
  Parts<A> parts;
  for (int part = 0; part < parts.kCount; ++part) {
    const auto bits =
        Vector<typename A::Bits>(elements) >> (part * sizeof(Stored) * 8) & Stored(-1);
    parts.of[part] = accumulator.template widen<Vector<typename A::Sum>>(bits);
  }
  return parts;
}

template <class A>
JAXPAD_INLINE Bytes narrow_parts(const A& accumulator, const Parts<A>& parts) {
  using Bits = Vector<typename A::Bits>;
  Bits bits{};
  for (int part = 0; part < parts.kCount; ++part) {
    bits |= accumulator.template narrow<Bits>(parts.of[part])
            << (part * sizeof(typename A::Stored) * 8);
  }
  return Bytes(bits);
}

// Compilers do not see that the shifts above come down to this.
JAXPAD_INLINE Parts<BFloat16Sum> widen_parts(const BFloat16Sum&, Bytes elements) {
  const auto pairs = Vector<uint32_t>(elements);
  return {Vector<float>(pairs << 16), Vector<float>(pairs & 0xffff0000)};
}

#if defined(__AVX2__) && !defined(__AVX512VBMI__)
// The processor converts half a vector at a time.
JAXPAD_INLINE Parts<HardwareFloat16Sum> widen_parts(const HardwareFloat16Sum&, Bytes elements) {
  return {_mm256_cvtph_ps(_mm256_castsi256_si128(__m256i(elements))),
          _mm256_cvtph_ps(_mm256_extracti128_si256(__m256i(elements), 1))};
}

JAXPAD_INLINE Bytes narrow_parts(const HardwareFloat16Sum&,
                                 const Parts<HardwareFloat16Sum>& parts) {
  const auto bits =
      Vector<int16_t>(_mm256_set_m128i(_mm256_cvtps_ph(parts.of[1], _MM_FROUND_TO_NEAREST_INT),
                                       _mm256_cvtps_ph(parts.of[0], _MM_FROUND_TO_NEAREST_INT)));
  return Bytes(bits & ~(((bits & 0x7fff) > 0x7c00) & 0x1ff));  // a NaN keeps no payload
}
#endif

}  // namespace jaxpad::cpu::JAXPAD_ISA
