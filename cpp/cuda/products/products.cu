// Each thread sums its outputs straight from global memory. Neighbouring windows overlap, so L1
// holds a block's tile and halo, with no copy and no barrier.
#include <cmath>

#include "cuda/common/conversions.h"
#include "cuda/common/launch.h"
#include "cuda/products/products.h"
#include "cuda/products/walk.h"

namespace jaxpad::products::cuda {
namespace {

using namespace jaxpad::cuda;

// Calls visit(accumulator) with the conversions between an element and a Sum.
#ifdef __CUDACC__
#pragma nv_exec_check_disable  // `visit` runs wherever its caller does
#endif
template <class Sum, class Visit>
JAXPAD_INLINE void visit_element(Element element, Visit visit) {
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

template <class First, class Second, class Index, Packing kPacking, int kRepeats>
struct WindowProduct {
  using Sum = typename First::Sum;
  // The kernels with 64-bit indices also take the longest sums.
  using Total = std::conditional_t<sizeof(Index) == 8, TotalOf<Sum>, Sum>;
  using Offset = cuda::Offset<Index>;
  static constexpr int kLanes =
      kPacking == Packing::kNone ? 1 : kWidestAccess / sizeof(typename First::Stored);
  static constexpr int kSecondLanes = kPacking == Packing::kFirst ? 1 : kLanes;
  static constexpr int kOutputs = kPacking == Packing::kTerms || kLanes == 1 ? kRepeats : kLanes;
  // The terms whose loads are in flight together. Windows are often multiples of three.
  static constexpr int kBatch = kPacking == Packing::kTerms ? (kRepeats > 3 ? 1 : 2) : 3;
  using FirstBits = Unit<sizeof(typename First::Stored) * kLanes>;
  using SecondBits = Unit<sizeof(typename Second::Stored) * kSecondLanes>;

  static constexpr const char* kFamily = "window_product";
  static constexpr int kMinBlocks = sizeof(Index) == 8 ? 2 : kOutputs > 5 ? 3 : 4;

  // The outputs of an item are `count` elements, a fixed step apart.
  struct Outputs {
    Offset target;
    int count;
  };

  struct Shared {
    Total totals[kOutputs][kBlockThreads + 1];
    Outputs outputs[kBlockThreads];
  };

  // The summed axes come first, innermost first. The last axis is that of the repeats, if any.
  DeviceAxis<Index> axes[kMaxAxes + 1];
  Digit<Index> segment_digits[kMaxAxes];
  int rank, summed_count, near_bits, far_bits, run_bits;
  Divisor<Index> rereads, blocks_per_part;
  Index distinct, segments, segment_terms, segments_per_chain, parts;
  bool repeats_taps;
  Index repeat_size;
  Offset output_step;
  Element target_element;
  const typename First::Stored* first;
  const typename Second::Stored* second;
  void* target;

  // Where an item's terms start, on the axes that are not summed.
  struct Origin {
    Offset first = 0, second = 0;
    bool is_fill = false, has_terms = true;

    JAXPAD_DEVICE void add(const DeviceAxis<Index>& axis, const Walk<Index>& walk, Index term) {
      has_terms &= term < walk.terms;
      const Index index = axis.boundary.read(walk.coordinate + term * axis.coordinate_step);
      is_fill |= index == kFill;
      first += index * axis.first_stride, second += walk.second + term * axis.second_step;
    }
  };

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    Shared& shared = block.shared;
    block.each_thread([&](int thread) { sum_item(shared, block.index(), thread); });
    if (near_bits + far_bits > 0) block.each_thread([&](int thread) { sum_team(shared, thread); });
  }

  JAXPAD_DEVICE void sum_item(Shared& shared, Index block, int thread) const {
    const int item_bits = kBlockBits - near_bits - far_bits;
    const Index part = blocks_per_part.quotient(block);
    const Index slot = ((block - part * blocks_per_part.value()) << item_bits) +
                       (thread >> near_bits & ((1 << item_bits) - 1));
    const Index runs = rereads.quotient(slot >> run_bits);
    const Index low = (runs << run_bits) + (slot & ((1 << run_bits) - 1));
    const bool has_team = near_bits + far_bits > 0;
    if (low >= distinct) {
      if (has_team) shared.outputs[thread].count = 0;
      return;
    }
    const Index item = low + ((slot >> run_bits) - runs * rereads.value()) * distinct;

    Outputs outputs{Offset(part), kOutputs};
    Origin origin;
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0; i < rank; ++i) {
      outputs.target += axes[i].target(item);
      if (i >= summed_count) origin.add(axes[i], axes[i].walk(item), 0);
    }
    Index repeats[kRepeats] = {};
    if constexpr (kRepeats > 1) locate_repeats(item, origin, outputs, repeats);

    Sum sums[kOutputs] = {};
    bool has_totals = false;
    const auto add_to_totals = [&] {
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kOutputs; ++i) {
        Total& total = shared.totals[i][thread];
        total = has_totals ? total + sums[i] : sums[i], sums[i] = 0;
      }
      has_totals = true;
    };
    const Walk<Index> inner = axes[0].walk(item);
    const Index near = thread & ((1 << near_bits) - 1), far = thread >> (kBlockBits - far_bits);
    Index room = segments_per_chain;
    JAXPAD_DEVICE_UNROLL(1)
    for (Index segment = (part << far_bits) + far; segment < segments;
         segment += parts << far_bits) {
      if (room-- == 0) add_to_totals(), room = segments_per_chain - 1;
      Origin start = origin;
      JAXPAD_DEVICE_UNROLL(1)
      for (int i = 1; i < summed_count; ++i) {
        start.add(axes[i], axes[i].walk(item), segment_digits[i].of(segment));
      }
      if (!start.has_terms) continue;
      const Index begin = segment_digits[0].of(segment) * segment_terms;
      add_segment(start, inner, begin + near, lesser(begin + segment_terms, inner.terms), repeats,
                  sums);
    }

