// Copies blocks between an array and its staged form, widening or rounding on the way.
#include <utility>

#include "cpu/products/kernels.h"
#include "cpu/simd/simd.h"

namespace jaxpad::products::cpu::JAXPAD_ISA {
namespace {

using namespace jaxpad::cpu::JAXPAD_ISA;

// Rows are transposed four at a time, as every instruction set shuffles fast within 16 bytes.
constexpr int kQuad = 4;

template <class V, int... kLane>
JAXPAD_INLINE auto join(V low, V high, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(low, high, kLane...);
}

template <int kFirst, class V, int... kLane>
JAXPAD_INLINE auto part_of(V vector, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(vector, vector, (kFirst + kLane)...);
}

// Within each quad of lanes: two from `a` and two from `b`, as the pattern says.
template <int k0, int k1, int k2, int k3, class V, int... kLane>
JAXPAD_INLINE V mix(V a, V b, std::integer_sequence<int, kLane...>) {
  constexpr int kPattern[] = {k0, k1, k2, k3};
  return __builtin_shufflevector(a, b,
                                 (kLane / kQuad * kQuad + kPattern[kLane % kQuad] % kQuad +
                                  kPattern[kLane % kQuad] / kQuad * int(sizeof...(kLane)))...);
}

// Transposes each 4 by 4 square.
template <class V>
JAXPAD_INLINE void transpose(V (&rows)[kQuad]) {
  constexpr auto kAll = std::make_integer_sequence<int, sizeof(V) / sizeof(rows[0][0])>{};
  const V low01 = mix<0, 4, 1, 5>(rows[0], rows[1], kAll);
  const V high01 = mix<2, 6, 3, 7>(rows[0], rows[1], kAll);
  const V low23 = mix<0, 4, 1, 5>(rows[2], rows[3], kAll);
  const V high23 = mix<2, 6, 3, 7>(rows[2], rows[3], kAll);
  rows[0] = mix<0, 1, 4, 5>(low01, low23, kAll), rows[1] = mix<2, 3, 6, 7>(low01, low23, kAll);
  rows[2] = mix<0, 1, 4, 5>(high01, high23, kAll), rows[3] = mix<2, 3, 6, 7>(high01, high23, kAll);
}

template <class Accumulator, bool kStages>
struct Copier {
  using Stored = typename Accumulator::Stored;
  using Sum = typename Accumulator::Sum;
  using Bits = typename Accumulator::Bits;
  static constexpr int kWidest = kVectorBytes / sizeof(Sum);

  template <class V, class T>
  JAXPAD_INLINE static V read(const T* from) {
    return load<V>(reinterpret_cast<const uint8_t*>(from));
  }

  template <class V, class T>
  JAXPAD_INLINE static void write(T* to, V vector) {
    memcpy(to, &vector, sizeof vector);
  }

  template <int kLanes>
  static constexpr bool kIsFullFloat16 =
      kLanes == kWidest && std::is_same_v<Accumulator, Float16Sum>;

  template <int kLanes>
  JAXPAD_INLINE static Vector<Sum, kLanes> widen(Vector<Stored, kLanes> elements) {
#if defined(__AVX512F__)
    if constexpr (kIsFullFloat16<kLanes>) return _mm512_maskz_cvtph_ps(-1, __m256i(elements));
#elif defined(__F16C__)
    if constexpr (kIsFullFloat16<kLanes>) return _mm256_cvtph_ps(__m128i(elements));
#endif
    return Accumulator{}.template widen<Vector<Sum, kLanes>>(unpack_lanes<Bits>(elements));
  }

