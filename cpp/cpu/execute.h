// Runs a program over its whole target, on as many threads as its size pays for.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "cpu/threading.h"
#include "cpu/tuning.h"
#include "cpu/walk.h"

namespace jaxpad::cpu {

// Only advice: where the system declines, the writes take more page faults and are as right.
inline void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < kMinHugePageBytes) return;
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(data) % getpagesize();
  madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

template <class Pool>
void execute(Pool& pool, const Program& program, const Buffers& buffers,
             int64_t min_bytes_per_task = kMinBytesPerTask) {
  const Plan& plan = program.geometry.plan;
  const int64_t lines = program.code.layout.lines();
  if (lines == 0) return;
  advise_huge_pages(buffers.target, target_bytes(plan));

  const int64_t most_tasks = std::min(lines, traffic_bytes(plan) / min_bytes_per_task);
  const int64_t threads = most_tasks > 1 ? std::min(pool.num_threads(), most_tasks) : 1;
  if (threads <= 1) return walk(program, buffers, 0, lines);
  const int64_t task_lines = ceil_div(lines, std::min(most_tasks, threads * kTasksPerThread));
  run_tasks(pool, threads, ceil_div(lines, task_lines), [&](int64_t task) {
    walk(program, buffers, task * task_lines, std::min(lines, (task + 1) * task_lines));
  });
}

}  // namespace jaxpad::cpu
