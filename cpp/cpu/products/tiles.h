// Computes tiles of a window product: stages each chunk, multiplies, and writes the sums.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/products/tiling.h"
#include "cpu/runtime/pages.h"
#include "cpu/runtime/threading.h"

namespace jaxpad::products::cpu {

// Most of the second-level cache of a core that has AVX2 alone.
inline constexpr int64_t kTileBytes = 384 << 10;
// Waking a thread takes about as long as a tile, so each should have more than one.
inline constexpr int64_t kMinChunksPerThread = 2;
// Enough tasks to even out a thread that starts late, and few enough that each streams for long.
inline constexpr int64_t kTasksPerThread = 3;

// A number counts the parts of each tile in turn.
void run_tiles(const Tiling& tiling, const Arrays& arrays, int64_t begin, int64_t end);

// The last argument lets a test cut small arrays.
template <class Pool>
void execute(Pool& pool, const Plan& plan, const Arrays& arrays, int64_t tile_bytes = kTileBytes) {
  const Tiling tiling = make_tiling(plan, tile_bytes);
  jaxpad::cpu::advise_huge_pages(arrays[plan.target],
                                 plan.sizes[plan.target] * byte_width(plan.elements[plan.target]));
  const int64_t count = tiling.tiles * plan.parts;
  const int64_t most = std::min(count, tiling.tiles * tiling.chunks / kMinChunksPerThread);
  const int64_t threads = most > 1 ? std::min<int64_t>(pool.num_threads(), most) : 1;
  if (threads <= 1) return run_tiles(tiling, arrays, 0, count);
  const int64_t each = ceil_div(count, threads * kTasksPerThread);
  jaxpad::cpu::run_tasks(pool, threads, ceil_div(count, each), [&](int64_t task) {
    run_tiles(tiling, arrays, task * each, std::min(count, (task + 1) * each));
  });
}

}  // namespace jaxpad::products::cpu
