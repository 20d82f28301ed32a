// Kernels by request. XLA shows a handler its shapes only when it runs, so they are kept here.
#pragma once

#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <unordered_map>

#include "cpu/codegen/kernel.h"

namespace jaxpad::cpu {

class KernelCache {
 public:
  explicit KernelCache(int64_t most_bytes = kMaxCacheBytes) : most_bytes_(most_bytes) {}

  // Checks and compiles a request that is new. Safe to call from any thread.
  std::shared_ptr<const Kernel> find(const Request& request, const Interpreter& isa);

 private:
  const int64_t most_bytes_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Kernel>> kernels_;
  int64_t bytes_ = 0;
  std::minstd_rand random_;
};

}  // namespace jaxpad::cpu
