#include "cpu/products/offsets.h"

#include <algorithm>

namespace jaxpad::products::cpu {
namespace {

// The axis along which outputs are paired, or -1.
int pair_axis(const Tiling& tiling, const Range* ranges) {
  // Only float32 has kernels for pairs, which bounds the build's time.
  if (tiling.plan.sum != Element::kF32) return -1;
  int best = -1;
  for (int axis = 0; axis < tiling.plan.rank; ++axis) {
    const StagedAxis& staged = tiling.staged[tiling.first].axes[axis];
    const bool overlaps = staged.groups == 1 && staged.shift > 0 && ranges[axis].taps > 1 &&
                          ranges[axis].positions > staged.shift;
    if (!overlaps || axis == tiling.lane_axis || tiling.cuts[axis].positions.is_summed) continue;
    if (best < 0 || ranges[axis].taps > ranges[best].taps) best = axis;
  }
  return best;
}

void append(std::vector<Offsets>& table, const std::vector<Offsets>& inner, Offsets step) {
  for (const Offsets& entry : inner) table.push_back(entry + step);
}

}  // namespace

void ChunkOffsets::list(const Tiling& tiling, const Range* ranges, InPlace in_place) {
  const auto step = [&](Loop loop, int i) {
    Offsets offsets = tiling.offsets(loop, i, loop.count(ranges));
    const auto in_array = [&](Operand operand) {
      const Access& access = tiling.plan.axes[loop.axis].arrays[operand];
      return i * (loop.is_taps ? access.tap_stride : access.step * access.stride);
    };
    if (in_place.second) offsets.second = in_array(tiling.second);
    if (in_place.target) offsets.target = in_array(tiling.plan.target);
    return offsets;
  };
  const auto repeat = [&](std::vector<Offsets>& table, Loop loop) {
    const size_t inner = table.size();
    table.resize(inner * loop.count(ranges));
    for (int i = loop.count(ranges); i-- > 0;) {
      const Offsets more = step(loop, i);
      for (size_t entry = 0; entry < inner; ++entry) table[i * inner + entry] = table[entry] + more;
    }
  };
  const int paired = pair_axis(tiling, ranges);
  const std::span loops(tiling.loops, tiling.loop_count);

  terms.assign(1, {}), singles.offsets.assign(1, {}), pairs.offsets.clear();
  for (const Loop loop : loops) {
    if (loop.axis != paired && loop.is_summed) repeat(terms, loop);
    if (loop.axis != paired && loop.is_shared) repeat(singles.offsets, loop);
  }
  pairs.sharing = singles.sharing = singles.offsets.size();

  if (paired >= 0) {
    const Loop positions{uint8_t(paired), false, false, false},
        taps{uint8_t(paired), true, false, false};
    const StagedAxis& staged = tiling.staged[tiling.first].axes[paired];
    // Where the taps are summed, the terms lag. Where each is an output, the partner has the one
    // before.
    const bool sums_taps = tiling.cuts[paired].taps.is_summed;
    const int count = positions.count(ranges), outputs = sums_taps ? 1 : taps.count(ranges);
    const int ahead = staged.is_reversed ? -staged.shift : staged.shift;
    lag = sums_taps ? terms.size() : 0;
    sums_taps ? repeat(terms, taps) : void(pairs.sharing *= outputs - 1);
    partner = step(positions, ahead) + (sums_taps ? Offsets{} : step(taps, 0) - step(taps, 1));

    const std::vector run = std::exchange(singles.offsets, {});
    for (int position = 0; position < count; ++position) {
      const bool leads = (position / staged.shift % 2 == 0) != staged.is_reversed;
      const int other = leads ? position + ahead : position - ahead;
      for (int tap = 0; tap < outputs; ++tap) {
        const Offsets at = step(positions, position) + (sums_taps ? Offsets{} : step(taps, tap));
        const bool is_single = other >= count || (!sums_taps && tap == (leads ? 0 : outputs - 1));
        if (is_single || leads) append((is_single ? singles : pairs).offsets, run, at);
      }
    }
  }
  for (const Loop loop : loops) {
    if (loop.axis == paired || loop.is_summed || loop.is_shared) continue;
    repeat(singles.offsets, loop), repeat(pairs.offsets, loop);
  }
}

}  // namespace jaxpad::products::cpu
