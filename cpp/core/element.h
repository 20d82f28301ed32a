// The element types that kernels take.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace jaxpad {

enum class Element : int32_t {
  kBool,
  kS8,
  kU8,
  kF8E3M4,
  kF8E4M3,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E4M3B11FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0FNU,
  kS16,
  kU16,
  kF16,
  kBF16,
  kS32,
  kU32,
  kF32,
  kS64,
  kU64,
  kF64,
  kC64,
  kC128,
};

// Relies on the list above being sorted by width.
JAXPAD_INLINE constexpr int byte_width(Element type) {
  if (type < Element::kS16) return 1;
  if (type < Element::kS32) return 2;
  if (type < Element::kS64) return 4;
  return type < Element::kC128 ? 8 : 16;
}

}  // namespace jaxpad
