// Fetches stretches of the source into the cache, at an even pace, while a program runs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/divisor.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {

// Into the second-level cache. In integers, as the address may lie outside the buffer.
JAXPAD_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<void*>(address), 0, 2);
}

// Takes its stretches in groups. A *turn* fetches one cache line from each stretch of a group.
class Prefetcher {
 public:
  // Time counts fractions of a round, as one round may take several turns.
  static constexpr int64_t kRound = 256, kNever = INT64_MAX;

  int64_t until_turn = kNever;

  // Spreads the stretches at `starts`, which count elements, over so many rounds.
  void start(uintptr_t base, const std::vector<int64_t>& starts, int width, int64_t bytes,
             double rounds) {
    starts_.clear();
    // A few that would fill groups badly each make one: by quarters if long, else line by line.
    const bool are_few = starts.size() < 2 * kPrefetchStreams && starts.size() % kPrefetchStreams;
    const bool is_long = bytes >= kLongStretchBytes;
    const int64_t apart = is_long ? ceil_div<int64_t>(bytes, kPrefetchStreams) : kCacheLineBytes;
    int64_t skew = 0;  // how far into a cache line a stretch may begin
    for (const int64_t start : starts) {
      for (int i = 0; i < (are_few ? kPrefetchStreams : 1); ++i) {
        starts_.push_back(base + start * width + i * apart);
        skew = std::max<int64_t>(skew, starts_.back() % kCacheLineBytes);
      }
    }
    while (starts_.size() % kPrefetchStreams) starts_.push_back(starts_.back());
    until_turn = starts_.empty() ? kNever : 0;
    if (starts_.empty()) return;
    length_ = (are_few && is_long ? apart : bytes) + skew;
    step_ = (are_few && !is_long ? kPrefetchStreams : 1) * kCacheLineBytes;
    group_ = starts_.data(), last_group_ = &starts_.end()[-kPrefetchStreams], at_ = 0;
    const int64_t turns = starts_.size() / kPrefetchStreams * ceil_div(length_, step_);
    between_turns_ = std::max<int64_t>(rounds * kRound / turns, 1);
  }

  // Returns the time until the next.
  JAXPAD_INLINE int64_t take_turn() {
    for (int i = 0; i < kPrefetchStreams; ++i) prefetch(group_[i] + at_);
    if ((at_ += step_) >= length_) [[unlikely]] {
      if (group_ == last_group_) return kNever;
      group_ += kPrefetchStreams, at_ = 0;
    }
    return between_turns_;
  }

 private:
  std::vector<uintptr_t> starts_;
  const uintptr_t *group_ = nullptr, *last_group_ = nullptr;
  int64_t at_ = 0, step_ = 0, length_ = 0, between_turns_ = 0;
};

}  // namespace jaxpad::cpu
