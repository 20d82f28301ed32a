#include "cuda/replay/grid.h"

#include <mutex>
#include <random>

namespace jaxpad::cuda::replay {
namespace {

std::mutex mutex;
std::map<std::pair<std::string, std::string>, int64_t> counts;
Launch last;

Extent extent(const void* data, int64_t elements, int width) {
  return {reinterpret_cast<uintptr_t>(data), static_cast<uintptr_t>(elements * width)};
}

Traffic sample(int blocks, int samples, const std::function<void(int)>& run_block) {
  Traffic traffic;
  traffic.source.extent = monitor.source, traffic.target.extent = monitor.target;
  std::vector<Access> trace;
  monitor.trace = &trace;
  // At random within even strata: an even stride could fall in step with the shape.
  std::minstd_rand random;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t begin = i * blocks / samples, end = (i + 1) * blocks / samples;
    trace.clear();
    const int block = static_cast<int>(begin + random() % (end - begin));
    run_block(block);
    traffic.add_block(block, trace);
  }
  monitor.trace = nullptr;
  return traffic;
}

}  // namespace

std::map<std::pair<std::string, std::string>, int64_t> launch_counts() {
  const std::lock_guard lock(mutex);
  return counts;
}

Launch last_launch() {
  const std::lock_guard lock(mutex);
  return last;
}

void run_blocks(Launch launch, const Call& call, const std::function<void(int)>& run_block) {
  const auto& [plan, buffers, stream] = call;
  const int width = byte_width(plan.source_type);
  monitor = {extent(buffers.source, plan.source_elements(), width),
             extent(buffers.extra, is_weighted(plan.operation) ? plan.weight_elements : 1,
                    plan.extra_width()),
             extent(buffers.target, plan.target_elements(), byte_width(plan.target_type))};
  if (const int samples = sampled_blocks; samples > 0) {
    launch.traffic = sample(launch.blocks, lesser(samples, launch.blocks), run_block);
  } else {
    memset(buffers.target, kPoison, monitor.target.bytes);
    for (int block = 0; block < launch.blocks; ++block) run_block(block);
  }
  const std::lock_guard lock(mutex);
  ++counts[{launch.family, launch.kernel}];
  last = std::move(launch);
}

}  // namespace jaxpad::cuda::replay