    if (has_team) {
      add_to_totals(), shared.outputs[thread] = outputs;
      return;
    }
    if (has_totals) {
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kOutputs; ++i) sums[i] = shared.totals[i][thread] + sums[i];
    }
    write(outputs, sums);
  }

  // Each repeat's offset in the first operand. A negative one reads the fill.
  JAXPAD_DEVICE void locate_repeats(Index item, Origin& origin, Outputs& outputs,
                                    Index (&repeats)[kRepeats]) const {
    const DeviceAxis<Index>& axis = axes[kMaxAxes];
    const Digit<Index>& digit = repeats_taps ? axis.tap : axis.position;
    const Walk<Index> walk = axis.walk(item);
    const Index step = digit.size.value() * (repeats_taps ? axis.rule.dilation : 1);
    origin.second += walk.second, outputs.target += axis.target(item);
    outputs.count = digit.size.quotient(repeat_size - 1 - digit.of(item)) + 1;
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kRepeats; ++i) {
      const Index index =
          i < outputs.count ? axis.boundary.read(walk.coordinate + i * step) : kFill;
      repeats[i] = index == kFill ? -1 : Index(index * axis.first_stride);
    }
  }

  JAXPAD_DEVICE void add_segment(const Origin& start, const Walk<Index>& inner, Index term,
                                 Index end, const Index (&repeats)[kRepeats],
                                 Sum (&sums)[kOutputs]) const {
    JAXPAD_DEVICE_UNROLL(1)
    for (; term < end; term += kBatch << near_bits) {
      Origin terms[kBatch];
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch; ++i) {
        terms[i] = start;
        terms[i].add(axes[0], {inner.coordinate, inner.second, end}, term + (i << near_bits));
      }
      // As words, or each 16-bit lane would take a register.
      FirstBits firsts[kBatch][kRepeats] = {};
      SecondBits seconds[kBatch] = {};
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch; ++i) {
        const Origin& at = terms[i];
        if (at.has_terms) {
          seconds[i] = load(reinterpret_cast<const SecondBits*>(advance(second, Index(at.second))));
        }
        if (!at.has_terms || at.is_fill) continue;
        const auto* const row = advance(first, Index(at.first));
        JAXPAD_DEVICE_UNROLL()
        for (int r = 0; r < kRepeats; ++r) {
          if (repeats[r] < 0) continue;
          firsts[i][r] = load(reinterpret_cast<const FirstBits*>(advance(row, repeats[r])));
        }
      }
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch; ++i) {
        JAXPAD_DEVICE_UNROLL()
        for (int lane = 0; lane < kLanes; ++lane) {
          const Sum factor = widen_lane(Second{}, seconds[i], lane % kSecondLanes);
          JAXPAD_DEVICE_UNROLL()
          for (int r = 0; r < kRepeats; ++r) {
            Sum& sum = sums[kPacking == Packing::kTerms ? r : r + lane];
            sum = multiply_add(widen_lane(First{}, firsts[i][r], lane), factor, sum);
          }
        }
      }
    }
  }

  JAXPAD_DEVICE void write(const Outputs& outputs, const Sum (&sums)[kOutputs]) const {
    visit_element<Sum>(target_element, [&]<class Target>(Target type) {
      auto* const to = static_cast<typename Target::Stored*>(target) + outputs.target;
      Pack<typename Target::Stored, kOutputs == kRepeats ? 8 : kOutputs> rounded;
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kOutputs; ++i) rounded[i] = narrow(type, sums[i]);
      if constexpr (kOutputs != kRepeats) {
        if (parts == 1) return store(reinterpret_cast<decltype(rounded)*>(to), rounded);
      }
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kOutputs; ++i) {
        if (i < outputs.count) store(to + i * output_step, rounded[i]);
      }
    });
  }

  // The members of a team share its outputs.
  JAXPAD_DEVICE void sum_team(const Shared& shared, int thread) const {
    const int nears = 1 << near_bits, far_step = kBlockThreads >> far_bits;
    const int leader = thread & (far_step - 1) & -nears, members = nears << far_bits;
    const Outputs outputs = shared.outputs[thread];
    for (int i = (thread & (nears - 1)) + (thread >> (kBlockBits - far_bits) << near_bits);
         i < outputs.count; i += members) {
      const auto add_up = [&](auto total) {
        for (int far = leader; far < kBlockThreads; far += far_step) {
          for (int near = 0; near < nears; ++near) total += shared.totals[i][far + near];
        }
        return Sum(total);
      };
      const Sum sum = members > kWarpThreads ? add_up(TotalOf<Sum>{}) : add_up(Total{});
      visit_element<Sum>(target_element, [&]<class Target>(Target type) {
        store(static_cast<typename Target::Stored*>(target) +
                  Offset(outputs.target + i * output_step),
              narrow(type, sum));
      });
    }
  }
};

