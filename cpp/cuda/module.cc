#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "cuda/driver.h"
#include "cuda/handlers.h"

namespace jaxpad::cuda {

NB_MODULE(_cuda, module) {
  export_handlers(module, JAXPAD_CUDA_ARCHITECTURES);
  module.def(
      "unavailable_reason", [] { return unavailable_reason(JAXPAD_CUDA_ARCHITECTURES); },
      "Why the kernels cannot run on this machine, or None. Creates no CUDA context.");
}

}  // namespace jaxpad::cuda