  template <int kLanes>
  JAXPAD_INLINE static Vector<Stored, kLanes> narrow(Vector<Sum, kLanes> sums) {
    using Narrow = Vector<Stored, kLanes>;
#if defined(__AVX512F__)
    if constexpr (kIsFullFloat16<kLanes>) {
      return Narrow(_mm512_maskz_cvtps_ph(-1, sums, _MM_FROUND_TO_NEAREST_INT));
    }
#elif defined(__F16C__)
    if constexpr (kIsFullFloat16<kLanes>) {
      return Narrow(_mm256_cvtps_ph(sums, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    const auto bits = Accumulator{}.template narrow<Vector<Bits, kLanes>>(sums);
    if constexpr (kLanes == kWidest && sizeof(Stored) < sizeof(Bits)) {
      return pack_lanes<Stored>(bits);
    } else {
      return convert<Narrow>(bits);
    }
  }

  template <class To, class V>
  JAXPAD_INLINE static auto unpack_lanes(V elements) {
    using Wide = Vector<To, sizeof(V) / sizeof(Stored)>;
    // GCC 12 would widen each half on its own.
#if defined(__AVX512F__)
    if constexpr (sizeof(V) == 32 && sizeof(Wide) == 64) {
      return Wide(_mm512_maskz_cvtepu16_epi32(-1, __m256i(elements)));
    }
#elif defined(__AVX2__)
    if constexpr (sizeof(V) == 16 && sizeof(Wide) == 32) {
      return Wide(_mm256_cvtepu16_epi32(__m128i(elements)));
    }
#endif
    return convert<Wide>(elements);
  }

  // Quads that lie `step` apart, as one vector.
  template <int kLanes>
  JAXPAD_INLINE static Vector<Stored, kLanes> read_quads(const Stored* from, int64_t step) {
    if constexpr (kLanes == kQuad) {
      return read<Vector<Stored, kQuad>>(from);
    } else if constexpr (kLanes * sizeof(Stored) == 16) {
      return Vector<Stored, kLanes>(
          Vector<uint64_t, 2>{read<uint64_t>(from), read<uint64_t>(from + step)});
    } else {
      return join(read_quads<kLanes / 2>(from, step),
                  read_quads<kLanes / 2>(from + kLanes / 2 / kQuad * step, step),
                  std::make_integer_sequence<int, kLanes>{});
    }
  }

  template <int kLanes>
  JAXPAD_INLINE static void write_quads(Stored* to, int64_t step, Vector<Stored, kLanes> vector) {
    if constexpr (kLanes == kQuad) {
      write(to, vector);
    } else {
      constexpr auto kHalf = std::make_integer_sequence<int, kLanes / 2>{};
      write_quads<kLanes / 2>(to, step, part_of<0>(vector, kHalf));
      write_quads<kLanes / 2>(to + kLanes / 2 / kQuad * step, step,
                              part_of<kLanes / 2>(vector, kHalf));
    }
  }

  // Calls visit(i) for runs of `width` that cover `count`. The last may overlap the one before it.
  JAXPAD_INLINE static void cover(int count, int width, auto visit) {
    for (int i = 0; i < count; i += width) visit(lesser(i, count - width));
  }

  template <int kLanes>
  static void copy_runs(const Block block) {
    for (int row = 0; row < block.rows; ++row) {
      Stored* const array = static_cast<Stored*>(block.array) + row * block.row_step;
      Sum* const staged = static_cast<Sum*>(block.staged) + row * block.pitch;
      cover(block.length, kLanes, [&](int i) __attribute__((always_inline)) {
        if constexpr (kStages) {
          write(staged + i, widen<kLanes>(read<Vector<Stored, kLanes>>(array + i)));
        } else {
          write(array + i, narrow<kLanes>(read<Vector<Sum, kLanes>>(staged + i)));
        }
      });
    }
  }

  // For a stride of 2. The second load starts one element early, so that it stays inside the run.
  template <int... kLane>
  static void stage_every_other(const Block block, std::integer_sequence<int, kLane...>) {
    using V = Vector<Stored, kWidest>;
    for (int row = 0; row < block.rows; ++row) {
      const Stored* const array = static_cast<Stored*>(block.array) + row * block.row_step;
      Sum* const staged = static_cast<Sum*>(block.staged) + row * block.pitch;
      cover(block.length, kWidest, [&](int i) __attribute__((always_inline)) {
        const V low = read<V>(array + 2 * i), high = read<V>(array + 2 * i + kWidest - 1);
        write(staged + i, widen<kWidest>(__builtin_shufflevector(
                              low, high, (2 * kLane + (2 * kLane >= kWidest))...)));
      });
    }
  }

  // For a block whose rows are neighbours in the array.
  template <int kLanes>
  static void copy_transposed(const Block block) {
    cover(block.length, kLanes, [&](int i) __attribute__((always_inline)) {
      cover(block.rows, kQuad, [&](int row) __attribute__((always_inline)) {
        Stored* const array = static_cast<Stored*>(block.array) + row + i * block.step;
        Sum* const staged = static_cast<Sum*>(block.staged) + row * block.pitch + i;
        Vector<Sum, kLanes> square[kQuad];
#pragma GCC unroll 4
        for (int k = 0; k < kQuad; ++k) {
          square[k] =
              kStages
                  ? widen<kLanes>(read_quads<kLanes>(array + k * block.step, kQuad * block.step))
                  : read<Vector<Sum, kLanes>>(staged + k * block.pitch);
        }
        transpose(square);
#pragma GCC unroll 4
        for (int k = 0; k < kQuad; ++k) {
          if constexpr (kStages) {
            write(staged + k * block.pitch, square[k]);
          } else {
            write_quads<kLanes>(array + k * block.step, kQuad * block.step,
                                narrow<kLanes>(square[k]));
          }
        }
      });
    });
  }

  static void copy_elements(const Block block) {
    for (int row = 0; row < block.rows; ++row) {
      Stored* const array = static_cast<Stored*>(block.array) + row * block.row_step;
      Sum* const staged = static_cast<Sum*>(block.staged) + row * block.pitch;
      for (int i = 0; i < block.length; ++i) {
        if constexpr (kStages) {
          write(staged + i,
                Accumulator{}.template widen<Sum>(Bits{read<Stored>(array + i * block.step)}));
        } else {
          write(array + i * block.step,
                Stored(Accumulator{}.template narrow<Bits>(read<Sum>(staged + i))));
        }
      }
    }
  }

  template <int kLanes>
  static void clear(const Block block) {
    if constexpr (kLanes > 1) {
      if (block.length < kLanes) return clear<kLanes / 2>(block);
    }
    for (int row = 0; row < block.rows; ++row) {
      Sum* const staged = static_cast<Sum*>(block.staged) + row * block.pitch;
      cover(block.length, kLanes, [&](int i) { write(staged + i, Vector<Sum, kLanes>{}); });
    }
  }

  static void copy(const Block& block) {
    if (kStages && !block.array) return clear<kWidest>(block);
    if (block.step == 1 && block.length >= kWidest) return copy_runs<kWidest>(block);
    if constexpr (sizeof(Sum) == 4) {
      if (block.length >= kQuad) {
        if (block.step == 1) return copy_runs<kQuad>(block);
        if (block.row_step == 1 && block.rows >= kQuad) {
          return block.length >= kWidest ? copy_transposed<kWidest>(block)
                                         : copy_transposed<kQuad>(block);
        }
      }
    }
    if (kStages && block.step == 2 && block.length >= kWidest) {
      return stage_every_other(block, std::make_integer_sequence<int, kWidest>{});
    }
    copy_elements(block);
  }
};

// Integers keep their bits on the way through floats of their width.
template <bool kStages>
void copy(const Block& block) {
  if (block.element == Element::kBF16) return Copier<BFloat16Sum, kStages>::copy(block);
  if (block.element == Element::kF16) return Copier<Float16Sum, kStages>::copy(block);
  byte_width(block.element) == 4 ? Copier<Float32Sum, kStages>::copy(block)
                                 : Copier<Float64Sum, kStages>::copy(block);
}

}  // namespace

void stage(const Block& block) { copy<true>(block); }
void unstage(const Block& block) { copy<false>(block); }

}  // namespace jaxpad::products::cpu::JAXPAD_ISA
