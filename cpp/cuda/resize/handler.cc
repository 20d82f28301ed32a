#include "cuda/resize/handler.h"

#include "cuda/common/binding.h"
#include "cuda/resize/resize.h"
#include "ffi/resize.h"

namespace jaxpad::cuda {
namespace {

ffi::Error handle(Stream stream, ffi::AnyBuffer source, ffi::AnyBuffer weights,
                  ffi::Result<ffi::AnyBuffer> target, ffi::Span<const int64_t> bands) {
  const LaunchContext context{stream, {extent_of(source), extent_of(weights)}, extent_of(*target)};
  const auto run = [&](const resize::Plan& plan, const Buffers& buffers) {
    if (!launch_tiled_resize(plan, buffers, context)) {
      launch_cooperative_resize(plan, buffers, context);
    }
  };
  return resize::handle_request(source, weights, *target, bands, run);
}

XLA_FFI_DEFINE_HANDLER(kHandler, handle, resize::bind_request(bind_stream()),
                       {ffi::Traits::kCmdBufferCompatible});

}  // namespace

XLA_FFI_Handler* resize_handler() { return kHandler; }

}  // namespace jaxpad::cuda
