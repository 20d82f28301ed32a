// Multiplies staged tiles, a block of outputs at a time, with the sums in registers.
#include "cpu/products/kernels.h"
#include "cpu/simd/simd.h"

namespace jaxpad::products::cpu::JAXPAD_ISA {
namespace {

using namespace jaxpad::cpu::JAXPAD_ISA;

// Half of the registers hold sums. With 16 registers, that is a block of 4 outputs by 2 vectors.
constexpr int kMaxOutputs = 4, kMaxVectors = 4, kMaxSums = kVectorBytes == 64 ? 16 : 8;
// Every output takes this many lanes before any goes on, so that they share the first cache.
constexpr int kLanesPerSweep = 256;

template <class T>
JAXPAD_INLINE void store_first(T* to, Vector<T> vector, int count) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  constexpr Vector<int32_t> kWords{0, 1, 2, 3, 4, 5, 6, 7};
  _mm256_maskstore_ps(reinterpret_cast<float*>(to), __m256i(kWords < count * int(sizeof(T) / 4)),
                      __m256(vector));
#else
  store(reinterpret_cast<uint8_t*>(to), vector, count * sizeof(T));
#endif
}

// Stops the compiler from loading a vector again for each of its uses.
template <class V>
JAXPAD_INLINE void keep_in_register([[maybe_unused]] V& vector) {
#ifdef __x86_64__
  asm("" : "+v"(vector));
#endif
}

template <class T, int kOutputs, int kVectors, bool kBroadcasts, bool kPairs>
class BlockOfSums {
  using V = Vector<T>;
  static constexpr int kLanes = sizeof(V) / sizeof(T), kSides = 1 + kPairs;

 public:
  JAXPAD_INLINE BlockOfSums(const Contraction& job, const Offsets* outputs, int lane,
                            const char* const* lines) {
#pragma GCC unroll 16
    for (int i = 0; i < kOutputs; ++i) {
      first_[i] = static_cast<const T*>(job.first) + outputs[i].first + lane;
      second_[i] = static_cast<const T*>(job.second) + outputs[i].second + (kBroadcasts ? 0 : lane);
    }
    const int64_t lag = kPairs ? lesser(job.lag, job.term_count) : job.term_count;
    const Offsets *term = job.terms, *lagging = term, *const end = term + job.term_count;
    for (; term != job.terms + lag; ++term) {
      __builtin_prefetch(*lines++, 0, 2);
      add<true, false>(term->first, term->second, 0);
    }
    if constexpr (kPairs) {
      const int64_t first = job.partner->first, second = job.partner->second;
      for (; term != end; ++term, ++lagging) {
        __builtin_prefetch(*lines++, 0, 2);
        add<true, true>(term->first, term->second, lagging->second + second);
      }
      for (; lagging != end; ++lagging) {
        add<false, true>(lagging->first + first, 0, lagging->second + second);
      }
    }
  }

  JAXPAD_INLINE void write(const Contraction& job, const Offsets* outputs, int lane) const {
    const int left = job.lanes - lane - (kVectors - 1) * kLanes;
#pragma GCC unroll 16
    for (int i = 0; i < kSides * kOutputs; ++i) {
      T* const target = static_cast<T*>(job.target) + lane + outputs[i % kOutputs].target +
                        (i < kOutputs ? 0 : job.partner->target);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        const V sum = job.adds ? sums_[i][v] + read(target + v * kLanes) : sums_[i][v];
        if (v + 1 < kVectors || left >= kLanes) [[likely]] {
          store(reinterpret_cast<uint8_t*>(target + v * kLanes), sum);
        } else {
          store_first(target + v * kLanes, sum, left);
        }
      }
    }
  }

 private:
  JAXPAD_INLINE static V read(const T* from) {
    return load<V>(reinterpret_cast<const uint8_t*>(from));
  }

  // Adds one term to the listed outputs, or to their partners, or to both.
  template <bool kListed, bool kPartners>
  JAXPAD_INLINE void add(int64_t first, int64_t second, int64_t partners_second) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
#pragma GCC unroll 16
      for (int i = 0; i < kOutputs; ++i) {
        const auto factor = [&](int64_t at) __attribute__((always_inline)) {
          return kBroadcasts ? second_[i][at] - V{} : read(second_[0] + at + v * kLanes);
        };
        V elements = read(first_[i] + first + v * kLanes);
        if constexpr (kListed && kPartners) keep_in_register(elements);
        if constexpr (kListed) sums_[i][v] = multiply_add(elements, factor(second), sums_[i][v]);
        if constexpr (kPartners) {
          V& sum = sums_[kOutputs + i][v];
          sum = multiply_add(elements, factor(partners_second), sum);
        }
      }
    }
  }

  const T *first_[kOutputs], *second_[kOutputs];
  V sums_[kSides * kOutputs][kVectors] = {};
};

