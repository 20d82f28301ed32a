#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "cuda/handlers.h"
#include "replay/grid.h"

NB_MODULE(_cuda_replay, module) {
  jaxpad::cuda::export_handlers(module, "replay");
  module.def("unavailable_reason", [] { return nanobind::none(); });
  module.def("launch_counts", jaxpad::cuda::replay::launch_counts,
             "Launches so far, by (family, kernel).");
}
