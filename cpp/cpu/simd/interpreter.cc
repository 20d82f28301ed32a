#include "cpu/simd/interpreter.h"

#include "cpu/simd/vectors.h"

#define JAXPAD_INLINE_LAMBDA __attribute__((always_inline))
#define JAXPAD_UNROLL _Pragma("GCC unroll 4")

namespace jaxpad::cpu::JAXPAD_ISA {
namespace {

[[gnu::noinline]] void flush(StreamBuffer& buffer) {
  const auto target = reinterpret_cast<uint8_t*>(buffer.address);
  const size_t whole = buffer.end & -kCacheLineBytes;
  if (whole == 0) return;
  size_t at = 0;
  if (buffer.begin > 0) {  // the bytes before it may be another thread's
    memcpy(target + buffer.begin, buffer.bytes + buffer.begin, kCacheLineBytes - buffer.begin);
    at = kCacheLineBytes;
  }
  for (; at < whole; at += kVectorBytes) stream(target + at, load<Bytes>(buffer.bytes + at));
  for (at = 0; at < kCacheLineBytes; at += kVectorBytes) {
    store(buffer.bytes + at, load<Bytes>(buffer.bytes + whole + at));
  }
  buffer.address += whole, buffer.begin = 0, buffer.end -= whole;
}

// How a loop's vectors are written.
enum class Way {
  kLone,     // one by one
  kRepeats,  // a block of neighbours at a time, so that each step is decoded once for all
  kLines,    // likewise, with the same vector of a block of lines
  kCarried,  // as kRepeats, where sums are carried
  kCareful,  // one by one; it may carry sums too, and alone may come near the source's end
};

// What a loop may leave out.
enum class Shortcut {
  kNone,
  kPlain,    // the shuffles, as each step is a plain load
  kUniform,  // the weights of all but one vector of a block, as they are the same
};

// Where a loop starts. Running it moves the target and the carry on.
struct Cursor {
  const Step* steps;
  int64_t source, weight;
  uint8_t* target;
  int64_t target_step;    // between the lines of a block
  uintptr_t flush_limit;  // of the target, where it lies in the stream buffer
  uint8_t* carry;
};

// Hides how an address was made. Otherwise the compiler keeps a base for each vector of a block,
// and runs out of registers.
JAXPAD_INLINE uintptr_t opaque(uintptr_t address) {
  asm("" : "+r"(address));
  return address;
}

JAXPAD_INLINE uintptr_t flush_limit(const StreamBuffer* buffer) {
  return buffer ? reinterpret_cast<uintptr_t>(buffer->bytes + kStreamBytes) : UINTPTR_MAX;
}

JAXPAD_INLINE uint8_t* flush_if_full(StreamBuffer* buffer, uintptr_t limit, uint8_t* target) {
  if (reinterpret_cast<uintptr_t>(target) < limit) [[likely]]
    return target;
  buffer->end = target - buffer->bytes;
  flush(*buffer);
  return buffer->bytes + buffer->end;
}

// For vectors with no term.
template <int kLines, class Vec>
[[gnu::noinline]] void run_empty_loop(const typename Vec::Shared& shared, const Lines& lines,
                                      const Loop& loop, Cursor& cursor) {
  Vec vector;
  vector.start(shared);
  vector.finish(shared, [&](auto result) JAXPAD_INLINE_LAMBDA {
    const Cursor first = cursor;
    const bool streams = lines.streams_directly;
    uint8_t* target = first.target;
    for (uint32_t left = loop.vectors; left > 0; --left) {
      for (int i = 0; i < kLines; ++i) {
        uint8_t* const to = target + i * first.target_step;
        streams ? stream(to, result) : void(store(to, result));
      }
      target = flush_if_full(lines.stream, first.flush_limit, target + sizeof result);
    }
    cursor.target = target;
  });
}

// A gather's vectors are so quickly made that even the choice of store counts, so `kStreams`
// settles it. Sums and the careful way ask `lines`.
template <Way kWay, Shortcut kShortcut, class Vec, bool kStreams>
[[gnu::noinline]] void run_steps(const typename Vec::Shared& given, const Lines& lines,
                                 const Loop& loop, Cursor& cursor) {
  constexpr bool kRepeats = kWay == Way::kRepeats || kWay == Way::kCarried,
                 kCareful = kWay == Way::kCareful;
  constexpr bool kIsPlain = kShortcut == Shortcut::kPlain;
  constexpr bool kMayCarry = kWay == Way::kCarried || (kCareful && Vec::kIsSum);
  constexpr int kCount = kRepeats || kWay == Way::kLines ? kBlockLines : 1;
  constexpr int kWeights = kShortcut == Shortcut::kUniform ? 1 : kCount;
  constexpr int kVectorsAtOnce = kRepeats ? kCount : 1;
  static_assert(sizeof(Vec) <= kCarryVectors * kVectorBytes);
  // Local copies cannot alias the target, so they stay in registers.
  const typename Vec::Shared shared = given;
  const uint8_t *const controls = lines.controls, *const extra = lines.extra;
  const Row *const rows = lines.rows, *const rows_end = lines.rows_end;
  const int64_t bytes = Vec::target_bytes(shared);
  const bool is_empty = kCareful && (rows == rows_end || loop.steps == 0);
  const int64_t source_apart = kRepeats ? loop.source_step : lines.source_step;
  const int64_t weight_apart = kRepeats ? loop.weight_step : lines.weight_step;
  const int64_t target_apart = kRepeats ? bytes : cursor.target_step;
  const bool repeats = kRepeats || (kWay != Way::kLone && loop.repeats);
  const int64_t source_step = repeats ? loop.source_step * kVectorsAtOnce : 0;
  const int64_t weight_step = repeats ? loop.weight_step * kVectorsAtOnce : 0;
  const int64_t lookahead = lines.target_lookahead;
  const bool streams =
      kStreams || (kCanStream && (kCareful || Vec::kIsSum) && lines.streams_directly);
  const uintptr_t limit = cursor.flush_limit;
  Prefetcher& prefetcher = *lines.prefetcher;
  int64_t until_turn = prefetcher.until_turn;
  const Step* first = cursor.steps;
  // In integers, as some of these sums lie outside the source.
  uintptr_t source = reinterpret_cast<uintptr_t>(lines.source) + cursor.source;
  if (!Vec::kIsSum && !is_empty) source += rows->source;
  const uintptr_t last_load = reinterpret_cast<uintptr_t>(lines.source) + lines.last_load;
  int64_t weight = cursor.weight;
  uint8_t* target = cursor.target;

  for (uint32_t left = loop.vectors; left > 0; left -= kVectorsAtOnce) {
    Vec vectors[kCount];
    JAXPAD_UNROLL for (Vec& vector : vectors) vector.start(shared);
    if (kMayCarry && lines.takes_carry) memcpy(vectors, cursor.carry, sizeof vectors);
    const Step* step = first;
    for (const Row* row = rows; !is_empty;) {
      const uintptr_t origin = source + (Vec::kIsSum ? row->source : 0);
      // Each gives the i-th vector's address for an offset.
      const auto in_source = [&](int64_t offset) JAXPAD_INLINE_LAMBDA {
        return [&, base = opaque(origin + offset)](int i) JAXPAD_INLINE_LAMBDA {
          if (kCareful && base > last_load) return lines.tail + (base - last_load);
          return reinterpret_cast<const uint8_t*>(base + i * source_apart);
        };
      };
      const auto in_weights = [&](int64_t offset) JAXPAD_INLINE_LAMBDA {
        return [&, base = extra + (weight + row->weight + offset)](int i)
                   JAXPAD_INLINE_LAMBDA { return base + i * weight_apart; };
      };
      const auto shuffle = [&](const Step* step, auto& lanes, auto locate) JAXPAD_INLINE_LAMBDA {
        constexpr int kVectors = sizeof lanes / sizeof(Bytes);
        const Bytes control = load<Bytes>(controls + step->control);
        const auto low = locate(step->offsets[0]);
        const auto high = locate(step->offsets[kShuffleBytes < kVectorBytes]);
        JAXPAD_UNROLL for (int i = 0; i < kVectors; ++i) {
          lanes[i] = shuffle_into<Vec::kBlankIsZero>(lanes[i], low(i), high(i), control);
        }
      };

      step = first;
      do {
        until_turn -= Prefetcher::kRound * kCount;
        while (until_turn < 0) [[unlikely]]
          until_turn += prefetcher.take_turn();
        Bytes terms[kCount], weights[kWeights] = {};
        const auto plain = in_source(step->offsets[0]);
        JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) {
          terms[i] = kIsPlain ? load<Bytes>(plain(i)) : Vec::blank(shared);
        }
        do {
          if (!kIsPlain) shuffle(step, terms, in_source);
        } while (!step++->ends_round && !kIsPlain);
        if constexpr (Vec::kIsWeighted) {
          do shuffle(step, weights, in_weights);
          while (!step++->ends_round);
        }
        JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) {
          vectors[i].take(shared, terms[i], weights[i % kWeights]);
        }
      } while (Vec::kIsSum && !step[-1].ends_vector);
      if (!Vec::kIsSum || ++row == rows_end) break;
    }

