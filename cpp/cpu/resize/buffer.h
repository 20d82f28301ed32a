// Scratch memory that is aligned for vectors and, unlike a std::vector, is not cleared.
#pragma once

#include <cstdint>
#include <memory>

#include "cpu/tuning.h"

namespace jaxpad::resize::cpu {

template <class T>
class Buffer {
 public:
  // Keeps no contents when it grows.
  T* reserve(int64_t count) {
    if (count > capacity_) {
      memory_ = std::make_unique_for_overwrite<uint8_t[]>(count * sizeof(T) + kAlignment);
      capacity_ = count;
    }
    return data();
  }

  T* data() const {
    return reinterpret_cast<T*>(memory_.get() +
                                -reinterpret_cast<uintptr_t>(memory_.get()) % kAlignment);
  }

  void release_if_above(int64_t count) {
    if (capacity_ > count) *this = {};
  }

 private:
  static constexpr size_t kAlignment = jaxpad::cpu::kCacheLineBytes;
  std::unique_ptr<uint8_t[]> memory_;
  int64_t capacity_ = 0;
};

}  // namespace jaxpad::resize::cpu
