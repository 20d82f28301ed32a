// Shares tasks between the calling thread and XLA's pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <latch>
#include <memory>
#include <mutex>
#include <thread>

namespace jaxpad::cpu {

// Calls run(task) for each task in [0, tasks), on up to `threads` threads.
//
// The caller may itself be one of the pool's threads, and so may every other, so it never waits
// for a helper to start: it takes tasks until none is left, then waits only for those under way.
template <class Pool, class Run>
void run_tasks(Pool& pool, int64_t threads, int64_t tasks, const Run& run) {
  struct Shared {
    explicit Shared(int64_t tasks) : unfinished(tasks) {}
    std::atomic<int64_t> next = 0;
    std::latch unfinished;
    std::once_flag failed;
    std::exception_ptr failure;
  };
  // A helper that starts after the return finds no task, and so touches nothing but `shared`.
  const auto shared = std::make_shared<Shared>(tasks);
  const auto drain = [shared, tasks, run = &run] {
    for (int64_t task; (task = shared->next++) < tasks; shared->unfinished.count_down()) {
      try {
        (*run)(task);
      } catch (...) {
        std::call_once(shared->failed, [&] { shared->failure = std::current_exception(); });
      }
    }
  };
  for (int64_t helper = 1; helper < threads; ++helper) pool.Schedule([drain] { drain(); });
  drain();
  // The last tasks end sooner than a sleeping thread would wake.
  while (!shared->unfinished.try_wait()) std::this_thread::yield();
  if (shared->failure) std::rethrow_exception(shared->failure);
}

}  // namespace jaxpad::cpu
