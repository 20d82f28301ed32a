// Checks each global access of a replayed launch.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "cuda/common/context.h"

namespace jaxpad::cuda::replay {

inline constinit thread_local LaunchContext running = {};

inline void check_access(const void* pointer, size_t bytes, size_t alignment, bool is_store) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (address % alignment != 0) throw std::logic_error("jaxpad: replay: a misaligned access");
  const auto lies_in = [&](const Extent& extent) {
    const auto begin = reinterpret_cast<uintptr_t>(extent.data);
    return address >= begin && address + bytes <= begin + extent.bytes;
  };
  if (is_store && lies_in(running.writable)) return;
  for (const Extent& extent : running.readable) {
    if (!is_store && lies_in(extent)) return;
  }
  throw std::logic_error("jaxpad: replay: an access outside its buffer");
}

}  // namespace jaxpad::cuda::replay
