// jaxpad._cpu: the FFI handler.
#include "ffi/module.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cpu/products/tiles.h"
#include "cpu/resize/execute.h"
#include "cpu/runtime/execute.h"
#include "cpu/runtime/kernel_cache.h"
#include "cpu/simd/instruction_set.h"
#include "ffi/products.h"
#include "ffi/request.h"
#include "ffi/resize.h"

namespace jaxpad::cpu {
namespace {

ffi::Error handle(ffi::ThreadPool pool, ffi::AnyBuffer source, ffi::AnyBuffer extra,
                  ffi::Result<ffi::AnyBuffer> target, int64_t operation,
                  ffi::Span<const int64_t> map, ffi::Span<const int64_t> split_image) {
  const auto run = [&](const Request& request, const Buffers& buffers) {
    static KernelCache& cache = *new KernelCache;  // XLA's threads may outlive static objects
    execute(pool, *cache.find(request, JAXPAD_CHOSEN_ISA(kInterpreter)), buffers);
    return ffi::Error::Success();
  };
  return handle_request(source, extra, *target, operation, map, split_image, run);
}

XLA_FFI_DEFINE_HANDLER(kHandler, handle, bind_request(ffi::Ffi::Bind().Ctx<ffi::ThreadPool>()));

ffi::Error handle_product(ffi::ThreadPool pool, ffi::AnyBuffer first, ffi::AnyBuffer second,
                          ffi::Result<ffi::AnyBuffer> result, int64_t target,
                          ffi::Span<const int64_t> windows) {
  const auto run = [&](auto&&... call) { products::cpu::execute(pool, call...); };
  return products::handle(first, second, *result, target, windows, run);
}

XLA_FFI_DEFINE_HANDLER(kProductHandler, handle_product,
                       products::bind(ffi::Ffi::Bind().Ctx<ffi::ThreadPool>()));
ffi::Error handle_resize(ffi::ThreadPool pool, ffi::AnyBuffer source, ffi::AnyBuffer weights,
                         ffi::Result<ffi::AnyBuffer> target, ffi::Span<const int64_t> bands) {
  const auto run = [&](const resize::Plan& plan, const Buffers& buffers) {
    resize::cpu::execute(pool, plan, buffers);
  };
  return resize::handle_request(source, weights, *target, bands, run);
}

XLA_FFI_DEFINE_HANDLER(kResizeHandler, handle_resize,
                       resize::bind_request(ffi::Ffi::Bind().Ctx<ffi::ThreadPool>()));

}  // namespace
}  // namespace jaxpad::cpu

NB_MODULE(_cpu, module) {
  using namespace jaxpad::cpu;
  std::string names;
  for (const std::string& name : built_instruction_sets())
    names += (names.empty() ? "" : " ") + name;
  jaxpad::export_backend(module, kHandler, names.c_str());
  jaxpad::products::export_products(module, kProductHandler);
  jaxpad::export_handler(module, "resize", kResizeHandler);
  module.def("unavailable_reason", [] { return nanobind::none(); });
  module.def("instruction_set", [] { return built_instruction_sets()[chosen_instruction_set()]; });
  module.def("supported_instruction_sets", supported_instruction_sets);
  module.def("use_instruction_set", use_instruction_set);
}
