// Fetches the next tile's source and target into the cache, evenly, while this tile is worked on.
//
// Left alone, memory would stand idle during the middle passes, and the others would wait for it:
// the processor's own prefetcher does not follow the many short streams of a tile.
#pragma once

#include <cstdint>

#include "core/portable.h"
#include "cpu/simd/prefetcher.h"
#include "cpu/tuning.h"

namespace jaxpad::resize::cpu {

// In integers, as a stretch may reach outside its buffer.
struct Stretch {
  uintptr_t begin, end;
};

struct Prefetcher {
  static constexpr int kBurstBytes = 8 * jaxpad::cpu::kCacheLineBytes;

  Stretch current{};
  const Stretch *next = nullptr, *last = nullptr;
  int64_t work_per_burst = 1;
  int64_t due = 0,
          until_due = 0;  // the work at which the next burst is due, and what is left of it

  int64_t work() const { return due - until_due; }

  // The loops report their work in cycles, roughly. A unit is 1/16 of one.
  JAXPAD_INLINE void advance(int64_t cycles) {
    for (until_due -= 16 * cycles; until_due < 0;
         until_due += work_per_burst, due += work_per_burst) {
      if (current.begin >= current.end) {
        if (next == last) {
          work_per_burst = int64_t{1} << 60;
          continue;
        }
        current = *next++;
      }
      for (int at = 0; at < kBurstBytes; at += jaxpad::cpu::kCacheLineBytes) {
        jaxpad::cpu::prefetch(current.begin + at);
      }
      current.begin += kBurstBytes;
    }
  }
};

}  // namespace jaxpad::resize::cpu