    if (kMayCarry && lines.leaves_carry) {
      memcpy(cursor.carry, vectors, sizeof vectors);
    } else {
      const auto finish = [&](auto write) JAXPAD_INLINE_LAMBDA {
        JAXPAD_UNROLL for (int i = 0; i < kCount; ++i) {
          vectors[i].finish(shared, [&](auto result) JAXPAD_INLINE_LAMBDA {
            write(target + i * target_apart, result);
          });
        }
      };
      if (streams) {
        finish([](uint8_t* to, auto result) JAXPAD_INLINE_LAMBDA { stream(to, result); });
      } else {
        finish([&](uint8_t* to, auto result) JAXPAD_INLINE_LAMBDA {
          if (kWay == Way::kLines && lookahead)
            prefetch(reinterpret_cast<uintptr_t>(to) + lookahead);
          store(to, result);
        });
      }
    }
    if (kMayCarry && cursor.carry) cursor.carry += sizeof vectors;
    first = repeats ? first : step, source += source_step, weight += weight_step;
    target += bytes * kVectorsAtOnce;
    if (kWay != Way::kLines && !kStreams) target = flush_if_full(lines.stream, limit, target);
  }
  cursor.target = target, prefetcher.until_turn = until_turn;
}

template <Way kWay, Shortcut kShortcut, class Vec>
JAXPAD_INLINE void run_loop(const typename Vec::Shared& shared, const Lines& lines,
                            const Loop& loop, Cursor& cursor) {
  if constexpr (kWay != Way::kCareful) {
    if (lines.rows == lines.rows_end || loop.steps == 0) {
      return run_empty_loop<kWay == Way::kLines ? kBlockLines : 1, Vec>(shared, lines, loop,
                                                                        cursor);
    }
    if constexpr (kCanStream && !Vec::kIsSum) {
      if (lines.streams_directly)
        return run_steps<kWay, kShortcut, Vec, true>(shared, lines, loop, cursor);
    }
  }
  run_steps<kWay, kShortcut, Vec, false>(shared, lines, loop, cursor);
}

