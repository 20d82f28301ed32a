#include "cpu/codegen/loads.h"

#include <algorithm>
#include <tuple>

namespace jaxpad::cpu {
namespace {

// Which term the next load is laid around. Neither is best for every layout of the source.
enum class Anchor {
  kEarliestTap,  // where positions are neighbours: all lanes take one tap, then the next
  kLastAddress,  // where taps are neighbours: all lanes take one position, then the one before
};

// Gives up at `most` loads.
std::vector<Load> cover(LaneTerms terms, int length, Anchor anchor, size_t most) {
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
  std::vector<Load> loads;
  while (waiting != 0 && loads.size() < most) {
    const Term* first = next[std::countr_zero(waiting)];
    for_each_bit(waiting, [&](int lane) { first = std::min(first, next[lane], precedes); });
    const int64_t low = first->source - (anchor == Anchor::kLastAddress ? length - 1 : 0);

    Load& load = loads.emplace_back(Load{first->source, 0, {}});
    for_each_bit(waiting, [&](int lane) {
      const int64_t source = next[lane]->source;
      if (source < low || source >= low + length) return;
      load.lanes |= uint64_t{1} << lane;
      load.start = std::min(load.start, source);
    });
    for_each_bit(load.lanes, [&](int lane) {
      load.elements[lane] = static_cast<uint8_t>(next[lane]++->source - load.start);
      if (next[lane] == std::to_address(terms[lane].end())) waiting &= ~(uint64_t{1} << lane);
    });
  }
  return loads;
}

}  // namespace

std::vector<Load> find_loads(LaneTerms terms, int length) {
  size_t least = 0;
  for (const std::vector<Term>& lane : terms) least = std::max(least, lane.size());
  std::vector<Load> loads = cover(terms, length, Anchor::kEarliestTap, SIZE_MAX);
  if (least <= 1 || loads.size() == least) return loads;
  std::vector<Load> others = cover(terms, length, Anchor::kLastAddress, loads.size());
  return std::move(others.size() < loads.size() ? others : loads);
}

}  // namespace jaxpad::cpu
