#include "cpu/resize/kernels.h"

#include "cpu/resize/lanes.h"

namespace jaxpad::resize::cpu::JAXPAD_ISA {
namespace {

#define JAXPAD_UNROLL _Pragma("GCC unroll 16")

template <class Real>
using PlainSum = std::conditional_t<sizeof(Real) == 4, Float32Sum, Float64Sum>;

// A shuffle reports to the prefetcher after about this many vectors.
constexpr int kVectorsPerReport = 16;

// Keeps the compiler from giving each vector of a block an index register of its own.
JAXPAD_INLINE const uint8_t* in_register(const uint8_t* address) {
  asm("" : "+r"(address));
  return address;
}

template <class Source, class Target>
struct Combiner {
  using Real = typename Source::Sum;
  using V = Vector<Real>;
  static constexpr int64_t kWidth = kLanes<Real>;
  static constexpr int64_t kSourceBytes = sizeof(typename Source::Stored);
  static constexpr int64_t kTargetBytes = sizeof(typename Target::Stored);
  // A block shares each tap among its vectors. For the rare types, short builds matter more.
  static constexpr bool kIsRare =
      std::is_same_v<Source, Float8Sum> || std::is_same_v<Target, Float8Sum> ||
      std::is_same_v<Source, IntegerAsFloatSum<uint16_t>> || kVectorBytes == 16;
  static constexpr int kBlock = kIsRare ? 2 : 8;

  Source source_type;
  Target target_type;

  // kCount vectors. In a tail, the last starts at element `last`, and may overlap its neighbour.
  template <int kCount, bool kIsTail>
  JAXPAD_INLINE void block(const uint8_t* source, uint8_t* target, const Tap<Real>* tap,
                           const Tap<Real>* end, int64_t last = 0) const {
    const auto at = [&](int i) { return kIsTail && i + 1 == kCount ? last : i * kWidth; };
    V sums[kCount] = {};
    for (; tap != end; ++tap) {
      const V weight = tap->weight - V{};
      const uint8_t* row = in_register(source + tap->offset);
      JAXPAD_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const V value = widen(source_type, load<Packed<Source>>(row + at(i) * kSourceBytes));
        sums[i] = multiply_add(value, weight, sums[i]);
      }
    }
    constexpr int kPaired = (kCount - kIsTail) / 2 * 2;
    JAXPAD_UNROLL
    for (int i = 0; i < kPaired; i += 2) {
      store_pair(target_type, target + at(i) * kTargetBytes, sums[i], sums[i + 1]);
    }
    JAXPAD_UNROLL
    for (int i = kPaired; i < kCount; ++i) {
      store(target + at(i) * kTargetBytes, narrow(target_type, sums[i]));
    }
  }

  // Whole blocks, and then a tail of kTail vectors that ends with the run.
  template <int kTail>
  [[gnu::noinline]] void long_runs(const uint8_t* source, uint8_t* target, int64_t length,
                                   SparseRows<Real> rows, int64_t target_stride,
                                   Prefetcher* prefetcher) const {
    const int64_t tail = (ceil_div(length, kWidth) - kTail) * kWidth;
    const Tap<Real>* tap = rows.taps;
    for (const int32_t* row = rows.ends; row != rows.ends + rows.outputs; ++row) {
      const Tap<Real>* end = rows.taps + *row;
      if (tail > 0) blocks(source, target, tail, tap, end, *prefetcher);
      if constexpr (kTail > 0) {
        prefetcher->advance((end - tap + 1) * (kTail + 2) / 2);
        block<kTail, true>(source + tail * kSourceBytes, target + tail * kTargetBytes, tap, end,
                           length - tail - kWidth);
      }
      tap = end, target += target_stride;
    }
  }

