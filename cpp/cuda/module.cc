#include <cuda_runtime.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <set>

#include "cuda/common/binding.h"
#include "cuda/driver.h"
#include "cuda/handlers.h"

namespace jaxpad::cuda {
namespace {

namespace ffi = xla::ffi;
namespace nb = nanobind;

// Left alone, CUDA loads a kernel at its first launch, which can wait forever on a running NCCL
// collective. XLA calls this before each run of a program starts. It takes no lock, so that no
// device's thread waits for another's.
ffi::Error load_kernels(ffi::RemainingArgs, ffi::RemainingRets, ffi::Dictionary) {
  thread_local std::set<int> loaded;
  int device = 0;
  cudaError_t error = cudaGetDevice(&device);
  for (size_t i = 0; !error && !loaded.contains(device) && i < all_kernels.size(); ++i) {
    cudaFuncAttributes unused;
    error = cudaFuncGetAttributes(&unused, all_kernels[i]);
  }
  if (!error) return loaded.insert(device), ffi::Error::Success();
  return ffi::Error::Internal(std::string("jaxpad: cannot load the kernels: ") +
                              cudaGetErrorString(error));
}

XLA_FFI_DEFINE_HANDLER(
    kInitialize, load_kernels,
    ffi::Ffi::Bind<ffi::ExecutionStage::kInitialize>().RemainingArgs().RemainingRets().Attrs(),
    {ffi::Traits::kCmdBufferCompatible});

}  // namespace

NB_MODULE(_cuda, module) {
  export_handlers(module, JAXPAD_CUDA_ARCHITECTURES);
  nb::dict bundles;
  for (auto [name, execute] : nb::cast<nb::dict>(module.attr("handlers"))) {
    bundles[name] = nb::dict();
    bundles[name]["initialize"] = nb::capsule(reinterpret_cast<void*>(kInitialize));
    bundles[name]["execute"] = execute;
  }
  module.attr("handlers") = bundles;
  module.attr("kernel_count") = all_kernels.size();
  module.attr("cuda_version") = CUDART_VERSION;
  module.def(
      "unavailable_reason", [] { return unavailable_reason(JAXPAD_CUDA_ARCHITECTURES); },
      "Why the kernels cannot run on this machine, or None. Creates no CUDA context.");
}

}  // namespace jaxpad::cuda
