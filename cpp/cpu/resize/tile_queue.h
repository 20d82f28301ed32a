// Hands tiles to threads. Each starts on a contiguous share, as in XLA's own loops, which tends to
// find the data in that core's cache. Then it helps with the others' shares.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "cpu/tuning.h"

namespace jaxpad::resize::cpu {

class TileQueue {
 public:
  static constexpr int64_t kNone = -1;

  TileQueue(int64_t tiles, int64_t threads) : shares_(threads) {
    for (int64_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next = tiles * thread / threads;
      shares_[thread].end = tiles * (thread + 1) / threads;
    }
  }

  // `share` starts as the thread's number, and moves on as shares run out.
  int64_t take(int64_t& share) {
    for (size_t tried = 0; tried < shares_.size(); ++tried, share = (share + 1) % shares_.size()) {
      if (const int64_t tile = shares_[share].next++; tile < shares_[share].end) return tile;
    }
    return kNone;
  }

 private:
  struct alignas(jaxpad::cpu::kCacheLineBytes) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  std::vector<Share> shares_;
};

}  // namespace jaxpad::resize::cpu
