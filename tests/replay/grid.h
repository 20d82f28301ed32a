// Runs a launch's blocks and threads one after another on the host.
#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <typeinfo>

#include "cuda/common/tuning.h"
#include "replay/monitor.h"

namespace jaxpad::cuda::replay {

// Fills what a kernel must write before anything reads it.
inline constexpr int kPoison = 0xa5;

// A kernel's family, and its type as the compiler mangles it.
using KernelName = std::pair<std::string, std::string>;

// Since the process began.
std::map<KernelName, int64_t> launch_counts();

void run_blocks(const KernelName& name, int blocks, const LaunchContext& context,
                const std::function<void(int)>& run_block);

template <class Shared>
class HostBlock {
 public:
  Shared shared;

  explicit HostBlock(int index) : index_(index) {
    memset(static_cast<void*>(&shared), kPoison, sizeof shared);
  }

  int index() const { return index_; }

  // Odd blocks run backwards, so a thread that needs another's work in the same phase goes wrong.
  template <class Phase>
  void each_thread(Phase phase) {
    for (int i = 0; i < kBlockThreads; ++i) {
      phase(index_ % 2 == 0 ? i : kBlockThreads - 1 - i);
    }
  }

  template <class Phase>
  bool any_thread(Phase phase) {
    bool found = false;
    each_thread([&](int thread) { found |= phase(thread); });
    return found;
  }

 private:
  int index_;
};

template <class Kernel>
void run_grid(const Kernel& kernel, int blocks, const LaunchContext& context) {
  run_blocks({Kernel::kFamily, typeid(Kernel).name()}, blocks, context, [&](int index) {
    HostBlock<typename Kernel::Shared> block(index);
    kernel(block);
  });
}

}  // namespace jaxpad::cuda::replay
