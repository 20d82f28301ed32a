#include "cuda/handlers.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "cuda/common/binding.h"
#include "cuda/common/tuning.h"
#include "cuda/dispatch.h"
#include "cuda/products/products.h"
#include "cuda/resize/handler.h"
#include "ffi/module.h"
#include "ffi/products.h"
#include "ffi/request.h"

namespace jaxpad::cuda {
namespace {

ffi::Error handle(Stream stream, ffi::AnyBuffer source, ffi::AnyBuffer extra,
                  ffi::Result<ffi::AnyBuffer> target, int64_t operation,
                  ffi::Span<const int64_t> map, ffi::Span<const int64_t> split_image) {
  return handle_request(source, extra, *target, operation, map, split_image,
                        [&](const Request& request, const Buffers& buffers) {
                          run({make_plan(request), buffers, stream});
                          return ffi::Error::Success();
                        });
}

XLA_FFI_DEFINE_HANDLER(kHandler, handle, bind_request(bind_stream()),
                       {ffi::Traits::kCmdBufferCompatible});

ffi::Error handle_product(Stream stream, ffi::AnyBuffer first, ffi::AnyBuffer second,
                          ffi::Result<ffi::AnyBuffer> result, int64_t target,
                          ffi::Span<const int64_t> windows) {
  const auto run = [&](auto&&... call) { products::cuda::run(call..., stream); };
  return products::handle(first, second, *result, target, windows, run);
}

XLA_FFI_DEFINE_HANDLER(kProductHandler, handle_product, products::bind(bind_stream()),
                       {ffi::Traits::kCmdBufferCompatible});

void export_tuning(nanobind::module_& module) {
  module.def(
      "tuning",
      [] {
        std::map<std::string, int64_t> values;
        for (const auto& [name, value] : kTuningNames) values[name] = tuning.*value;
        return values;
      },
      "The tuning values that can change at run time, by name.");
  module.def(
      "set_tuning",
      [](const std::string& wanted, int32_t number) {
        if (number < 1) throw std::invalid_argument("a tuning value must be positive");
        for (const auto& [name, value] : kTuningNames) {
          if (name == wanted) return (tuning.*value).store(number);
        }
        throw std::invalid_argument("there is no tuning value named " + wanted);
      },
      "Sets a tuning value for later launches. A captured CUDA graph keeps its own.");
}

}  // namespace

void export_handlers(nanobind::module_& module, const char* architectures) {
  export_backend(module, kHandler, architectures);
  products::export_products(module, kProductHandler);
  export_handler(module, "resize", resize_handler());
  export_tuning(module);
}

}  // namespace jaxpad::cuda
