// Runs a resize, on as many threads as its size pays for.
#pragma once

#include <algorithm>

#include "core/resize/plan.h"
#include "cpu/resize/kernels.h"
#include "cpu/resize/schedule.h"
#include "cpu/resize/tile_queue.h"
#include "cpu/runtime/pages.h"
#include "cpu/runtime/threading.h"
#include "cpu/tuning.h"

namespace jaxpad::resize::cpu {

// Takes tiles until none is left.
template <class Real>
void resize_tiles(const Plan& plan, const Schedule& schedule, const Kernels<Real>& kernels,
                  const Buffers& buffers, TileQueue& queue, int64_t thread);

template <class Real, class Pool>
void execute_in(Pool& pool, const Plan& plan, const Buffers& buffers) {
  using namespace jaxpad::cpu;
  const Kernels<Real> chosen = JAXPAD_CHOSEN_ISA(kernels<Real>)();
  const Schedule schedule = make_schedule(plan, chosen.lanes, chosen.max_windows);
  const int64_t target_bytes = plan.target_elements * byte_width(plan.target);
  advise_huge_pages(buffers.target, target_bytes);

  const int64_t traffic = target_bytes + plan.source_elements * byte_width(plan.source);
  const int64_t most = lesser(schedule.tiles, traffic / kMinBytesPerTask);
  const int64_t threads = most > 1 ? std::clamp<int64_t>(pool.num_threads(), 1, most) : 1;
  TileQueue queue(schedule.tiles, threads);
  // One task for each thread, which then keeps its tables from tile to tile.
  run_tasks(pool, threads, threads,
            [&](int64_t thread) { resize_tiles(plan, schedule, chosen, buffers, queue, thread); });
}

// `buffers.extra` holds the weights.
template <class Pool>
void execute(Pool& pool, const Plan& plan, const Buffers& buffers) {
  if (plan.axes.empty()) return;
  plan.sum == Element::kF64 ? execute_in<double>(pool, plan, buffers)
                            : execute_in<float>(pool, plan, buffers);
}

}  // namespace jaxpad::resize::cpu
