// Where a launch runs, and what memory it may touch.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

struct CUstream_st;

namespace jaxpad::cuda {

using Stream = CUstream_st*;

struct Extent {
  const void* data = nullptr;
  size_t bytes = 0;
};

// Only the replay reads the extents: it checks every access against them.
struct LaunchContext {
  Stream stream;
  std::array<Extent, 4> readable;
  Extent writable;
};

// The entry point of every kernel in the module, to load them before any is launched.
inline constinit std::vector<const void*> all_kernels;

}  // namespace jaxpad::cuda
