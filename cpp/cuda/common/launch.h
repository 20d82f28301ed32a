// Runs a kernel on the device, or in a replay build on the host.
//
// A kernel is a struct of its parameters, with:
//   kFamily                 its family's name
//   kMinBlocks              how many blocks must fit a multiprocessor, which caps its registers
//   Shared                  its shared memory
//   operator()(block)       its body: calls of block.each_thread(), with a barrier between them
// Only shared memory carries a thread's values from one such phase to the next.
#pragma once

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>

#include "cuda/common/context.h"
#include "cuda/common/memory.h"
#include "cuda/common/tuning.h"

#ifdef JAXPAD_REPLAY
#include "replay/grid.h"
#else
#include <cuda_runtime.h>
#endif

namespace jaxpad::cuda {

struct NoSharedMemory {};

// A thread's place in a shared array. One spare slot after every 32 avoids bank conflicts at
// strides that are powers of two.
inline constexpr int kThreadSlots = kBlockThreads + kBlockThreads / kWarpThreads;
JAXPAD_INLINE unsigned slot(unsigned thread) { return thread + thread / kWarpThreads; }

#ifndef JAXPAD_REPLAY

template <class Shared>
class DeviceBlock {
 public:
  Shared& shared;

  JAXPAD_DEVICE explicit DeviceBlock(Shared& memory) : shared(memory) {}

  JAXPAD_DEVICE int index() const { return blockIdx.x; }

  template <class Phase>
  JAXPAD_DEVICE void each_thread(Phase phase) {
    if (started_) __syncthreads();
    started_ = true;
    phase(static_cast<int>(threadIdx.x));
  }

  // A phase that returns whether any thread returned true.
  template <class Phase>
  JAXPAD_DEVICE bool any_thread(Phase phase) {
    bool found;
    each_thread([&](int thread) { found = phase(thread); });
    started_ = false;  // the vote is a barrier
    return __syncthreads_or(found);
  }

 private:
  bool started_ = false;
};

template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, Kernel::kMinBlocks)
    entry(const __grid_constant__ Kernel kernel) {
  // Bytes, because a __shared__ variable cannot have default values.
  using Shared = typename Kernel::Shared;
  alignas(Shared) __shared__ unsigned char memory[sizeof(Shared)];
  DeviceBlock block(*reinterpret_cast<Shared*>(memory));
  kernel(block);
}

// Lists the kernel when the module is imported, if any launch() of it was compiled.
template <class Kernel>
inline const void* const kEntry =
    all_kernels.emplace_back(reinterpret_cast<const void*>(entry<Kernel>));

#endif

template <class Kernel>
void launch(const Kernel& kernel, int64_t blocks, const LaunchContext& context) {
  // CUDA's limits on every architecture from sm_70 on, since CUDA 12.1.
  static_assert(sizeof(Kernel) <= 32764 && std::is_trivially_copyable_v<Kernel>);
  static_assert(sizeof(typename Kernel::Shared) <= 48 * 1024);
  static_assert(kBlockThreads <= 1024);
  if (blocks < 1 || blocks > std::numeric_limits<int32_t>::max()) {
    throw std::runtime_error("jaxpad: CUDA cannot launch " + std::to_string(blocks) + " blocks");
  }
#ifdef JAXPAD_REPLAY
  replay::run_grid(kernel, static_cast<int>(blocks), context);
#else
  void* arguments[] = {const_cast<Kernel*>(&kernel)};
  const cudaError_t error = cudaLaunchKernel(kEntry<Kernel>, dim3(static_cast<unsigned>(blocks)),
                                             dim3(kBlockThreads), arguments, 0, context.stream);
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string("jaxpad: the ") + Kernel::kFamily +
                             " kernel failed to launch: " + cudaGetErrorString(error));
  }
#endif
}

// Calls visit(std::integral_constant<int, value>) for a power of two in [kLeast, kMost].
#ifdef __CUDACC__
#pragma nv_exec_check_disable  // `visit` runs wherever its caller does
#endif
template <int kLeast, int kMost, class Visit>
JAXPAD_INLINE void visit_power_of_two(int value, Visit visit) {
  if constexpr (kLeast < kMost) {
    if (value > kLeast) return visit_power_of_two<2 * kLeast, kMost>(value, visit);
  }
  visit(std::integral_constant<int, kLeast>{});
}

}  // namespace jaxpad::cuda