template <class First, class Second, class Index, Packing kPacking, int kRepeats>
void launch_product(const Plan& plan, const Schedule& s, const Arrays& arrays, Stream stream) {
  WindowProduct<First, Second, Index, kPacking, kRepeats> kernel{};
  int64_t place = 1;
  for (const int number : std::span(s.summed, s.summed_count)) {
    const int64_t count = kernel.rank == 0 ? s.inner_segments : s.terms[number];
    kernel.segment_digits[kernel.rank] = {std::exchange(place, place * count), count};
    kernel.axes[kernel.rank++] = {plan, s, number};
  }
  if (kernel.rank == 0) kernel.axes[kernel.rank++] = DeviceAxis<Index>::of_one_term();
  kernel.summed_count = kernel.rank, kernel.output_step = plan.parts;
  for (int number = 0; number < plan.rank; ++number) {
    if (std::ranges::count(std::span(s.summed, s.summed_count), number)) continue;
    auto& axis =
        kernel.axes[number == s.repeat_axis ? kMaxAxes : kernel.rank++] = {plan, s, number};
    if (number != s.repeat_axis) continue;
    kernel.repeats_taps = s.repeats_taps;
    kernel.repeat_size = s.repeats_taps ? axis.rule.taps : axis.rule.positions;
    kernel.output_step = s.repeats_taps ? axis.tap.size.value() * axis.target_tap_stride
                                        : axis.position.size.value() * axis.target_stride;
  }
  const int64_t blocks = ceil_div<int64_t>(s.slots, kBlockThreads >> (s.near_bits + s.far_bits));
  kernel.near_bits = s.near_bits, kernel.far_bits = s.far_bits, kernel.run_bits = s.run_bits;
  kernel.rereads = Divisor<Index>(s.rereads), kernel.blocks_per_part = Divisor<Index>(blocks);
  kernel.distinct = s.distinct, kernel.segments = s.segments, kernel.parts = plan.parts;
  kernel.segment_terms = s.segment_terms, kernel.segments_per_chain = s.segments_per_chain;
  kernel.target_element = plan.elements[plan.target], kernel.target = arrays[plan.target];
  kernel.first = static_cast<const typename First::Stored*>(arrays[s.first]);
  kernel.second = static_cast<const typename Second::Stored*>(arrays[s.second]);
  const auto extent = [&](Operand operand) {
    return Extent{arrays[operand],
                  static_cast<size_t>(plan.sizes[operand] * byte_width(plan.elements[operand]))};
  };
  launch(kernel, blocks * plan.parts,
         {stream, {extent(s.first), extent(s.second)}, extent(plan.target)});
}

