// A loop over many shapes must find its kernels again.
#include <stdexcept>

#include "check.h"
#include "cpu/runtime/kernel_cache.h"

namespace jaxpad::test {
namespace {

using namespace cpu;
constexpr int kShapes = 40;

// A fold at stride 1.
std::shared_ptr<const Kernel> find_fold(KernelCache& cache, int64_t taps, int64_t positions) {
  const int64_t map[] = {int64_t(Kind::kWindow), 1, 1, 1, 0, int64_t(Mode::kConstant)};
  const int64_t cells[] = {positions, taps}, image[] = {positions + taps - 1};
  constexpr Element kType = Element::kF32;
  return cache.find({int64_t(Operation::kSum), map, {kType, cells}, {kType, image}, {kType, {}}},
                    JAXPAD_CHOSEN_ISA(kInterpreter));
}

struct Laps {
  double hit_rate = 0;  // after the first lap
  int64_t bytes = 0;    // of the kernels that the cache still holds
};

Laps run_laps(KernelCache&& cache, int64_t taps) {
  constexpr int kLaps = 6;
  std::weak_ptr<const Kernel> kernels[kShapes];
  Laps laps;
  for (int call = 0; call < kLaps * kShapes; ++call) {
    std::weak_ptr<const Kernel>& kernel = kernels[call % kShapes];
    const auto before = kernel.lock(), found = find_fold(cache, taps, 4 * taps + call % kShapes);
    laps.hit_rate += found == before;
    kernel = found;
  }
  laps.hit_rate /= (kLaps - 1) * kShapes;
  for (const auto& kernel : kernels) laps.bytes += kernel.expired() ? 0 : kernel.lock()->bytes();
  return laps;
}

}  // namespace

void check_cache() {
  const Laps wide = run_laps(KernelCache(), 2048);
  if (wide.hit_rate < 1) throw std::logic_error("a repeated fold was compiled again");
  if (wide.bytes > kShapes << 14) throw std::logic_error("a wide fold's kernel is large");

  const int64_t most_bytes = run_laps(KernelCache(), 8).bytes * 0.9;
  const Laps crowded = run_laps(KernelCache(most_bytes), 8);
  if (crowded.bytes > most_bytes) throw std::logic_error("the cache passed its limit");
  if (crowded.hit_rate < 0.5) throw std::logic_error("a loop that nearly fits mostly missed");
}

}  // namespace jaxpad::test
