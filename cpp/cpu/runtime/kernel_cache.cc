#include "cpu/runtime/kernel_cache.h"

#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Every number of a request. The buffer is reused, so that a hit allocates nothing.
std::string_view make_key(const Request& request, const Interpreter& isa) {
  thread_local std::vector<int64_t> key;
  key.assign({request.operation, isa.vector_bytes});
  for (const ArrayType* array : {&request.source, &request.target, &request.extra}) {
    key.push_back(static_cast<int64_t>(array->element) + (array->dims.size() << 8));
    key.insert(key.end(), array->dims.begin(), array->dims.end());
  }
  key.insert(key.end(), request.map.begin(), request.map.end());
  return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)};
}

int64_t footprint(const Program& program) {
  int64_t bytes = (4 << 10) + 2 * program.code.table_bytes();  // vectors grow by doubling
  for (const auto& sweep : program.code.recipes)
    bytes += sweep.size() * 2 * (sizeof(Recipe) + sizeof(Stretch));
  return bytes;
}

struct Hash : std::hash<std::string_view> {
  using is_transparent = void;
};

struct Cache {
  std::mutex mutex;
  std::unordered_map<std::string, std::shared_ptr<const Program>, Hash, std::equal_to<>> programs;
  int64_t bytes = 0;
};

std::shared_ptr<const Program> find_or_compile(std::string_view key, const Request& request,
                                               const Interpreter& isa) {
  static Cache& cache = *new Cache;  // never destroyed: XLA's threads may outlive static objects
  {
    const std::lock_guard lock(cache.mutex);
    if (const auto found = cache.programs.find(key); found != cache.programs.end()) {
      return found->second;
    }
  }
  auto program = std::make_shared<const Program>(make_plan(request), isa);
  const std::lock_guard lock(cache.mutex);
  if (cache.bytes > kMaxCacheBytes) cache.programs.clear(), cache.bytes = 0;
  if (cache.programs.emplace(key, program).second) cache.bytes += footprint(*program);
  return program;
}

}  // namespace

std::shared_ptr<const Program> find_program(const Request& request, const Interpreter& isa) {
  // A loop of tiny calls would spend a fifth of its time on the hash and the lock.
  thread_local std::string latest_key;
  thread_local std::shared_ptr<const Program> latest;
  if (const std::string_view key = make_key(request, isa); key != latest_key) {
    latest = find_or_compile(key, request, isa);
    latest_key = key;
  }
  return latest;
}

}  // namespace jaxpad::cpu
