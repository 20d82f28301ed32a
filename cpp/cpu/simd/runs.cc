// Plain loops, which the compiler turns into vector code.
#include "cpu/simd/runs.h"

#include "core/accumulate.h"

namespace jaxpad::cpu::JAXPAD_ISA {
namespace {

template <class Sum>
using Total = std::conditional_t<std::is_integral_v<Sum>, uint64_t, double>;

template <bool kIsWeighted, class Accumulator>
void add(Accumulator accumulator, const Run run) {
  using Sum = typename Accumulator::Sum;
  const auto totals = static_cast<Total<Sum>*>(run.totals);
  const auto terms = static_cast<const typename Accumulator::Stored*>(run.terms) + run.first_term;
  const auto term = [&](int64_t i, int64_t weight) __attribute__((always_inline)) {
    const Sum value = accumulator.template widen<Sum>(typename Accumulator::Bits{terms[i]});
    return kIsWeighted ? value * static_cast<const Sum*>(run.weights)[run.first_weight + weight]
                       : value;
  };
  const int64_t channels = run.channels, weight_step = kIsWeighted ? run.weight_step : 0;
  const bool is_dense = run.total_step == channels && run.term_step == channels;
  if (kIsWeighted && is_dense && channels == 1 && weight_step == 1) {
#pragma omp simd
    for (int64_t i = 0; i < run.count; ++i) totals[i] += term(i, i);
  } else if (is_dense && weight_step == 0) {
#pragma omp simd
    for (int64_t i = 0; i < run.count * channels; ++i) totals[i] += term(i, 0);
  } else if (channels < 8) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t i = 0; i < run.count; ++i) {
        totals[i * run.total_step + c] += term(i * run.term_step + c, i * weight_step);
      }
    }
  } else {
    for (int64_t i = 0; i < run.count; ++i) {
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        totals[i * run.total_step + c] += term(i * run.term_step + c, i * weight_step);
      }
    }
  }
}

template <class Accumulator>
void round(Accumulator accumulator, Tile tile) {
  using Sum = typename Accumulator::Sum;
  if (tile.target_step == tile.channels && !tile.divisors) {
    tile.channels *= tile.count, tile.count = 1;
  }
  for (int64_t i = 0; i < tile.count; ++i) {
    const auto totals = static_cast<const Total<Sum>*>(tile.totals) + i * tile.channels;
    const auto target =
        static_cast<typename Accumulator::Stored*>(tile.target) + i * tile.target_step;
    const double divisor = tile.divisors ? static_cast<const double*>(tile.divisors)[i] : 1;
#pragma omp simd
    for (int64_t c = 0; c < tile.channels; ++c) {
      Total<Sum> total = totals[c];
      if constexpr (std::is_same_v<Accumulator, BoolSum>) total = total != 0;
      if constexpr (!std::is_integral_v<Sum>) total = weighted_mean(total, divisor);
      target[c] = accumulator.template narrow<typename Accumulator::Bits>(static_cast<Sum>(total));
    }
  }
}

}  // namespace

void add_run(Element type, const Run& run) {
  if (run.weights) {
    visit_weighted_sum(type, [&](auto accumulator) { add<true>(accumulator, run); });
  } else {
    visit_plain_sum(type, [&](auto accumulator) { add<false>(accumulator, run); });
  }
}

void add_totals(bool is_float, void* to, const void* from, int64_t count) {
  const auto add = [&]<class T>(T) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] += static_cast<const T*>(from)[i];
  };
  is_float ? add(double{}) : add(uint64_t{});
}

void round_totals(const Plan& plan, const Tile& tile) {
  visit_plain_sum(plan.target_type, [&](auto accumulator) { round(accumulator, tile); });
}

}  // namespace jaxpad::cpu::JAXPAD_ISA
