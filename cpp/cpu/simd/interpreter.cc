// The vector kernel. Compiled once for each instruction set, so nothing here may leave a function
// outside its namespace for the linker to share.
#include "cpu/simd/interpreter.h"

#include "cpu/simd/vectors.h"
#include "cpu/tuning.h"

#define JAXPAD_INLINE_LAMBDA __attribute__((always_inline))
#define JAXPAD_UNROLL _Pragma("GCC unroll 8")

namespace jaxpad::cpu::JAXPAD_ISA {
namespace {

JAXPAD_INLINE const uint8_t* safe_window(const Input& input, int64_t offset) {
  return offset > input.last_window ? input.tail + (offset - input.last_window)
                                    : input.data + offset;
}

// Writes the first kOutletBytes, and moves the rest to the front.
JAXPAD_INLINE void empty(Outlet& outlet) {
  const auto target = reinterpret_cast<uint8_t*>(outlet.address);
  size_t at = outlet.begin;
  // The bytes before `begin` may be another thread's.
  for (; at % kCacheLineBytes != 0; ++at)
    static_cast<volatile uint8_t&>(target[at]) = outlet.bytes[at];
  for (; at < kOutletBytes; at += kVectorBytes) stream(target + at, load<Bytes>(outlet.bytes + at));
  store(outlet.bytes, load<Bytes>(outlet.bytes + kOutletBytes));
  outlet.address += kOutletBytes, outlet.begin = 0;
}

enum class Style {
  kPlain,
  kStreaming,  // through the outlet
  kCareful,    // may also come near the end of the source, or take several passes
};

// Writes kCount lines at once, so that each step is decoded once for all of them.
template <int kCount, Style kStyle, class Vec>
[[gnu::noinline]] void write_block(const typename Vec::Shared& given, const Lines& job,
                                   int64_t line) {
  // Local copies cannot alias the target, so they stay in registers.
  const typename Vec::Shared shared = given;
  const Lines lines = job;
  constexpr bool kCareful = kStyle == Style::kCareful, kMayCarry = Vec::kIsSum && kCareful;
  const bool streams = kStyle == Style::kStreaming || (kCareful && lines.outlet);
  static_assert(sizeof(Vec) <= kCarryVectors * kVectorBytes);
  const int64_t offset = lines.source_offset + line * lines.source_step;
  uint8_t* target =
      streams ? lines.outlet->bytes + lines.outlet->end : lines.target + line * lines.target_step;
  uint8_t* carry = lines.carry;
  const Step *steps = lines.steps, *steps_end;

  // Shuffles the windows of a round into `lanes`, and moves `step` past it.
  const auto read_round = [&](const Step*& step, auto& lanes, auto locate) JAXPAD_INLINE_LAMBDA {
    constexpr int kLines = sizeof lanes / sizeof(Bytes);
    do {
      const Bytes control = load<Bytes>(lines.controls + size_t{step->control} * kVectorBytes);
      JAXPAD_UNROLL for (int i = 0; i < kLines; ++i) {
        lanes[i] = shuffle_into(lanes[i], locate(step->offset, i), control);
      }
      if (step->prefetches == 0) continue;
      JAXPAD_UNROLL for (int i = 0; i < kLines; ++i) {
        const int64_t distance = lines.source_lookahead + step->to_prefetched;
        prefetch(locate(step->offset, i), distance);
        if (step->prefetches > 1) [[unlikely]]
          prefetch(locate(step->offset, i), distance + kCacheLineBytes);
      }
    } while (!step++->ends_round);
  };

  const auto write_vector = [&](int64_t at, size_t elements, auto is_run) JAXPAD_INLINE_LAMBDA {
    Vec vectors[kCount];
    JAXPAD_UNROLL for (Vec& vector : vectors) vector.start(shared);
    if (kMayCarry && !lines.is_first_pass) [[unlikely]]
      vectors[0] = load<Vec>(carry);

    for (const Row* row = lines.rows; row != lines.rows_end; ++row) {
      const int64_t start = at + row->source;
      const auto in_source = [&](int64_t offset, int64_t i) JAXPAD_INLINE_LAMBDA {
        return kCareful && !is_run ? safe_window(lines.source, start + offset)
                                   : lines.source.data + (start + offset) + i * lines.source_step;
      };
      const auto in_weights = [&](int64_t offset, int64_t i) JAXPAD_INLINE_LAMBDA {
        const int64_t shift =
            Vec::kIsSum ? 0 : lines.weight_offset + (line + i) * lines.weight_step;
        return safe_window(lines.extra, row->weight + offset + shift);
      };
      for (const Step* step = steps; step != steps_end;) {
        Bytes terms[kCount];
        if constexpr (is_run) {
          JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) {
            prefetch(in_source(step->offset, i), lines.source_lookahead);
            terms[i] = load<Bytes>(in_source(step->offset, i));
          }
          ++step;
        } else {
          JAXPAD_UNROLL for (Bytes& lanes : terms) lanes = Vec::blank(shared);
          read_round(step, terms, in_source);
        }
        if constexpr (Vec::kIsWeighted) {
          Bytes weights[Vec::kIsSum ? 1 : kCount] = {};  // the lines of a sum have the same
          read_round(step, weights, in_weights);
          JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) {
            vectors[i].take(shared, terms[i], weights[Vec::kIsSum ? 0 : i]);
          }
        } else {
          JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) vectors[i].take(shared, terms[i]);
        }
        if constexpr (!Vec::kIsSum) break;
      }
      if constexpr (!Vec::kIsSum) break;
    }