  [[gnu::noinline]] void blocks(const uint8_t* source, uint8_t* target, int64_t length,
                                const Tap<Real>* tap, const Tap<Real>* end,
                                Prefetcher& prefetcher) const {
    const int64_t cycles = (end - tap + 1) * kBlock / 2;
    for (; length > 0; length -= kBlock * kWidth) {
      prefetcher.advance(cycles);
      block<kBlock, false>(source, target, tap, end);
      source += kBlock * kWidth * kSourceBytes, target += kBlock * kWidth * kTargetBytes;
    }
  }

  void short_runs(const uint8_t* source, uint8_t* target, int64_t length, SparseRows<Real> rows,
                  int64_t target_stride, const uint8_t* source_end, Prefetcher& prefetcher) const {
    const Tap<Real>* tap = rows.taps;
    for (int64_t output = 0; output < rows.outputs; ++output, target += target_stride) {
      const Tap<Real>* end = rows.taps + rows.ends[output];
      prefetcher.advance(end - tap + 2);
      V sum{};
      for (; tap != end; ++tap) {
        const uint8_t* row = source + tap->offset;
        uint8_t spare[kVectorBytes];
        if (source_end - row < int64_t{sizeof(Packed<Source>)}) [[unlikely]] {
          memset(spare, 0, sizeof spare),
              copy_few<kVectorBytes / 2>(spare, row, size_t(length * kSourceBytes) % kVectorBytes);
          row = spare;
        }
        sum = multiply_add(widen(source_type, load<Packed<Source>>(row)), tap->weight - V{}, sum);
      }
      store_short(target, narrow(target_type, sum), length * kTargetBytes);
    }
  }

  template <int kTail = kBlock>
  JAXPAD_INLINE void visit_tail(int tail, auto... arguments) const {
    if constexpr (kTail > 0) {
      if (tail < kTail) return visit_tail<kTail - 1>(tail, arguments...);
    }
    long_runs<kTail>(arguments...);
  }

