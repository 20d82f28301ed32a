// Collects the target's bytes, so that whole cache lines can go to memory past the caches.
//
// An ordinary store first reads the cache line that it overwrites, which is a third of a copy's
// traffic. A streaming store does not, but it must be aligned, and lines are not.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "cpu/tuning.h"

namespace jaxpad::cpu {

// The kernel appends to `bytes`, and empties it each time that kOutletBytes are there. It uses no
// member function: each instruction set needs code of its own.
struct Outlet {
  alignas(kCacheLineBytes) uint8_t bytes[kOutletBytes + kCacheLineBytes];
  // bytes[i] belongs at address + i, for i in [begin, end). `begin` lies in the first cache line.
  uintptr_t address = 0;
  size_t begin = 0, end = 0;

  // The next byte belongs at `target`.
  void seek(uint8_t* target) {
    const auto next = reinterpret_cast<uintptr_t>(target);
    if (next == address + end) return;
    drain();
    begin = end = next % kCacheLineBytes;
    address = next - begin;
  }

  ~Outlet() {
    if (address == 0) return;
    drain();
    std::atomic_thread_fence(std::memory_order_seq_cst);  // streaming stores keep no order
  }

 private:
  void drain() const {
    if (end > begin) memcpy(reinterpret_cast<void*>(address + begin), bytes + begin, end - begin);
  }
};

}  // namespace jaxpad::cpu
