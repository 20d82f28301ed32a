// Runs a kernel over its whole target, on as many threads as its size pays for.
#pragma once

#include <algorithm>
#include <cstring>

#include "cpu/runtime/pages.h"
#include "cpu/runtime/scatter.h"
#include "cpu/runtime/threading.h"
#include "cpu/runtime/walk.h"

namespace jaxpad::cpu {

// Calls run(begin, end) for ranges that make up [0, items), at most `most_tasks` of them.
template <class Pool, class Run>
void share(Pool& pool, int64_t items, int64_t most_tasks, const Run& run) {
  most_tasks = std::min(most_tasks, items);
  const int64_t threads = most_tasks > 1 ? std::min(pool.num_threads(), most_tasks) : 1;
  if (threads <= 1) return run(0, items);
  const int64_t each = ceil_div(items, std::min<int64_t>(most_tasks, threads * kTasksPerThread));
  run_tasks(pool, threads, ceil_div(items, each),
            [&](int64_t task) { run(task * each, std::min(items, (task + 1) * each)); });
}

// The last two arguments let a test share and stream small arrays.
template <class Pool>
void execute(Pool& pool, const Kernel& kernel, Buffers buffers,
             int64_t min_bytes_per_task = kMinBytesPerTask, bool always_streams = false) {
  const Geometry& geometry = kernel.geometry;
  const int64_t target_bytes = geometry.target_bytes(), traffic_bytes = geometry.traffic_bytes();
  if (target_bytes == 0) return;
  advise_huge_pages(buffers.target, target_bytes);
  int64_t most_tasks = traffic_bytes / min_bytes_per_task;
  if (kernel.scatters) {
    const Scatter scatter(geometry, buffers, most_tasks > 1 ? pool.num_threads() : 1);
    return share(pool, scatter.tiles(), most_tasks,
                 [&](int64_t begin, int64_t end) { scatter.write_tiles(begin, end); });
  }

  // The interpreter loads whole vectors of the fill or the weights.
  CacheLine fill;
  std::vector<uint8_t> weights;
  const auto extra = static_cast<const uint8_t*>(buffers.extra);
  const int width = geometry.plan.extra_width();
  if (is_weighted(geometry.plan.operation)) {
    weights.resize(geometry.plan.weight_elements * width + kCacheLineBytes);
    std::copy_n(extra, weights.size() - kCacheLineBytes, weights.begin());
    buffers.extra = weights.data();
  } else {
    for (int i = 0; i < kCacheLineBytes; ++i) fill.bytes[i] = extra[i & (width - 1)];
    buffers.extra = fill.bytes;
  }
  const Stores stores =
      always_streams || is_worth_streaming(buffers.target, target_bytes, traffic_bytes)
          ? streaming_stores(kernel, buffers.target)
          : Stores::kOrdinary;
  if (most_tasks > 1 && kernel.lookahead.dim >= 0) {
    most_tasks = std::min(most_tasks, std::max(kernel.lookahead.units / kMinUnitsPerTask,
                                               pool.num_threads() * kMinTasksPerThread));
  }
  // In whole blocks, where that leaves enough to share.
  const int64_t lines = shared_lines(kernel),
                each = lines >= most_tasks * kBlockLines ? kBlockLines : 1;
  share(pool, ceil_div(lines, each), most_tasks, [&](int64_t begin, int64_t end) {
    walk(kernel, buffers, stores, begin * each, std::min(end * each, lines));
  });
}

}  // namespace jaxpad::cpu
