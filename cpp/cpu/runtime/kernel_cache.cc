#include "cpu/runtime/kernel_cache.h"

namespace jaxpad::cpu {

std::shared_ptr<const Kernel> KernelCache::find(const Request& request, const Interpreter& isa) {
  thread_local std::string key;  // reused, so that a hit allocates nothing
  const auto append = [](std::span<const int64_t> numbers) {
    key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
  };
  key.clear();
  append({{request.operation, reinterpret_cast<intptr_t>(&isa)}});
  for (const ArrayType* array : {&request.source, &request.target, &request.extra}) {
    append({{static_cast<int64_t>(array->element), std::ssize(array->dims)}}), append(array->dims);
  }
  append(request.map);

  std::unique_lock lock(mutex_);
  if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
  lock.unlock();
  const auto kernel = std::make_shared<const Kernel>(make_plan(request), isa);
  lock.lock();
  // Evicts at random. Evicting the oldest would miss every time in a loop that does not quite fit.
  while (!kernels_.empty() && bytes_ + kernel->bytes() > most_bytes_) {
    const auto victim = std::next(kernels_.begin(), random_() % kernels_.size());
    bytes_ -= victim->second->bytes();
    kernels_.erase(victim);
  }
  if (kernels_.emplace(key, kernel).second) bytes_ += kernel->bytes();
  return kernel;
}

}  // namespace jaxpad::cpu
