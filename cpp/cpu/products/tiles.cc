#include "cpu/products/tiles.h"

#include <numeric>
#include <vector>

#include "cpu/products/offsets.h"
#include "cpu/products/staging.h"

namespace jaxpad::products::cpu {
namespace {

// After this many chains of terms, the sums move into double precision.
constexpr int kMaxChains = 32;

struct alignas(64) CacheLine {
  char bytes[64];
};

// Kept from call to call: a fresh one would cost a page fault for every 4 KiB.
char* thread_memory(size_t bytes) {
  thread_local std::vector<CacheLine> lines;
  lines.resize(std::max(lines.size(), ceil_div(bytes, sizeof(CacheLine))));
  return lines.data()->bytes;
}

// `Sum` is the type of the staged arrays, and `Total` that in which long sums are collected.
template <class Sum, class Total>
class TileRunner {
 public:
  TileRunner(const Tiling& tiling, const Arrays& arrays)
      : tiling_(tiling),
        plan_(tiling.plan),
        arrays_(arrays),
        first_(reinterpret_cast<Sum*>(thread_memory(
            sizeof(Sum) * (room(tiling.first) + room(tiling.second) + room(plan_.target))))),
        second_(first_ + room(tiling.first)),
        sums_(second_ + room(tiling.second)),
        stagers_{{tiling, tiling.first, arrays[tiling.first], first_},
                 {tiling, tiling.second, arrays[tiling.second], second_},
                 {tiling, plan_.target, arrays[plan_.target], sums_}} {}

  void run(int64_t tile, int64_t part, bool has_next) {
    chains_ = 0;
    totals_.clear();
    const int64_t end = tiling_.first_chunk(part + 1);
    for (int64_t chunk = tiling_.first_chunk(part); chunk < end; ++chunk) {
      if (!locate(ranges_, tile, chunk)) continue;
      lines_.clear();
      if (chunk + 1 == end) stagers_[2].list_lines(ranges_, lines_);
      Range next[kMaxAxes];
      const bool is_last = chunk + 1 == tiling_.chunks;
      if ((has_next || chunk + 1 < end) && locate(next, tile + is_last, is_last ? 0 : chunk + 1)) {
        stagers_[0].list_lines(next, lines_);
        stagers_[1].list_lines(next, lines_);
      }
      add_chunk();
    }
    if (chains_ > 0 && listed_in_place_.target) return;
    if (tiling_.sums_lanes() || !totals_.empty() || chains_ == 0) {
      collect();
      std::ranges::copy(totals_, sums_);
    }
    if (locate(ranges_, tile, 0, false)) stagers_[2].copy(ranges_, part);
  }

 private:
  // A vector may read on past the last lane of an array, into the next.
  int64_t room(Operand operand) const {
    const int64_t copies = operand == plan_.target ? tiling_.sums_per_element : 1;
    return (ceil_div<int64_t>(tiling_.staged[operand].size * copies, kLanes) + 1) * kLanes;
  }

  // False if there is nothing there.
  bool locate(Range* ranges, int64_t tile, int64_t chunk, bool needs_taps = true) const {
    for (int axis = 0; axis < plan_.rank; ++axis) {
      ranges[axis] = tiling_.range(axis, tile, chunk);
      if (ranges[axis].positions == 0 || (needs_taps && ranges[axis].taps == 0)) return false;
    }
    return true;
  }

  // Where the chunk starts in an array, if the kernel can use it there. Else null.
  Sum* in_place(Operand operand) const {
    if (byte_width(plan_.elements[operand]) != sizeof(Sum)) return nullptr;
    int64_t start = 0, reach = 0;
    for (int axis = 0; axis < plan_.rank; ++axis) {
      const Access& access = plan_.axes[axis].arrays[operand];
      const Range& range = ranges_[axis];
      const int64_t step = access.step * access.stride;
      if (access.is_bounded || (axis == tiling_.lane_axis && step > 1)) return nullptr;
      start += range.start[operand] * access.stride;
      if (operand == kWeights) start += range.weight_offset;
      reach += (range.positions - 1) * step + (range.taps - 1) * access.tap_stride;
    }
    // The kernel reads on to the end of a vector.
    const bool fits = start + reach + kLanes <= plan_.sizes[operand] && reach <= INT32_MAX / 2;
    return fits ? static_cast<Sum*>(arrays_[operand]) + start : nullptr;
  }

  // Whether one chain of terms is a whole sum.
  bool is_one_chain() const {
    int64_t terms = 1;
    for (const Loop loop : std::span(tiling_.loops, tiling_.loop_count)) {
      if (loop.is_summed) terms *= loop.count(ranges_);
    }
    return tiling_.chunks == 1 && plan_.parts == 1 && !tiling_.sums_lanes() &&
           terms <= kMaxChainTerms;
  }