template <Way kWay, class Vec>
JAXPAD_INLINE void choose_shortcut(const typename Vec::Shared& shared, const Lines& lines,
                                   const Loop& loop, Cursor& cursor) {
  constexpr bool kIsBlock = kWay == Way::kRepeats || kWay == Way::kLines;
  if constexpr (kIsBlock && !Vec::kIsWeighted) {
    if (loop.is_plain) return run_loop<kWay, Shortcut::kPlain, Vec>(shared, lines, loop, cursor);
  } else if constexpr (kIsBlock) {
    // The lines of a sum always have the same weights, so the compiler can drop the other loop.
    if (kWay == Way::kLines ? Vec::kIsSum || lines.weight_step == 0 : loop.weight_step == 0) {
      return run_loop<kWay, Shortcut::kUniform, Vec>(shared, lines, loop, cursor);
    }
  }
  run_loop<kWay, Shortcut::kNone, Vec>(shared, lines, loop, cursor);
}

// Where `kWay` is kLone, takes a repeating loop in blocks.
template <Way kWay, class Vec>
JAXPAD_INLINE void choose_loop(const typename Vec::Shared& shared, const Lines& lines,
                               const Loop& loop, Cursor& cursor) {
  if constexpr (requires { requires !std::is_same_v<typename Vec::Short, Vec>; }) {
    // Two terms give the same bits in float32, and most of a padded axis has no more.
    if (!lines.carry && loop.repeats && (lines.rows_end - lines.rows) * loop.steps <= 2) {
      return choose_loop<kWay, typename Vec::Short>(shared, lines, loop, cursor);
    }
  }
  if constexpr (kWay == Way::kLone && Vec::kIsSum) {
    if constexpr (!Vec::kIsWeighted) {
      if (lines.carry && loop.is_plain && loop.steps > 0)
        return run_steps<Way::kCarried, Shortcut::kPlain, Vec, false>(shared, lines, loop, cursor);
    }
    if (lines.carry) return choose_shortcut<Way::kCareful, Vec>(shared, lines, loop, cursor);
  }
  if constexpr (kWay == Way::kLone) {
    if (loop.repeats) return choose_shortcut<Way::kRepeats, Vec>(shared, lines, loop, cursor);
  }
  choose_shortcut<kWay, Vec>(shared, lines, loop, cursor);
}

