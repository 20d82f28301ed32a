// Where a launch runs, and what memory it may touch.
#pragma once

#include <array>
#include <cstddef>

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

}  // namespace jaxpad::cuda
