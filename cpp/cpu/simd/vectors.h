// One vector of the target in the making, for each kind of operation.
//
// Each starts from its `Shared`, takes rounds with take(), and ends with finish(), which hands
// its result to write(). A lane that no step of a round serves holds blank().
#pragma once

#include "cpu/simd/parts.h"

namespace jaxpad::cpu::JAXPAD_ISA {

template <bool kFillIsZero>
class MovedVector {
 public:
  using Shared = Bytes;  // the fill, repeated
  static constexpr bool kIsSum = false, kIsWeighted = false, kIsCommon = true;
  static constexpr bool kBlankIsZero = kFillIsZero;

  JAXPAD_INLINE static Bytes blank(const Shared& fill) { return kFillIsZero ? Bytes{} : fill; }
  JAXPAD_INLINE static int target_bytes(const Shared&) { return kVectorBytes; }
  JAXPAD_INLINE void start(const Shared& fill) { bytes_ = blank(fill); }
  JAXPAD_INLINE void take(const Shared&, Bytes elements, Bytes) { bytes_ = elements; }
  JAXPAD_INLINE void finish(const Shared&, auto write) const { write(bytes_); }

 private:
  Bytes bytes_;
};

// A running total, in the accumulator's own type.
template <class Accumulator>
struct ShortTotal {
  using Sums = Vector<typename Accumulator::Sum>;
  Sums sums;

  JAXPAD_INLINE void add(const Accumulator& accumulator, Sums terms) {
    sums = accumulator.add(sums, terms);
  }
  JAXPAD_INLINE Sums value() const { return sums; }
};

// A total of float32 terms in float64, whose error does not grow noticeably with their number.
struct LongTotal {
  DoubleVectors sums;

  JAXPAD_INLINE void add(const auto&, Vector<float> terms) {
    const DoubleVectors wide = to_doubles(terms);
    sums.low += wide.low, sums.high += wide.high;
  }
  JAXPAD_INLINE Vector<float> value() const { return to_floats(sums); }
};

template <class Accumulator, bool kIsLong>
using Total = std::conditional_t<kIsLong && std::is_same_v<typename Accumulator::Sum, float>,
                                 LongTotal, ShortTotal<Accumulator>>;

template <class Accumulator>
struct ArithmeticVector {
  using Stored = typename Accumulator::Stored;
  using Sums = Vector<typename Accumulator::Sum>;
  using Bits = Vector<typename Accumulator::Bits>;
  // The others get only the most general loop, which keeps the build short.
  static constexpr bool kIsCommon = !std::is_same_v<Accumulator, Float8Sum>;
  static constexpr bool kBlankIsZero = true;

  JAXPAD_INLINE static Bytes blank(const auto&) { return Bytes{}; }

  // For sums that each have a wide lane.
  static constexpr int kRoundedBytes =
      kVectorBytes / sizeof(typename Accumulator::Sum) * sizeof(Stored);
  JAXPAD_INLINE static auto rounded(const Accumulator& accumulator, Sums sums) {
    return pack_lanes<Stored>(accumulator.template narrow<Bits>(sums));
  }
};

// Narrow elements fill several vectors of sums.
template <class Accumulator, class Total, class Base = ArithmeticVector<Accumulator>>
class SummedVector : public Base {
 public:
  using Shared = Accumulator;
  using Short = SummedVector<Accumulator, ShortTotal<Accumulator>>;
  static constexpr bool kIsSum = true, kIsWeighted = false;

  JAXPAD_INLINE static int target_bytes(const Shared&) { return kVectorBytes; }
  JAXPAD_INLINE void start(const Shared&) {
    for (Total& part : parts_) part = Total{};
  }

  JAXPAD_INLINE void take(const Shared& accumulator, Bytes elements, Bytes) {
    const auto terms = widen_parts(accumulator, elements);
    for (int part = 0; part < kParts; ++part) parts_[part].add(accumulator, terms.of[part]);
  }

  JAXPAD_INLINE void finish(const Shared& accumulator, auto write) const {
    Parts<Accumulator> sums;
    for (int part = 0; part < kParts; ++part) sums.of[part] = parts_[part].value();
    write(narrow_parts(accumulator, sums));
  }

 private:
  static constexpr int kParts = Parts<Accumulator>::kCount;
  Total parts_[kParts];
};

// Here each element has a wide lane to itself, as its weight has.
template <class Accumulator, class Total, class Base = ArithmeticVector<Accumulator>>
class WeightedVector : public Base {
 public:
  struct Shared {
    Accumulator accumulator;
    bool is_mean, stays_wide;
  };
  static constexpr bool kIsSum = true, kIsWeighted = true;
  static constexpr bool kIsCommon = Base::kIsCommon && !std::is_same_v<Total, LongTotal>;

  JAXPAD_INLINE static int target_bytes(const Shared& shared) {
    return shared.stays_wide ? kVectorBytes : Base::kRoundedBytes;
  }
  JAXPAD_INLINE void start(const Shared&) { sum_ = weight_ = Total{}; }

  JAXPAD_INLINE void take(const Shared& shared, Bytes elements, Bytes weights) {
    const Sums terms = shared.accumulator.template widen<Sums>(typename Base::Bits(elements));
    sum_.add(shared.accumulator, terms * Sums(weights));
    weight_.add(shared.accumulator, Sums(weights));
  }

  JAXPAD_INLINE void finish(const Shared& shared, auto write) const {
    const Sums result =
        shared.is_mean ? weighted_mean(sum_.value(), weight_.value()) : sum_.value();
    if (shared.stays_wide) return write(result);
    write(Base::rounded(shared.accumulator, result));
  }

 private:
  using Sums = typename Base::Sums;
  Total sum_, weight_;
};

// A moved vector of sums, times a moved vector of weights.
template <class Accumulator, class Base = ArithmeticVector<Accumulator>>
class ScaledVector : public Base {
 public:
  using Shared = Accumulator;
  static constexpr bool kIsSum = false, kIsWeighted = true;

  JAXPAD_INLINE static int target_bytes(const Shared&) { return Base::kRoundedBytes; }
  JAXPAD_INLINE void start(const Shared&) { products_ = Sums{}; }
  JAXPAD_INLINE void take(const Shared&, Bytes elements, Bytes weights) {
    products_ = Sums(elements) * Sums(weights);
  }
  JAXPAD_INLINE void finish(const Shared& accumulator, auto write) const {
    write(Base::rounded(accumulator, products_));
  }

 private:
  using Sums = typename Base::Sums;
  Sums products_;
};

}  // namespace jaxpad::cpu::JAXPAD_ISA
