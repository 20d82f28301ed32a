// Runs a program over its whole target, on as many threads as its size pays for.
#pragma once

#include <algorithm>

#include "cpu/runtime/pages.h"
#include "cpu/runtime/threading.h"
#include "cpu/runtime/walk.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {

// The last two arguments let a test share and stream small arrays.
template <class Pool>
void execute(Pool& pool, const Program& program, const Buffers& buffers,
             int64_t min_bytes_per_task = kMinBytesPerTask, bool always_streams = false) {
  const Plan& plan = program.geometry.plan;
  const int64_t lines = program.code.layout.lines();
  if (lines == 0) return;
  advise_huge_pages(buffers.target, target_bytes(plan));
  const bool streams =
      always_streams ? !program.code.unstaging
                     : program.may_stream && is_worth_streaming(buffers.target, target_bytes(plan),
                                                                traffic_bytes(plan));

  const int64_t most_tasks = std::min(lines, traffic_bytes(plan) / min_bytes_per_task);
  const int64_t threads = most_tasks > 1 ? std::min(pool.num_threads(), most_tasks) : 1;
  if (threads <= 1) return walk(program, buffers, streams, 0, lines);
  const int64_t task_lines = ceil_div(lines, std::min(most_tasks, threads * kTasksPerThread));
  run_tasks(pool, threads, ceil_div(lines, task_lines), [&](int64_t task) {
    walk(program, buffers, streams, task * task_lines, std::min(lines, (task + 1) * task_lines));
  });
}

}  // namespace jaxpad::cpu
