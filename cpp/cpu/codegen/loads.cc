#include "cpu/codegen/loads.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "cpu/tuning.h"

namespace jaxpad::cpu {

std::optional<std::span<const Window>> WindowFinder::cover(LaneTerms terms) {
  const size_t least = std::ranges::max_element(terms, {}, &std::vector<Term>::size)->size();
  if (least > kMaxVectorSteps || !try_cover(terms, latest_best_, kMaxVectorSteps, best_)) return {};
  const Anchor anchor =
      latest_best_ == Anchor::kEarliestTap ? Anchor::kLastAddress : Anchor::kEarliestTap;
  if (least > 1 && best_.size() > least && try_cover(terms, anchor, best_.size() - 1, other_)) {
    std::swap(best_, other_);
    latest_best_ = anchor;
  }
  return best_;
}

bool WindowFinder::try_cover(LaneTerms terms, Anchor anchor, size_t most,
                             std::vector<Window>& windows) const {
  std::array<const Term*, kMaxLanes> next;
  uint64_t waiting = 0;
  for (size_t lane = 0; lane < terms.size(); ++lane) {
    next[lane] = terms[lane].data();
    waiting |= uint64_t{!terms[lane].empty()} << lane;
  }
  const auto precedes = [&](const Term* a, const Term* b) {
    if (anchor == Anchor::kLastAddress) return a->source > b->source;
    return std::tie(a->weight, a->source) < std::tie(b->weight, b->source);
  };
  for (windows.clear(); waiting != 0;) {
    if (windows.size() == most) return false;
    const Term* first = next[std::countr_zero(waiting)];
    for_each_bit(waiting, [&](int lane) { first = std::min(first, next[lane], precedes); });
    const int64_t low = first->source - (anchor == Anchor::kLastAddress ? length_ - 1 : 0);

    Window& window = windows.emplace_back(Window{first->source, 0, {}});
    int64_t last = low;
    for_each_bit(waiting, [&](int lane) {
      const int64_t source = next[lane]->source;
      if (source < low || source >= low + length_) return;
      window.lanes |= uint64_t{1} << lane;
      window.start = std::min(window.start, source), last = std::max(last, source);
    });
    // A load within one cache line costs half as much.
    if (aligns && window.start / length_ == last / length_) window.start -= window.start % length_;
    for_each_bit(window.lanes, [&](int lane) {
      window.elements[lane] = static_cast<uint8_t>(next[lane]++->source - window.start);
      if (next[lane] == std::to_address(terms[lane].end())) waiting &= ~(uint64_t{1} << lane);
    });
  }
  return true;
}

}  // namespace jaxpad::cpu
