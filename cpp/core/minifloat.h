// float16 and the signed float8 formats, to and from float32, in integer arithmetic.
#pragma once

#include <cstdint>

#include "core/element.h"
#include "core/portable.h"

namespace jaxpad {

// `Bits` is uint32_t and `Float` is float, or both are vectors of those.
struct Minifloat {
  uint32_t width, mantissa, bias;
  uint32_t largest;   // the code of the largest finite number
  uint32_t overflow;  // the code of what is larger: infinity where the format has one, else NaN
  uint32_t nan;

  template <class Float, class Bits>
  JAXPAD_INLINE Float decode(Bits code) const {
    const Bits zero{}, magnitude = code & (sign() - 1);
    const Bits normal = (magnitude << (23 - mantissa)) + rebias();
    // Give a subnormal the leading one of the smallest normal number, then take that away.
    const Float subnormal =
        bit_cast<Float>(Bits(normal + (1u << 23))) - bit_cast<float>(smallest_normal());
    Bits bits = magnitude < (1u << mantissa) ? bit_cast<Bits>(subnormal) : normal;
    bits = magnitude > largest ? zero + kNan32 : bits;
    if (overflow != nan) bits = magnitude == overflow ? zero + kInfinity32 : bits;
    if (nan == sign()) bits = code == nan ? zero + kNan32 : bits;
    return bit_cast<Float>(Bits(bits | (code & sign()) << (32 - width)));
  }

  // Rounds to nearest, ties to even.
  template <class Bits, class Float>
  JAXPAD_INLINE Bits encode(Float value) const {
    const uint32_t dropped = 23 - mantissa;
    const Bits zero{}, bits = bit_cast<Bits>(value), magnitude = bits & 0x7fffffffu;
    const Bits normal =
        (magnitude - rebias() + ((1u << (dropped - 1)) - 1) + (magnitude >> dropped & 1u)) >>
        dropped;
    // Adding a number whose last place is the smallest subnormal makes the hardware round.
    const uint32_t anchor = smallest_normal() + (dropped << 23);
    const Bits subnormal =
        bit_cast<Bits>(Float(bit_cast<Float>(magnitude) + bit_cast<float>(anchor))) - anchor;
    Bits code = magnitude < smallest_normal() ? subnormal : normal;
    code = code > largest ? zero + overflow : code;
    code = magnitude > kInfinity32 ? zero + nan : code;
    const Bits with_sign = code | (bits >> (32 - width) & sign());
    if (nan == sign()) return code == 0u ? zero : with_sign;  // such formats have no -0
    return with_sign;
  }

 private:
  static constexpr uint32_t kInfinity32 = 0x7f800000, kNan32 = 0x7fc00000;

  JAXPAD_INLINE uint32_t sign() const { return 1u << (width - 1); }
  JAXPAD_INLINE uint32_t rebias() const { return (127 - bias) << 23; }
  JAXPAD_INLINE uint32_t smallest_normal() const { return rebias() + (1u << 23); }
};

JAXPAD_INLINE constexpr Minifloat float16_format() { return {16, 10, 15, 0x7bff, 0x7c00, 0x7e00}; }

JAXPAD_INLINE constexpr Minifloat float8_format(Element type) {
  switch (type) {
    case Element::kF8E3M4:
      return {8, 4, 3, 0x6f, 0x70, 0x78};
    case Element::kF8E4M3:
      return {8, 3, 7, 0x77, 0x78, 0x7c};
    case Element::kF8E4M3FN:
      return {8, 3, 7, 0x7e, 0x7f, 0x7f};
    case Element::kF8E4M3FNUZ:
      return {8, 3, 8, 0x7f, 0x80, 0x80};
    case Element::kF8E4M3B11FNUZ:
      return {8, 3, 11, 0x7f, 0x80, 0x80};
    case Element::kF8E5M2FNUZ:
      return {8, 2, 16, 0x7f, 0x80, 0x80};
    default:
      return {8, 2, 15, 0x7b, 0x7c, 0x7e};  // E5M2
  }
}

JAXPAD_INLINE constexpr bool is_signed_float8(Element type) {
  return type >= Element::kF8E3M4 && type <= Element::kF8E5M2FNUZ;
}

}  // namespace jaxpad
