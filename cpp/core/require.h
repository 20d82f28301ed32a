// Checks of what a call says, for every kind of plan. Each throws std::invalid_argument.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

namespace jaxpad {

// Leaves room to multiply an element count by its width, and to add a few such numbers.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;
inline constexpr double kMaxIntermediate = 0x1p62;

inline void require(bool holds, const char* complaint) {
  if (!holds) throw std::invalid_argument(std::string("jaxpad: ") + complaint);
}

template <class Enum>
Enum to_enum(int64_t value, const char* complaint) {
  require(value >= 0 && value < static_cast<int64_t>(Enum::kCount), complaint);
  return static_cast<Enum>(value);
}

inline int64_t count_elements(std::span<const int64_t> dims) {
  require(std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; }), "a size is negative");
  if (std::ranges::count(dims, 0) > 0) return 0;
  int64_t count = 1;
  for (int64_t dim : dims) {
    require(dim <= kMaxElements / count, "an array is too large to address");
    count *= dim;
  }
  return count;
}

}  // namespace jaxpad
