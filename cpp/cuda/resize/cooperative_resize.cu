// Several threads share one output, for filters that are too wide to tile. Some of them split the
// taps of the innermost resized axis, and the others the combinations of all other axes' taps.
#include <bit>
#include <cmath>

#include "cuda/common/conversions.h"
#include "cuda/common/launch.h"
#include "cuda/resize/resize.h"

namespace jaxpad::cuda {
namespace {

// A thread adds this many terms in float32, and such sums as doubles, so the error does not grow.
constexpr int kGroup = 32;
// With fewer terms for each thread, finding its place would take longer than adding them.
constexpr int kMinTermsPerThread = 16;

struct Axis {
  DeviceBand band;
  Divisor<int64_t> outputs, taps;
  int64_t stride;
};

struct Sharing {
  int32_t rank, inner;  // the innermost resized axis
  int64_t outputs, outer_taps;
  // From the lowest, a thread's bits count: neighbouring outputs, the inner axis's taps, the
  // others' taps, and further outputs.
  int32_t neighbour_bits, inner_bits, outer_bits;
  Axis axes[resize::kMaxAxes];
};

template <class Source, class Target>
struct CooperativeResize {
  static constexpr const char* kFamily = "cooperative_resize";
  static constexpr int kMinBlocks = 4;
  using Real = typename Source::Sum;

  struct Shared {
    double totals[kBlockThreads];
  };

  Sharing sharing;
  Source source_type;
  Target target_type;
  const typename Source::Stored* source;
  const Real* weights;
  typename Target::Stored* target;

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    double* totals = block.shared.totals;
    const int low = sharing.neighbour_bits, bits = sharing.inner_bits + sharing.outer_bits;
    const auto member_of = [&](int thread) { return thread >> low & ((1 << bits) - 1); };
    const auto output_of = [&](int thread) {
      const int place = (thread >> (low + bits) << low) + (thread & ((1 << low) - 1));
      return (int64_t{block.index()} << (kBlockBits - bits)) + place;
    };
    block.each_thread([&](int thread) {
      const int64_t output = output_of(thread);
      totals[thread] = output < sharing.outputs ? share(output, member_of(thread)) : 0;
    });
    for (int half = 1 << bits >> 1; half > 0; half /= 2) {
      block.each_thread([&](int thread) {
        if (member_of(thread) < half) totals[thread] += totals[thread + (half << low)];
      });
    }
    block.each_thread([&](int thread) {
      if (member_of(thread) > 0 || output_of(thread) >= sharing.outputs) return;
      store(target + output_of(thread), narrow(target_type, Real(totals[thread])));
    });
  }

  // One member's part of an output.
  JAXPAD_DEVICE double share(int64_t output, int member) const {
    double total = 0;
    for (int64_t combination = member >> sharing.inner_bits; combination < sharing.outer_taps;
         combination += 1 << sharing.outer_bits) {
      int64_t outputs = output, taps = combination, offset = 0, inner_output = 0;
      double weight = 1;
      for (int index = sharing.rank - 1; index >= 0; --index) {
        const Axis& axis = sharing.axes[index];
        int64_t at = axis.outputs.remainder(outputs);
        outputs = axis.outputs.quotient(outputs);
        if (index == sharing.inner) {
          inner_output = at;
          continue;
        }
        if (!axis.band.passes_through()) {
          const int64_t tap = axis.taps.remainder(taps);
          taps = axis.taps.quotient(taps);
          weight *= load(weights + axis.band.row(at) + tap);
          at = axis.band.wrapped(axis.band.first(at) + tap);
        }
        offset += at * axis.stride;
      }
      if (weight != 0)
        total += weight * line(offset, inner_output, member & ((1 << sharing.inner_bits) - 1));
    }
    return total;
  }

  JAXPAD_DEVICE double line(int64_t offset, int64_t output, int64_t tap) const {
    const Axis& axis = sharing.axes[sharing.inner];
    const int64_t first = axis.band.wrapped(axis.band.first(output)),
                  step = 1 << sharing.inner_bits;
    const Real* row = weights + axis.band.row(output);
    double total = 0;
    while (tap < axis.band.taps) {
      Real sum = 0;
      const int terms =
          lesser<int64_t>((axis.band.taps - tap + step - 1) >> sharing.inner_bits, kGroup);
      JAXPAD_DEVICE_UNROLL(4)
      for (int term = 0; term < terms; ++term, tap += step) {
        const int64_t input = first + tap - (first + tap < axis.band.size ? 0 : axis.band.size);
        const Real weight = load(row + tap);
        const Real next =
            std::fma(widen(source_type, load(source + offset + input * axis.stride)), weight, sum);
        sum = weight != 0 ? next : sum;
      }
      total += sum;
    }
    return total;
  }
};

Sharing share_outputs(const resize::Plan& plan) {
  Sharing sharing{int(plan.axes.size()), -1, plan.target_elements, 1, 0, 0, 0, {}};
  int64_t stride = 1;
  for (int index = sharing.rank - 1; index >= 0; stride *= plan.axes[index--].size) {
    const resize::Band& band = plan.axes[index];
    sharing.axes[index] = {DeviceBand(band), Divisor<int64_t>(band.outputs),
                           Divisor<int64_t>(greater<int64_t>(band.taps, 1)), stride};
    if (band.passes_through()) continue;
    if (sharing.inner < 0) {
      sharing.inner = index;
    } else {
      sharing.outer_taps *= band.taps;
    }
  }
  const Axis& inner = sharing.axes[sharing.inner];
  const auto floor_bits = [](int64_t count) { return int(std::bit_width(uint64_t(count) / 2)); };
  sharing.neighbour_bits = floor_bits(lesser<int64_t>(inner.stride, kWarpThreads));
  const int bits = lesser(floor_bits(inner.band.taps * sharing.outer_taps / kMinTermsPerThread),
                          kBlockBits - sharing.neighbour_bits);
  sharing.inner_bits = lesser(bits, floor_bits(inner.band.taps / kMinTermsPerThread));
  sharing.outer_bits = bits - sharing.inner_bits;
  return sharing;
}

}  // namespace

void launch_cooperative_resize(const resize::Plan& plan, const Buffers& buffers,
                               const LaunchContext& context) {
  const Sharing sharing = share_outputs(plan);
  const int64_t per_block = kBlockThreads >> (sharing.inner_bits + sharing.outer_bits);
  visit_weighted_sum(plan.source, [&]<class Source>(Source source) {
    using Target = decltype(result_accumulator(source));
    launch(
        CooperativeResize<Source, Target>{
            sharing, source, result_accumulator(source),
            static_cast<const typename Source::Stored*>(buffers.source),
            static_cast<const typename Source::Sum*>(buffers.extra),
            static_cast<typename Target::Stored*>(buffers.target)},
        ceil_div(sharing.outputs, per_block), context);
  });
}

}  // namespace jaxpad::cuda
