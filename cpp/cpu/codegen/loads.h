// Covers the terms of the lanes of one shuffle with as few loads as it can find.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/schedule/terms.h"

namespace jaxpad::cpu {

inline constexpr int kMaxLanes = 64;

// Each lane's terms, in the order of their sum.
using LaneTerms = std::span<const std::vector<Term>>;

// Gives some lanes their next term. It starts at one of them, and so never before the source does.
struct Load {
  int64_t start;
  uint64_t lanes;                           // a bit for each that it serves
  std::array<uint8_t, kMaxLanes> elements;  // for those lanes, counted from `start`
};

template <class Visit>
void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

// A load brings `length` elements.
std::vector<Load> find_loads(LaneTerms terms, int length);

}  // namespace jaxpad::cpu
