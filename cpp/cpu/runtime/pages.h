// What the system knows of the target's memory, and what it is told.
#pragma once

#include <cstdint>

namespace jaxpad::cpu {

// Only advice: where the system declines, the writes take more page faults and are as right.
void advise_huge_pages(void* data, int64_t bytes);

// True if writing past the caches is faster. The target must be too large to stay in them, and must
// have been in use before: the system clears a fresh page, which leaves it in the cache.
bool is_worth_streaming(void* target, int64_t target_bytes, int64_t traffic_bytes);

}  // namespace jaxpad::cpu