  void add_chunk() {
    const Sum* const second = in_place(tiling_.second);
    Sum* const target = is_one_chain() ? in_place(plan_.target) : nullptr;
    stagers_[0].copy(ranges_);
    if (!second) stagers_[1].copy(ranges_);
    const int lanes = ranges_[tiling_.lane_axis].positions;
    if (chains_ > 0 && lanes != lanes_) collect();
    lanes_ = lanes;
    list_offsets({second != nullptr, target != nullptr});

    const auto& [terms, singles, pairs, partner, lag] = offsets_;
    const int count = terms.size(), each = ceil_div(count, ceil_div(count, kMaxChainTerms));
    const float products = float(singles.offsets.size() + 2 * pairs.offsets.size()) * count * lanes;
    const size_t lines = lines_.size();
    lines_.resize(lines + kMaxChainTerms, reinterpret_cast<const char*>(sums_));
    Prefetches prefetches{lines_.data(), lines_.data() + lines, lines / products};
    for (int term = 0; term < count; term += each, ++chains_) {
      if (chains_ == kMaxChains) collect();
      for (const Outputs* outputs : {&pairs, &singles}) {
        if (outputs->offsets.empty()) continue;
        const Contraction job{.sum = plan_.sum,
                              .first = first_,
                              .second = second ? second : second_,
                              .target = target ? target : sums_,
                              .outputs = outputs->offsets.data(),
                              .terms = &terms[term],
                              .output_count = int(outputs->offsets.size()),
                              .term_count = std::min(each, count - term),
                              .lanes = lanes,
                              .sharing = outputs->sharing,
                              .partner = outputs == &pairs ? &partner : nullptr,
                              .lag = lag,
                              .broadcasts = tiling_.broadcasts(),
                              .adds = chains_ > 0};
        JAXPAD_CHOSEN_ISA(contract)(job, prefetches);
      }
    }
  }

  // Most chunks have the same offsets as the last.
  void list_offsets(InPlace in_place) {
    bool is_listed = std::exchange(listed_in_place_, in_place) == in_place;
    for (int axis = 0; axis < plan_.rank; ++axis) {
      const std::pair shape(ranges_[axis].positions, ranges_[axis].taps);
      is_listed &= std::exchange(listed_[axis], shape) == shape;
    }
    if (!is_listed) offsets_.list(tiling_, ranges_, in_place);
  }

  static void add(Total* totals, const Sum* sums, int count) {
    for (int i = 0; i < count; ++i) totals[i] += sums[i];
  }

  // Moves the sums, if there are any, into the totals.
  void collect() {
    totals_.resize(tiling_.staged[plan_.target].size);
    if (std::exchange(chains_, 0) == 0) return;
    for (const Offsets& output : offsets_.singles.offsets) collect(output.target);
    for (const Offsets& output : offsets_.pairs.offsets) {
      collect(output.target), collect(output.target + offsets_.partner.target);
    }
  }

  void collect(int at) {
    if (!tiling_.sums_lanes()) return add(&totals_[at], sums_ + at, lanes_);
    // Several totals at once, as each addition would wait for the last.
    Total partial[kLanes] = {}, &total = totals_[at / tiling_.sums_per_element];
    for (int lane = 0; lane < lanes_; lane += kLanes) {
      add(partial, sums_ + at + lane, std::min(kLanes, lanes_ - lane));
    }
    total = std::accumulate(partial, partial + kLanes, total);
  }

  const Tiling& tiling_;
  const Plan& plan_;
  const Arrays& arrays_;
  Sum *const first_, *const second_, *const sums_;
  Stager stagers_[kOperands];
  Range ranges_[kMaxAxes];
  std::pair<int64_t, int64_t> listed_[kMaxAxes];
  InPlace listed_in_place_;
  ChunkOffsets offsets_;
  std::vector<Total> totals_;
  std::vector<const char*> lines_;
  int lanes_ = 0, chains_ = 0;
};

}  // namespace

void run_tiles(const Tiling& tiling, const Arrays& arrays, int64_t begin, int64_t end) {
  visit_sum_type(tiling.plan.sum, [&]<class Sum>(Sum) {
    TileRunner<Sum, TotalOf<Sum>> runner(tiling, arrays);
    for (int64_t number = begin; number < end; ++number) {
      runner.run(number / tiling.plan.parts, number % tiling.plan.parts, number + 1 < end);
    }
  });
}

}  // namespace jaxpad::products::cpu