// Which outputs of each run, and which lanes.
struct Share {
  int run, begin, end, first_lane, end_lane;
};

// Takes the lanes in the widest blocks that fit.
template <class T, int kOutputs, int kVectors, bool kBroadcasts, bool kPairs>
[[gnu::noinline]] void contract_lanes(const Contraction& given, Share share,
                                      Prefetches& prefetches) {
  constexpr int kLanes = kVectorBytes / sizeof(T), kWidth = kVectors * kLanes;
  // Copies stay in registers, where a store might have changed the originals.
  const Contraction job = given;
  const char *const *lines = prefetches.next, *const *const last = prefetches.end;
  const int extra = greater(prefetches.per_product * (kOutputs * (1 + kPairs) * kWidth) - 1, 0.f) *
                    job.term_count;
  const int end = share.end_lane - (share.end_lane - share.first_lane) % kWidth;
  for (int run = 0; run < job.output_count && end > share.first_lane; run += share.run) {
    for (int lane = share.first_lane; lane < end; lane += kWidth) {
      for (int output = run + share.begin; output < run + share.end; output += kOutputs) {
        for (auto stop = lines + lesser<int64_t>(extra, last - lines); lines != stop; ++lines) {
          __builtin_prefetch(*lines, 0, 2);
        }
        BlockOfSums<T, kOutputs, kVectors, kBroadcasts, kPairs>(job, job.outputs + output, lane,
                                                                lines)
            .write(job, job.outputs + output, lane);
        lines += lesser<int64_t>(job.term_count, last - lines);
      }
    }
  }
  prefetches.next = lines;
  if constexpr (kVectors > 1) {
    share.first_lane = end;
    if (end == share.end_lane) return;
    contract_lanes<T, kOutputs, kVectors / 2, kBroadcasts, kPairs>(given, share, prefetches);
  }
}

// Takes the outputs in the largest blocks that fit.
template <class T, int kOutputs, bool kBroadcasts, bool kPairs>
void contract_outputs(const Contraction& job, Share share, Prefetches& prefetches) {
  constexpr int kVectors =
      std::bit_floor<unsigned>(lesser(kMaxVectors, kMaxSums / kOutputs / (1 + kPairs)));
  share.end = share.run - (share.run - share.begin) % kOutputs;
  if (share.end > share.begin) {
    contract_lanes<T, kOutputs, kVectors, kBroadcasts, kPairs>(job, share, prefetches);
  }
  if constexpr (kOutputs > 1) {
    share.begin = share.end;
    // A broadcast has one run, so its few last outputs do not matter.
    contract_outputs<T, kBroadcasts ? 1 : kOutputs - 1, kBroadcasts, kPairs>(job, share,
                                                                             prefetches);
  }
}

template <class T, int kOutputs, bool kPairs = false>
void sweep(const Contraction& job, Prefetches& prefetches) {
  constexpr int kLanes = kVectorBytes / sizeof(T);
  const int lanes = ceil_div(job.lanes, kLanes) * kLanes;
  for (int lane = 0; lane < lanes; lane += kLanesPerSweep) {
    const Share share{job.broadcasts ? job.output_count : job.sharing, 0, 0, lane,
                      lesser(lane + kLanesPerSweep, lanes)};
    job.broadcasts ? contract_outputs<T, kOutputs, true, kPairs>(job, share, prefetches)
                   : contract_outputs<T, kOutputs, false, kPairs>(job, share, prefetches);
  }
}

}  // namespace

// Only float32 gets every block shape, which bounds the build's time.
void contract(const Contraction& job, Prefetches& prefetches) {
  if (job.partner) return sweep<float, kMaxOutputs, true>(job, prefetches);
  if (job.sum == Element::kF32) return sweep<float, kMaxOutputs>(job, prefetches);
  if (job.sum == Element::kF64) return sweep<double, 1>(job, prefetches);
  job.sum == Element::kU32 ? sweep<uint32_t, 1>(job, prefetches)
                           : sweep<uint64_t, 1>(job, prefetches);
}

}  // namespace jaxpad::products::cpu::JAXPAD_ISA