    if (kMayCarry && !lines.is_last_pass) [[unlikely]] {
      store(carry, vectors[0]);
    } else {
      size_t bytes = 0;
      JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) {
        if (!streams) prefetch(target + i * lines.target_step, lines.target_lookahead);
        bytes = vectors[i].finish(shared, target + i * lines.target_step, elements);
      }
      target += bytes;
      if (streams && target >= lines.outlet->bytes + kOutletBytes) {
        empty(*lines.outlet);
        target -= kOutletBytes;
      }
    }
    if (kMayCarry && carry) [[unlikely]]
      carry += sizeof(Vec);
  };

  constexpr size_t kLanes = kVectorBytes / Vec::kLaneWidth;
  for (const Piece* next = lines.pieces; next != lines.pieces_end; ++next) {
    const Piece piece = *next;
    if (piece.elements < kLanes) [[unlikely]] {
      steps_end = steps + piece.steps;
      write_vector(offset, piece.elements, std::false_type{});
      break;
    }
    if (Vec::kIsWeighted || !piece.is_run) {
      for (uint32_t left = piece.vectors; left > 0; --left, steps = steps_end) {
        steps_end = steps + piece.steps;
        write_vector(offset, kLanes, std::false_type{});
      }
      continue;
    }
    steps_end = steps + piece.steps;
    const size_t bytes = size_t{piece.vectors} * kVectorBytes;
    const bool is_copy = !Vec::kIsSum && piece.steps > 0 && lines.rows != lines.rows_end;
    if (kCount == 1 && !streams && is_copy && bytes >= kMinMemcpyBytes) {
      memcpy(target, lines.source.data + (offset + lines.rows->source + steps->offset), bytes);
      target += bytes;
    } else {
      for (size_t i = 0; i < bytes; i += kVectorBytes)
        write_vector(offset + i, kLanes, std::true_type{});
    }
    steps = steps_end;
  }
  if (streams) lines.outlet->end = target - lines.outlet->bytes;
}

template <class Vec>
void write_lines(const typename Vec::Shared& shared, const Lines& lines) {
  const auto is_clear = [&](int64_t line) {
    return lines.source_offset + line * lines.source_step + lines.reach <= lines.source.last_window;
  };
  for (int64_t line = 0; line < lines.count;) {
    const int64_t last = line + kBlockLines - 1;
    if (lines.carry || !is_clear(line)) {
      write_block<1, Style::kCareful, Vec>(shared, lines, line++);
    } else if (lines.outlet) {
      write_block<1, Style::kStreaming, Vec>(shared, lines, line++);
    } else if (lines.in_blocks && last < lines.count && is_clear(last)) {
      write_block<kBlockLines, Style::kPlain, Vec>(shared, lines, line);
      line += kBlockLines;
    } else {
      write_block<1, Style::kPlain, Vec>(shared, lines, line++);
    }
  }
}

template <int kWidth>
void move_lines(const Plan&, const Lines& lines) {
  uint8_t fill[kVectorBytes];
  for (int i = 0; i < kVectorBytes; i += kWidth) memcpy(fill + i, lines.extra.data, kWidth);
  write_lines<MovedVector<kWidth>>(load<Bytes>(fill), lines);
}

void sum_lines(const Plan& plan, const Lines& lines) {
  visit_plain_sum(plan.source_type, [&](auto portable) {
    auto accumulator = accelerated(portable);
    write_lines<SummedVector<decltype(accumulator)>>(accumulator, lines);
  });
}

void sum_weighted_lines(const Plan& plan, const Lines& lines) {
  visit_weighted_sum(plan.source_type, [&](auto portable) {
    auto accumulator = accelerated(portable);
    write_lines<WeightedVector<decltype(accumulator)>>(
        {accumulator, plan.operation == Operation::kWeightedMean,
         plan.target_type != plan.source_type},
        lines);
  });
}

void gather_weighted_lines(const Plan& plan, const Lines& lines) {
  visit_float_sum(plan.target_type, [&](auto portable) {
    auto accumulator = accelerated(portable);
    write_lines<ScaledVector<decltype(accumulator)>>(accumulator, lines);
  });
}

LineKernel select(Operation operation, Element target_type) {
  if (operation == Operation::kWeightedGather) return gather_weighted_lines;
  if (is_weighted(operation)) return sum_weighted_lines;
  if (!is_move(operation)) return sum_lines;
  constexpr LineKernel kByLogWidth[] = {move_lines<1>, move_lines<2>, move_lines<4>, move_lines<8>,
                                        move_lines<16>};
  return kByLogWidth[__builtin_ctz(byte_width(target_type))];
}

}  // namespace

const Interpreter kInterpreter{kVectorBytes, kStreams, select};

}  // namespace jaxpad::cpu::JAXPAD_ISA
