// Covers the terms of one vector with windows: stretches of the source that one load brings.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace jaxpad::cpu {

inline constexpr int kMaxLanes = 64;

// Both count elements. The weight's index also tells a term's tap in an unweighted sum.
struct Term {
  int64_t source, weight;
};

// Each lane's terms, in the order of their sum.
using LaneTerms = std::span<const std::vector<Term>>;

// Gives some lanes their next term.
struct Window {
  int64_t start;
  uint64_t lanes;                           // a bit for each that it serves
  std::array<uint8_t, kMaxLanes> elements;  // for those lanes, counted from `start`
};

template <class Visit>
void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

class WindowFinder {
 public:
  explicit WindowFinder(int window_elements) : length_(window_elements) {}

  // As few windows as it can find, or nothing if they would fill more than a program. The result
  // lasts until the next call.
  std::optional<std::span<const Window>> cover(LaneTerms terms);

  // Lets a window start before its first term, which is unsafe in a line that will be shifted back.
  bool aligns = true;

 private:
  // Which term the next window is laid around. Neither is best for every layout of the source.
  enum class Anchor {
    kEarliestTap,  // where positions are neighbours: all lanes take one tap, then the next
    kLastAddress,  // where taps are neighbours: all lanes take one position, then the one before
  };

  bool try_cover(LaneTerms terms, Anchor anchor, size_t most, std::vector<Window>& windows) const;

  const int length_;
  Anchor latest_best_ = Anchor::kEarliestTap;
  std::vector<Window> best_, other_;
};

}  // namespace jaxpad::cpu
