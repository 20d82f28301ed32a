// A block takes one tile of a window product, and stages each chunk with its halo in shared memory.
#include <cmath>

#include "cuda/common/conversions.h"
#include "cuda/common/launch.h"
#include "cuda/products/products.h"
#include "cuda/products/staging.h"

namespace jaxpad::products::cuda {
namespace {

using namespace jaxpad::cuda;

// With the lists beside it, this fills the 48 KiB that every architecture gives a block.
constexpr int kStagedBytes = 39 << 10, kMaxOutputs = 512;
// A thread sums this many outputs at once where they share an operand, which it then loads once.
constexpr int kSharedOutputs = 4;

// Calls visit(accumulator) with the conversions between an element and a Sum.
template <class Sum, class Visit>
JAXPAD_DEVICE void visit_element(Element element, Visit visit) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (element == Element::kBF16) return visit(BFloat16Sum{});
    element == Element::kF16 ? visit(Float16Sum{}) : visit(Float32Sum{});
  } else {
    visit(std::conditional_t<std::is_same_v<Sum, double>, Float64Sum, IntegerSum<Sum>>{});
  }
}

template <class Sum>
JAXPAD_DEVICE Sum multiply_add(Sum a, Sum b, Sum sum) {
  if constexpr (std::is_integral_v<Sum>) {
    return a * b + sum;
  } else {
    return std::fma(a, b, sum);
  }
}

template <class Sum>
struct WindowProduct {
  using Total = TotalOf<Sum>;
  static constexpr const char* kFamily = "window_product";
  static constexpr int kMinBlocks = 2;

  struct Shared {
    // The target's totals, and then the two operands.
    Total staged[kStagedBytes / sizeof(Total)];
    Range ranges[kMaxAxes];
    Offsets outputs[kMaxOutputs], terms[kMaxChainTerms];
  };

  // How many outputs, terms and lanes a chunk has, and how many outputs in a row share an operand.
  struct Counts {
    int outputs = 1, terms = 1, lanes, sharing = 1;
  };

  Tiling tiling;
  void* arrays[kOperands];
  Columns columns[kOperands];

  JAXPAD_DEVICE int total_count() const {
    return tiling.staged[tiling.plan.target].size * tiling.sums_per_element;
  }

  JAXPAD_DEVICE Sum* staged(Shared& shared, Operand operand) const {
    Sum* const first = reinterpret_cast<Sum*>(shared.staged + total_count());
    return operand == tiling.first ? first : first + tiling.staged[tiling.first].size;
  }

  // A chunk with nothing in it has no terms.
  JAXPAD_DEVICE Counts count(const Range* ranges) const {
    Counts counts{.lanes = static_cast<int>(ranges[tiling.lane_axis].positions)};
    for (int i = 0; i < tiling.loop_count; ++i) {
      const Loop loop = tiling.loops[i];
      const int steps = loop.count(ranges);
      counts.terms *= loop.is_summed ? steps : 1;
      counts.outputs *= loop.is_summed ? 1 : steps;
      counts.sharing *= loop.is_shared ? steps : 1;
    }
    for (int axis = 0; axis < tiling.plan.rank; ++axis) {
      if (ranges[axis].positions == 0 || ranges[axis].taps == 0) counts.terms = 0;
    }
    return counts;
  }

  JAXPAD_DEVICE void list(Offsets* table, int entries, bool is_summed, const Range* ranges,
                          int thread) const {
    for (int entry = thread; entry < entries; entry += kBlockThreads) {
      Offsets offsets{};
      for (int i = 0, rest = entry; i < tiling.loop_count; ++i) {
        const Loop loop = tiling.loops[i];
        if (loop.is_summed != is_summed) continue;
        const int steps = loop.count(ranges);
        offsets = offsets + tiling.offsets(loop, rest % steps, steps);
        rest /= steps;
      }
      table[entry] = offsets;
    }
  }

  // Calls visit(accumulator, array, places) for each of a thread's columns.
  template <class Visit>
  JAXPAD_DEVICE void each_column(Operand operand, const Range* ranges, int thread,
                                 Visit visit) const {
    for (int column = thread; column < columns[operand].count(); column += kBlockThreads) {
      Place places[Columns::kRows];
      columns[operand].locate(tiling, ranges, column, places);
      visit_element<Sum>(tiling.plan.elements[operand], [&](auto accumulator) {
        using Stored = typename decltype(accumulator)::Stored;
        visit(accumulator, static_cast<Stored*>(arrays[operand]), places);
      });
    }
  }

  JAXPAD_DEVICE void stage(Shared& shared, Operand operand, int thread) const {
    Sum* const copy = staged(shared, operand);
    each_column(operand, shared.ranges, thread, [&](auto accumulator, auto* array, auto& places) {
      typename decltype(accumulator)::Stored elements[Columns::kRows];
      JAXPAD_DEVICE_UNROLL()
      for (int row = 0; row < Columns::kRows; ++row) {
        const Place& place = places[row];
        elements[row] = place.is_used && !place.is_fill ? load(array + place.offset) : 0;
      }
      JAXPAD_DEVICE_UNROLL()
      for (int row = 0; row < Columns::kRows; ++row) {
        if (places[row].is_used) copy[places[row].at] = widen(accumulator, elements[row]);
      }
    });
  }