  void operator()(const Runs& runs, const SparseRows<Real>& rows, int64_t target_stride,
                  const uint8_t* source_end) const {
    for (const Run* run = runs.begin; run != runs.end; ++run) {
      const uint8_t* source = runs.source + run->source;
      uint8_t* target = runs.target + run->target;
      if (run->length < kWidth) {
        short_runs(source, target, run->length, rows, target_stride, source_end, runs.prefetcher);
      } else {
        const int tail = ceil_div(run->length % (kBlock * kWidth), kWidth);
        visit_tail(tail, source, target, run->length, rows, target_stride, &runs.prefetcher);
      }
    }
  }
};

// Calls visit(accumulator) for an element type whose sums are Real.
template <class Real>
JAXPAD_INLINE void visit_source(Element type, auto visit) {
  visit_weighted_sum(type, [&]<class Source>(Source source) {
    if constexpr (std::is_same_v<typename Source::Sum, Real>) visit(source);
  });
}

template <class Real>
void combine(const Runs& runs, const SparseRows<Real>& rows, int64_t target_stride, Element source,
             Element target, const uint8_t* source_end) {
  const auto run = [&]<class Source, class Target>(Source from, Target to) {
    Combiner<Source, Target>{from, to}(runs, rows, target_stride, source_end);
  };
  if (byte_width(target) == sizeof(Real)) {
    return visit_source<Real>(source, [&](auto from) { run(from, PlainSum<Real>{}); });
  }
  visit_float_sum(target, [&]<class Target>(Target to) {
    if constexpr (std::is_same_v<typename Target::Sum, Real>) {
      source == target ? run(to, to) : run(PlainSum<Real>{}, to);
    }
  });
}

// Several lines share each load of the table. kTaps is 0 if their number is not known.
template <class Real, int kWindows, int kLines, int kTaps>
[[gnu::noinline]] void shuffle_lines(const Runs& lines, const Run* line, ShuffleTable<Real> table) {
  using V = Vector<Real>;
  const uint8_t* sources[kLines];
  uint8_t* targets[kLines];
  JAXPAD_UNROLL
  for (int i = 0; i < kLines; ++i) {
    sources[i] = lines.source + line[i].source, targets[i] = lines.target + line[i].target;
  }
  const int64_t taps = kTaps ? kTaps : table.taps, step = table.channels * sizeof(Real);
  auto weights = reinterpret_cast<const uint8_t*>(table.weights);
  const auto next_vector = [&](auto finish) __attribute__((always_inline)) {
    V sums[kLines] = {};
    int64_t from = *table.starts++ * sizeof(Real), tap = taps;
    do {
      const V weight = load<V>(weights);
      JAXPAD_UNROLL
      for (int i = 0; i < kLines; ++i) {
        const V value = pick_words<Real, kWindows>(sources[i] + from, table.lanes);
        sums[i] = add_weighted(value, weight, sums[i]);
      }
      from += step, weights += kVectorBytes;
    } while (--tap);
    table.lanes += kVectorBytes / 4;
    JAXPAD_UNROLL
    for (int i = 0; i < kLines; ++i) finish(targets[i], sums[i]);
  };
  const int64_t bytes = table.length * sizeof(Real), whole = bytes - bytes % kVectorBytes;
  const int64_t cycles = taps * kLines * (kWindows ? kWindows : kLanes<Real>);
  for (int64_t at = 0; at < whole;) {
    const int64_t end = lesser<int64_t>(whole, at + kVectorsPerReport / kLines * kVectorBytes);
    lines.prefetcher.advance(cycles * (end - at) / kVectorBytes);
    for (; at < end; at += kVectorBytes)
      next_vector([&](uint8_t* to, V sum) { store(to + at, sum); });
  }
  if (whole == bytes) return;
  lines.prefetcher.advance(cycles);
  next_vector([&](uint8_t* to, V sum) { store_short(to + whole, sum, bytes - whole); });
}

template <class Real, int kWindows = kMaxWindows>
void shuffle(const Runs& lines, const ShuffleTable<Real>& table) {
  const Run* line = lines.begin;
  if constexpr (kWindows > 0) {
    if (table.windows < kWindows) return shuffle<Real, kWindows - 1>(lines, table);
    const auto four_lines = table.taps == 2   ? shuffle_lines<Real, kWindows, 4, 2>
                            : table.taps == 4 ? shuffle_lines<Real, kWindows, 4, 4>
                                              : shuffle_lines<Real, kWindows, 4, 0>;
    for (; lines.end - line >= 4; line += 4) four_lines(lines, line, table);
  }
  for (; line != lines.end; ++line) shuffle_lines<Real, kWindows, 1, 0>(lines, line, table);
}

// Vectors go from the lines to rows of `pitch` bytes, or back. A square of them is turned at once.
template <class Real>
void turn_in(const uint8_t* const* lines, int64_t length, uint8_t* rows, int64_t pitch,
             Prefetcher& prefetcher) {
  constexpr int kCount = kLanes<Real>;
  for (int64_t at = 0; at < length; at += kCount) {
    prefetcher.advance(2 * kCount);
    Vector<Real> square[kCount];
    JAXPAD_UNROLL
    for (int i = 0; i < kCount; ++i) square[i] = load<Vector<Real>>(lines[i] + at * sizeof(Real));
    transpose_square(square);
    JAXPAD_UNROLL
    for (int i = 0; i < kCount; ++i, rows += pitch) store(rows, square[i]);
  }
}

template <class Real>
void turn_out(const uint8_t* rows, int64_t pitch, uint8_t* const* lines, int64_t length,
              Prefetcher& prefetcher) {
  constexpr int kCount = kLanes<Real>;
  for (int64_t next = 0; next < length; next += kCount) {
    const int64_t at = greater<int64_t>(lesser(next, length - kCount), 0);
    prefetcher.advance(2 * kCount);
    Vector<Real> square[kCount];
    JAXPAD_UNROLL
    for (int i = 0; i < kCount; ++i) square[i] = load<Vector<Real>>(rows + (at + i) * pitch);
    transpose_square(square);
    if (length >= kCount) {
      JAXPAD_UNROLL
      for (int i = 0; i < kCount; ++i) store(lines[i] + at * sizeof(Real), square[i]);
    } else {
      JAXPAD_UNROLL
      for (int i = 0; i < kCount; ++i) store_short(lines[i], square[i], length * sizeof(Real));
    }
  }
}

template <class Real>
void transpose(const Runs& lines, const SparseRows<Real>& rows, int64_t inputs, int64_t channels,
               int group, uint8_t* scratch) {
  constexpr int64_t kCount = kLanes<Real>;
  const int64_t pitch = group * sizeof(Real);
  uint8_t* results = scratch + ceil_div(inputs * channels, kCount) * kCount * pitch;
  for (int64_t first = 0, count = lines.end - lines.begin; first < count; first += group) {
    // Spare lanes repeat the last line.
    const uint8_t* sources[kTransposedLines];
    uint8_t* targets[kTransposedLines];
    for (int i = 0; i < group; ++i) {
      const Run& line = lines.begin[lesser(first + i, count - 1)];
      sources[i] = lines.source + line.source, targets[i] = lines.target + line.target;
    }
    const int64_t used = lesser<int64_t>(group, ceil_div(count - first, kCount) * kCount);
    for (int i = 0; i < used; i += kCount) {
      turn_in<Real>(sources + i, inputs * channels, scratch + i * sizeof(Real), pitch,
                    lines.prefetcher);
    }
    const Run all{0, 0, channels == 1 ? used : channels * group};
    Combiner<PlainSum<Real>, PlainSum<Real>>{}({scratch, results, &all, &all + 1, lines.prefetcher},
                                               rows, channels * pitch, nullptr);
    for (int i = 0; i < used; i += kCount) {
      turn_out<Real>(results + i * sizeof(Real), pitch, targets + i, rows.outputs * channels,
                     lines.prefetcher);
    }
  }
}

// Each lane adds a few dozen terms, and doubles add the rest, so the error does not grow.
template <class Source>
double dot_product(Source type, const uint8_t* source, const typename Source::Sum* weights,
                   int64_t count) {
  using Real = typename Source::Sum;
  using V = Vector<Real>;
  constexpr int64_t kWidth = kLanes<Real>, kBytes = sizeof(typename Source::Stored);
  const auto add = [&](int64_t at, V sum) __attribute__((always_inline)) {
    const V value = widen(type, load<Packed<Source>>(source + at * kBytes));
    return add_weighted(value, load<V>(reinterpret_cast<const uint8_t*>(weights + at)), sum);
  };
  double total = 0;
  int64_t at = 0;
  while (count - at >= kWidth) {
    V even{}, odd{};
    const int64_t end = lesser(count, at + 64 * kWidth);
    for (; end - at >= 2 * kWidth; at += 2 * kWidth)
      even = add(at, even), odd = add(at + kWidth, odd);
    if (end - at >= kWidth) even = add(at, even), at += kWidth;
    even += odd;
    Real lanes[kWidth];
    memcpy(lanes, &even, sizeof even);
    JAXPAD_UNROLL
    for (int half = kWidth / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
    }
    total += lanes[0];
  }
  Real rest = 0;
  for (; at < count; ++at) {
    const typename Source::Bits bits = load<typename Source::Stored>(source + at * kBytes);
    if (weights[at] != 0) rest += type.template widen<Real>(bits) * weights[at];
  }
  return total + rest;
}

template <class Real>
double dot(const uint8_t* source, Element type, const Real* weights, int64_t count) {
  double total = 0;
  visit_source<Real>(type, [&](auto from) { total = dot_product(from, source, weights, count); });
  return total;
}

}  // namespace

template <class Real>
Kernels<Real> kernels() {
  return {kLanes<Real>, kMaxWindows, combine<Real>, shuffle<Real>, transpose<Real>, dot<Real>};
}
template Kernels<float> kernels();
template Kernels<double> kernels();

}  // namespace jaxpad::resize::cpu::JAXPAD_ISA
