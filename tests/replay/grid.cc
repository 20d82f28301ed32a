#include "replay/grid.h"

#include <mutex>

namespace jaxpad::cuda::replay {
namespace {

std::mutex mutex;
std::map<KernelName, int64_t> counts;

}  // namespace

std::map<KernelName, int64_t> launch_counts() {
  const std::lock_guard lock(mutex);
  return counts;
}

void run_blocks(const KernelName& name, int blocks, const LaunchContext& context,
                const std::function<void(int)>& run_block) {
  running = context;
  memset(const_cast<void*>(context.writable.data), kPoison, context.writable.bytes);
  for (int block = 0; block < blocks; ++block) run_block(block);
  const std::lock_guard lock(mutex);
  ++counts[name];
}

}  // namespace jaxpad::cuda::replay