// Whether 32 bits hold every number, with room for a batch or a block that passes the end.
bool has_narrow_indices(const Plan& plan, const Schedule& schedule) {
  double largest = 2.0 * greater(schedule.slots, schedule.segments) + kBlockThreads * plan.parts;
  for (const int64_t size : plan.sizes) largest = greater<double>(largest, size);
  for (const Axis& axis : std::span(plan.axes, plan.rank)) {
    const double overrun = 8.0 * kBlockThreads * (axis.rule.stride + axis.rule.dilation);
    largest = greater(largest, largest_intermediate(DeviceAxis<int32_t>::spec(axis)) + overrun);
  }
  return largest <= tuning.narrow_index_limit;
}

// False if the product needs 64 bits, for its indices or its totals.
template <class First, class Second>
bool launch_narrow(const Plan& plan, const Arrays& arrays, Stream stream) {
  const bool may_pack =
      std::ranges::all_of(arrays, [](void* array) { return is_aligned(array, kWidestAccess); });
  const Schedule schedule =
      make_schedule(plan, may_pack ? kWidestAccess / sizeof(typename First::Stored) : 1, true);
  if (!has_narrow_indices(plan, schedule) || schedule.chains > kMaxFloat32Chains) return false;
  const auto go = [&]<Packing kPacking, int... kCounts>() {
    ((schedule.packing == kPacking && schedule.repeats == kCounts
          ? launch_product<First, Second, int32_t, kPacking, kCounts>(plan, schedule, arrays,
                                                                      stream)
          : void()),
     ...);
  };
  go.template operator()<Packing::kNone, kRepeats[0], kRepeats[1], kRepeats[2], kRepeats[3]>();
  go.template operator()<Packing::kFirst, 1>();
  if constexpr (std::is_same_v<First, Second>) {
    go.template operator()<Packing::kBoth, 1>();
    go.template operator()<Packing::kTerms, kRepeats[0], kRepeats[1], kRepeats[2], kRepeats[3]>();
  }
  return true;
}

}  // namespace

void run(const Plan& plan, const Arrays& arrays, Stream stream) {
  visit_sum_type(plan.sum, [&]<class Sum>(Sum) {
    visit_element<Sum>(plan.elements[first_operand(plan.target)], [&]<class First>(First) {
      visit_element<Sum>(plan.elements[second_operand(plan.target)], [&]<class Second>(Second) {
        // Of two dtypes, one is float32 in mixed-precision training.
        constexpr bool kIsUsual = std::is_same_v<First, Second> ||
                                  std::is_same_v<First, Float32Sum> ||
                                  std::is_same_v<Second, Float32Sum>;
        if constexpr (kIsCommon<First> && kIsUsual) {
          if (launch_narrow<First, Second>(plan, arrays, stream)) return;
        }
        launch_product<First, Second, int64_t, Packing::kNone, 1>(
            plan, make_schedule(plan, 1, false), arrays, stream);
      });
    });
  });
}

}  // namespace jaxpad::products::cuda
