#include "cpu/runtime/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "cpu/tuning.h"

namespace jaxpad::cpu {

#ifdef __linux__

namespace {

char* next_page(void* address) {
  return static_cast<char*>(address) + -reinterpret_cast<uintptr_t>(address) % getpagesize();
}

// Zero if unknown. On AMD, sysconf would add up caches that no one core can reach.
double last_cache_bytes() {
  double kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace

void advise_huge_pages(void* data, int64_t bytes) {
  if (bytes < kMinHugePageBytes) return;
  madvise(next_page(data), static_cast<char*>(data) + bytes - next_page(data), MADV_HUGEPAGE);
}

bool is_worth_streaming(void* target, int64_t target_bytes, int64_t traffic_bytes) {
  static const double cache_bytes = last_cache_bytes();
  unsigned char page = 0;
  return cache_bytes > 0 && target_bytes >= cache_bytes * kMinStreamedTarget &&
         traffic_bytes >= cache_bytes * kMinStreamedTraffic &&
         mincore(next_page(static_cast<char*>(target) + target_bytes / 2), 1, &page) == 0 &&
         page & 1;
}

#else

void advise_huge_pages(void*, int64_t) {}
bool is_worth_streaming(void*, int64_t, int64_t) { return false; }

#endif

}  // namespace jaxpad::cpu