// Writes the lines in [line, end).
template <Way kWay, class Vec>
void write_lines(const typename Vec::Shared& shared, const Lines& lines, int64_t line,
                 int64_t end) {
  constexpr int kLines = kWay == Way::kLines ? kBlockLines : 1;
  StreamBuffer* const buffer = lines.stream;
  const uintptr_t limit = flush_limit(buffer);
  for (; line < end; line += kLines) {
    Cursor cursor{lines.steps,
                  lines.source_offset + line * lines.source_step,
                  lines.weight_offset + line * lines.weight_step,
                  buffer ? buffer->bytes + buffer->end : lines.target + line * lines.target_step,
                  lines.target_step,
                  kLines == 1 ? limit : UINTPTR_MAX,
                  lines.carry};
    for (const Loop* loop = lines.loops; loop != lines.loops_end; ++loop) {
      if (loop->partial_bytes == 0) {
        choose_loop<kWay, Vec>(shared, lines, *loop, cursor);
      } else {
        CacheLine spare[kLines];
        uint8_t* const target = std::exchange(cursor.target, spare[0].bytes);
        cursor.target_step = sizeof(CacheLine), cursor.flush_limit = UINTPTR_MAX;
        choose_loop<kWay, Vec>(shared, lines, *loop, cursor);
        for (int i = 0; i < kLines; ++i) {
          store(target + i * lines.target_step, load<Bytes>(spare[i].bytes), loop->partial_bytes);
        }
        cursor.target = target + loop->partial_bytes;
      }
      cursor.steps += loop->steps;
    }
    if (!buffer) continue;
    uint8_t* const next =
        flush_if_full(buffer, limit, cursor.target + (kLines - 1) * lines.target_step);
    buffer->end = next - buffer->bytes;
  }
}

template <class Vec>
void run(const typename Vec::Shared& shared, const Lines& lines) {
  const auto is_clear = [&](int64_t line) {
    return lines.source_offset + line * lines.source_step + lines.reach <= lines.last_load;
  };
  int64_t done = 0;
  if constexpr (Vec::kIsCommon) {
    // Only the first lines, of a mirrored segment, or the last come near the source's end.
    int64_t begin = 0, end = lines.count;
    while (end > 0 && !is_clear(end - 1)) --end;
    while (begin < end && !is_clear(begin)) ++begin;
    const int64_t middle = lines.in_blocks ? end - (end - begin) % kBlockLines : begin;
    if (begin > 0) write_lines<Way::kCareful, Vec>(shared, lines, 0, begin);
    if (middle > begin) write_lines<Way::kLines, Vec>(shared, lines, begin, middle);
    if (end > middle) write_lines<Way::kLone, Vec>(shared, lines, middle, end);
    done = end;
  }
  if (done < lines.count) write_lines<Way::kCareful, Vec>(shared, lines, done, lines.count);
}

void move(const Plan&, const Lines& lines) {
  const Bytes fill = load<Bytes>(lines.extra);
  if constexpr (kShuffleBlends) {
    if (lines.fill_is_zero) return run<MovedVector<true>>(fill, lines);
  }
  run<MovedVector<false>>(fill, lines);
}

template <bool kIsLong>
void sum(const Plan& plan, const Lines& lines) {
  visit_plain_sum(plan.source_type, [&](auto portable) {
    auto accumulator = accelerated(portable);
    using Accumulator = decltype(accumulator);
    run<SummedVector<Accumulator, Total<Accumulator, kIsLong>>>(accumulator, lines);
  });
}

template <bool kIsLong>
void weighted_sum(const Plan& plan, const Lines& lines) {
  visit_weighted_sum(plan.source_type, [&](auto portable) {
    auto accumulator = accelerated(portable);
    using Accumulator = decltype(accumulator);
    run<WeightedVector<Accumulator, Total<Accumulator, kIsLong>>>(
        {accumulator, plan.operation == Operation::kWeightedMean,
         plan.target_type != plan.source_type},
        lines);
  });
}

void weighted_gather(const Plan& plan, const Lines& lines) {
  visit_float_sum(plan.target_type, [&](auto portable) {
    auto accumulator = accelerated(portable);
    run<ScaledVector<decltype(accumulator)>>(accumulator, lines);
  });
}

RunLines select(Operation operation, bool is_long) {
  if (is_move(operation)) return move;
  if (operation == Operation::kWeightedGather) return weighted_gather;
  if (is_weighted(operation)) return is_long ? weighted_sum<true> : weighted_sum<false>;
  return is_long ? sum<true> : sum<false>;
}

}  // namespace

const Interpreter kInterpreter{kVectorBytes, kShuffleBytes, select, kCanStream ? flush : nullptr};

}  // namespace jaxpad::cpu::JAXPAD_ISA
