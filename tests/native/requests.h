// Random requests, good and bad.
#pragma once

#include <algorithm>
#include <vector>

#include "choices.h"
#include "core/plan.h"

namespace jaxpad::test {

using Dims = std::vector<int64_t>;
using enum Element;

struct Case {
  int64_t operation;
  Element source, target, extra;
  Dims map, image, cells, extra_dims{1};

  bool gathers() const { return is_gather(Operation(operation)); }
  bool has_weights() const { return is_weighted(Operation(operation)); }
  const Dims& source_dims() const { return gathers() ? image : cells; }
  const Dims& target_dims() const { return gathers() ? cells : image; }

  Request request() const {
    return {operation, map, {source, source_dims()}, {target, target_dims()}, {extra, extra_dims}};
  }
};

enum class Flavour { kAny, kTiles, kPaddedTiles, kUpsample, kHeavy, kOverlaps };

inline RuleSpec random_rule(Flavour flavour, int64_t longest) {
  // Multiples of a power of two reach the wide accesses.
  const int64_t grain = std::min<int64_t>(one_of({1, 1, 2, 4, 8, 16}), longest);
  RuleSpec rule{.size = between(1, longest / grain) * grain};
  rule.positions = rule.size;
  if (between(0, 2) == 0) return rule;
  rule.kind = Kind::kWindow;
  if (flavour == Flavour::kTiles || flavour == Flavour::kPaddedTiles) {
    rule.stride = rule.taps = one_of({1, 2, 2, 3, 4, 8, 16});
    rule.positions = ceil_div(rule.size, rule.taps);
    rule.size = rule.positions * rule.taps;
    if (flavour == Flavour::kPaddedTiles) rule.lo = between(-1, 3);
  } else if (flavour == Flavour::kUpsample ||
             (flavour != Flavour::kOverlaps && between(0, 5) == 0)) {
    rule.kind = Kind::kNearest;
    const int64_t factor =
        flavour == Flavour::kHeavy ? between(8, 70) : one_of({2, 2, 3, 4, 8, 16});
    rule.positions = between(0, 2) ? rule.size * factor : between(1, 3 * rule.size);
    rule.numerator = 2 * rule.size, rule.denominator = 2 * rule.positions;
    rule.offset = one_of({int64_t{0}, rule.size});
    if (between(0, 5) == 0) rule.positions = between(1, rule.positions);
    if (between(0, 5) == 0) rule.size += 2;
    if (between(0, 5) == 0) rule.size = between(1, rule.size);  // reads past the end
    if (between(0, 4) == 0) {
      rule.kind = Kind::kFloatNearest;
      rule.step = float(rule.numerator) / float(rule.denominator), rule.centred = rule.offset > 0;
    }
  } else {
    const int64_t reach = flavour == Flavour::kHeavy ? 60 : one_of({0, 1, 3, 9});
    const int64_t scale = one_of({int64_t{1}, grain});
    if (between(0, 1)) rule.taps = between(1, std::max<int64_t>(reach / 2, 4)) * scale;
    if (flavour == Flavour::kOverlaps) rule.taps = between(2, 5);
    if (between(0, 2) == 0) rule.stride = between(1, 4) * scale;
    if (between(0, 3) == 0) rule.dilation = between(1, 4) * one_of({int64_t{1}, grain});
    rule.mode = static_cast<Mode>(between(0, static_cast<int>(Mode::kCount) - 1));
    rule.lo = between(-reach / 3, reach) * scale;
    const int64_t padded = rule.size + rule.lo + between(-reach / 3, reach) * scale;
    rule.positions =
        std::max<int64_t>(padded - (rule.taps - 1) * rule.dilation - 1, 0) / rule.stride + 1;
  }
  return rule;
}

// One whose elements have up to hundreds or thousands of readers.
inline RuleSpec long_rule() {
  RuleSpec rule{.kind = Kind::kWindow, .size = one_of({between(1, 9), between(100, 300)})};
  rule.taps = one_of({int64_t{1}, between(2, 9), between(130, 200)});
  rule.positions = between(130, std::max<int64_t>(6000 / rule.taps, 200));
  if (rule.taps == 1 && between(0, 1)) {
    rule.kind = Kind::kNearest;
    rule.numerator = between(1, 9), rule.denominator = between(1, rule.positions);
    return rule;
  }
  rule.stride = one_of({1, 1, 2, 3}), rule.dilation = one_of({1, 1, 2, 3});
  rule.mode = static_cast<Mode>(between(0, static_cast<int>(Mode::kCount) - 1));
  rule.lo = between(-9, rule.positions);
  return rule;
}

inline void choose_types(Case& c) {
  c.source = between(0, 2) ? one_of({kF32, kBF16, kF16})
                           : static_cast<Element>(between(0, static_cast<int>(kC128)));
  c.target = c.extra = c.source;
  if (!c.has_weights()) return;
  c.extra = c.source == kF64 || c.source == kC128 ? kF64 : kF32;
  if (c.source < kC64 && between(0, 1)) c.target = c.extra;
  if (c.gathers() && c.source < kC64) c.target = std::exchange(c.source, c.extra);
}

inline Case random_case() {
  Case c{};
  const auto flavour = static_cast<Flavour>(one_of({0, 0, 0, 0, 1, 1, 2, 2, 3, 4, 4, 5}));
  const bool overlaps = flavour == Flavour::kOverlaps;  // for the staged sum
  c.operation = overlaps ? one_of({2, 2, 3, 4}) : one_of({0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 5});
  choose_types(c);
  const int rank = overlaps ? between(2, 4) : one_of({0, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, 8});
  std::vector<RuleSpec> rules;
  std::vector<std::pair<int, bool>> dims;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t longest = overlaps   ? 48 / rank
                            : rank < 3 ? one_of({9, 70, 600, rank == 1 ? 40000 : 9})
                            : rank < 5 ? one_of({4, 16, 48})
                                       : 3;
    rules.push_back(random_rule(rank > 5 && between(0, 1) ? Flavour::kTiles : flavour, longest));
    dims.push_back({axis, false});
  }
  if (rank > 1 && flavour == Flavour::kHeavy && between(0, 1) == 0) {
    if (rank > 2) rules.front() = {.size = 4, .positions = 4};  // a batch to repeat along
    if (!c.has_weights()) c.operation = static_cast<int64_t>(Operation::kSum);
    rules.back() = {.size = 8, .positions = 8};  // channels, for a cooperative sum's wide loads
  }
  const bool scatter_taps = between(0, 3) == 0;
  if (rank > 0 && rank < 4 && !c.gathers() && between(0, 5) == 0) {
    for (RuleSpec& rule : rules) rule = random_rule(Flavour::kAny, one_of({3, 3, 80}));
    rules[between(0, rank - 1)] = long_rule();
  }
  int at = one_of<int64_t>({rank, overlaps ? rank : between(0, rank), between(0, rank)});
  for (int axis = 0; axis < rank; ++axis) {
    if (rules[axis].taps == 1) continue;
    dims.insert(dims.begin() + (scatter_taps ? between(0, dims.size()) : at++), {axis, true});
    c.extra_dims[0] *= c.has_weights() ? rules[axis].taps : 1;
  }
  if (rank > 0 && between(0, 200) == 0) (between(0, 1) ? rules[0].size : rules[0].positions) = 0;
  for (auto [axis, is_tap] : dims)
    c.cells.push_back(is_tap ? rules[axis].taps : rules[axis].positions);
  for (int axis = 0; axis < rank; ++axis) {
    const RuleSpec& r = rules[axis];
    const int64_t tap =
        r.taps == 1 ? -1 : std::ranges::find(dims, std::pair{axis, true}) - dims.begin();
    Dims fields{r.stride, r.dilation, r.lo, static_cast<int64_t>(r.mode)};
    if (r.kind == Kind::kNearest) fields = {r.numerator, r.offset, r.denominator, 0};
    if (r.kind == Kind::kFloatNearest) fields = {bit_cast<uint32_t>(r.step), r.centred, 0, 0};
    c.map.insert(c.map.end(), {static_cast<int64_t>(r.kind), tap});
    c.map.insert(c.map.end(), fields.begin(), fields.end());
    c.image.push_back(r.size);
  }
  return c;
}

// Changes one number, dtype or rank, with no regard for the rest.
inline void corrupt(Case& c) {
  const auto change = [](int64_t& number) {
    const uint64_t near = one_of<uint64_t>({0, uint64_t(number), uint64_t{1} << between(0, 63)});
    number = (near + between(-2, 2)) * one_of({1, 1, 1, -1});
  };
  Dims& numbers = *one_of({&c.map, &c.map, &c.map, &c.image, &c.cells, &c.extra_dims});
  const int64_t kind = between(0, 9);
  if (kind == 0) {
    change(c.operation);
  } else if (kind == 1) {
    *one_of({&c.source, &c.target, &c.extra}) = Element(between(0, int(kC128)));
  } else if (kind == 2 || numbers.empty()) {
    numbers.resize(between(0, numbers.size() + kMapFields), between(0, 2));
  } else {
    change(numbers[between(0, numbers.size() - 1)]);
  }
}

}  // namespace jaxpad::test
