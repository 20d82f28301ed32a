// One vector of the target in the making, for each kind of operation.
//
// Each starts from its `Shared`, takes rounds with take(), and ends with finish(). A lane that no
// step of a round serves holds blank().
#pragma once

#include "cpu/simd/simd.h"

namespace jaxpad::cpu::JAXPAD_ISA {

template <int kElementBytes>
class MovedVector {
 public:
  using Shared = Bytes;  // the fill, repeated
  static constexpr int kWidth = kElementBytes, kLaneWidth = kWidth;
  static constexpr bool kIsSum = false, kIsWeighted = false;

  JAXPAD_INLINE void start(const Shared& fill) { bytes_ = fill; }

  JAXPAD_INLINE static Bytes blank(const Shared& fill) { return fill; }

  JAXPAD_INLINE void take(const Shared&, Bytes elements) { bytes_ = elements; }

  // Returns the number of bytes written.
  JAXPAD_INLINE size_t finish(const Shared&, uint8_t* target, size_t elements) const {
    return store(target, bytes_, elements * kWidth);
  }

 private:
  Bytes bytes_;
};

struct BlankIsZero {
  JAXPAD_INLINE static Bytes blank(const auto&) { return Bytes{}; }
};

// Narrow elements share a wide lane, and are taken apart to be summed.
template <class Accumulator>
class SummedVector : public BlankIsZero {
 public:
  using Shared = Accumulator;
  static constexpr int kWidth = sizeof(typename Accumulator::Stored), kLaneWidth = kWidth;
  static constexpr bool kIsSum = true, kIsWeighted = false;

  JAXPAD_INLINE void start(const Shared&) {
    for (Sums& part : parts_) part = Sums{};
  }

  JAXPAD_INLINE void take(const Shared& accumulator, Bytes elements) {
    for (int part = 0; part < kParts; ++part) {
      const Bits bits = Bits(elements) >> (part * kWidth * 8) & typename Accumulator::Stored(-1);
      parts_[part] = accumulator.add(parts_[part], accumulator.template widen<Sums>(bits));
    }
  }

  JAXPAD_INLINE size_t finish(const Shared& accumulator, uint8_t* target, size_t elements) const {
    Bits bits{};
    for (int part = 0; part < kParts; ++part) {
      bits |= accumulator.template narrow<Bits>(parts_[part]) << (part * kWidth * 8);
    }
    return store(target, bits, elements * kWidth);
  }

 private:
  using Sums = Vector<typename Accumulator::Sum>;
  using Bits = Vector<typename Accumulator::Bits>;
  static constexpr int kParts = sizeof(typename Accumulator::Sum) / kWidth;
  Sums parts_[kParts];
};

// Stores sums that each have a wide lane.
template <class Accumulator, class Sums>
JAXPAD_INLINE size_t store_rounded(const Accumulator& accumulator, uint8_t* target, Sums sums,
                                   size_t elements) {
  using Stored = typename Accumulator::Stored;
  const auto bits = accumulator.template narrow<Vector<typename Accumulator::Bits>>(sums);
  return store(target, pack_lanes<Stored>(bits), elements * sizeof(Stored));
}

// Here each element has a wide lane to itself, as its weight has.
template <class Accumulator>
class WeightedVector : public BlankIsZero {
 public:
  struct Shared {
    Accumulator accumulator;
    bool is_mean, stays_wide;
  };
  static constexpr int kLaneWidth = sizeof(typename Accumulator::Sum);
  static constexpr bool kIsSum = true, kIsWeighted = true;

  JAXPAD_INLINE void start(const Shared&) { sum_ = weight_ = Sums{}; }

  JAXPAD_INLINE void take(const Shared& shared, Bytes elements, Bytes weights) {
    sum_ += shared.accumulator.template widen<Sums>(Bits(elements)) * Sums(weights);
    weight_ += Sums(weights);
  }

  JAXPAD_INLINE size_t finish(const Shared& shared, uint8_t* target, size_t elements) const {
    const Sums result = shared.is_mean ? weighted_mean(sum_, weight_) : sum_;
    if (shared.stays_wide) return store(target, result, elements * sizeof result[0]);
    return store_rounded(shared.accumulator, target, result, elements);
  }

 private:
  using Sums = Vector<typename Accumulator::Sum>;
  using Bits = Vector<typename Accumulator::Bits>;
  Sums sum_, weight_;
};

// A moved vector of sums, times a moved vector of weights.
template <class Accumulator>
class ScaledVector : public BlankIsZero {
 public:
  using Shared = Accumulator;
  static constexpr int kLaneWidth = sizeof(typename Accumulator::Sum);
  static constexpr bool kIsSum = false, kIsWeighted = true;

  JAXPAD_INLINE void start(const Shared&) { products_ = Sums{}; }

  JAXPAD_INLINE void take(const Shared&, Bytes elements, Bytes weights) {
    products_ = Sums(elements) * Sums(weights);
  }

  JAXPAD_INLINE size_t finish(const Shared& accumulator, uint8_t* target, size_t elements) const {
    return store_rounded(accumulator, target, products_, elements);
  }

 private:
  using Sums = Vector<typename Accumulator::Sum>;
  Sums products_;
};

}  // namespace jaxpad::cpu::JAXPAD_ISA