  // Neighbouring threads take neighbouring lanes, which lie in different banks.
  template <int kOutputs>
  JAXPAD_DEVICE void contract(Shared& shared, const Counts& counts, int thread) const {
    const int blocks = ceil_div(counts.sharing, kOutputs);
    const int items = counts.outputs / counts.sharing * blocks * counts.lanes;
    for (int item = thread; item < items; item += kBlockThreads) {
      const int lane = item % counts.lanes, block = item / counts.lanes;
      const int skipped = block % blocks * kOutputs, left = counts.sharing - skipped;
      const Offsets* const outputs = shared.outputs + block / blocks * counts.sharing + skipped;
      const Sum* const second =
          staged(shared, tiling.second) + outputs->second + (tiling.broadcasts() ? 0 : lane);
      const Sum* first[kOutputs];
      Sum sums[kOutputs] = {};
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kOutputs; ++i) {
        first[i] = staged(shared, tiling.first) + outputs[i < left ? i : 0].first + lane;
      }
      for (int term = 0; term < counts.terms; ++term) {
        const Offsets offsets = shared.terms[term];
        const Sum factor = second[offsets.second];
        JAXPAD_DEVICE_UNROLL()
        for (int i = 0; i < kOutputs; ++i) {
          sums[i] = multiply_add(first[i][offsets.first], factor, sums[i]);
        }
      }
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kOutputs; ++i) {
        if (i < left) shared.staged[outputs[i].target + lane] += sums[i];
      }
    }
  }

  JAXPAD_DEVICE void write(const Shared& shared, int64_t part, int thread) const {
    const Operand target = tiling.plan.target;
    each_column(target, shared.ranges, thread, [&](auto accumulator, auto* array, auto& places) {
      JAXPAD_DEVICE_UNROLL()
      for (int row = 0; row < Columns::kRows; ++row) {
        if (!places[row].is_used) continue;
        const Total* const totals = shared.staged + places[row].at * tiling.sums_per_element;
        Total total = totals[0];
        JAXPAD_DEVICE_UNROLL(1)
        for (int lane = 1; lane < tiling.sums_per_element; ++lane) total += totals[lane];
        store(array + places[row].offset + part, narrow(accumulator, static_cast<Sum>(total)));
      }
    });
  }

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    Shared& shared = block.shared;
    const int64_t tile = block.index() / tiling.plan.parts,
                  part = block.index() % tiling.plan.parts;
    const auto locate = [&](int64_t chunk) {
      block.each_thread([&](int thread) {
        if (thread < tiling.plan.rank) shared.ranges[thread] = tiling.range(thread, tile, chunk);
      });
    };
    block.each_thread([&](int thread) {
      for (int i = thread; i < total_count(); i += kBlockThreads) shared.staged[i] = 0;
    });
    const int64_t end = tiling.first_chunk(part + 1);
    for (int64_t chunk = tiling.first_chunk(part); chunk < end; ++chunk) {
      locate(chunk);
      block.each_thread([&](int thread) {
        const Counts counts = count(shared.ranges);
        if (counts.terms == 0) return;
        JAXPAD_DEVICE_UNROLL(1)
        for (int i = 0; i < 2; ++i) {
          stage(shared, i == 0 ? tiling.first : tiling.second, thread);
          list(i == 0 ? shared.outputs : shared.terms, i == 0 ? counts.outputs : counts.terms,
               i != 0, shared.ranges, thread);
        }
      });
      block.each_thread([&](int thread) {
        const Counts counts = count(shared.ranges);
        if (counts.terms == 0) return;
        counts.sharing > 1 ? contract<kSharedOutputs>(shared, counts, thread)
                           : contract<1>(shared, counts, thread);
      });
    }
    locate(0);
    block.each_thread([&](int thread) { write(shared, part, thread); });
  }
};

}  // namespace

void run(const Plan& plan, const Arrays& arrays, Stream stream) {
  visit_sum_type(plan.sum, [&]<class Sum>(Sum) {
    WindowProduct<Sum> kernel{};
    const Tiling& tiling = kernel.tiling =
        make_tiling(plan, {kStagedBytes, sizeof(TotalOf<Sum>), 1, kMaxChainTerms, kMaxOutputs});
    const auto extent = [&](Operand operand) {
      return Extent{arrays[operand],
                    static_cast<size_t>(plan.sizes[operand] * byte_width(plan.elements[operand]))};
    };
    for (const Operand operand : {kImage, kWeights, kValues}) {
      kernel.arrays[operand] = arrays[operand];
      kernel.columns[operand] = Columns(tiling, operand);
    }
    launch(kernel, tiling.tiles * plan.parts,
           {stream, {extent(tiling.first), extent(tiling.second)}, extent(plan.target)});
  });
}

}  // namespace jaxpad::products::cuda
