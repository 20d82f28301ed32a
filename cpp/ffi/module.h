// What every extension module tells Python.
#pragma once

#include <nanobind/nanobind.h>

#include "core/plan.h"
#include "xla/ffi/api/c_api.h"

namespace jaxpad {

// Python looks each number up by its name, so that the two languages cannot drift apart.
template <class Enum, size_t kNames>
nanobind::dict numbers_by_name(const char* const (&names)[kNames]) {
  static_assert(kNames == static_cast<size_t>(Enum::kCount));
  nanobind::dict numbers;
  for (size_t number = 0; number < kNames; ++number) numbers[names[number]] = number;
  return numbers;
}

// Python registers each entry of `handlers` as the custom call `jaxpad_<backend>_<name>_<version>`.
inline void export_handler(nanobind::module_& module, const char* name, XLA_FFI_Handler* handler) {
  module.attr("handlers")[name] = nanobind::capsule(reinterpret_cast<void*>(handler));
}

// `handler` runs index maps. `architectures` names, separated by spaces, what it was compiled for.
inline void export_backend(nanobind::module_& module, XLA_FFI_Handler* handler,
                           const char* architectures) {
  module.attr("handlers") = nanobind::dict();
  // One name per operation, so that a profile or a lowered program says what runs.
  for (const char* name : kOperationNames) export_handler(module, name, handler);
  module.attr("operations") = numbers_by_name<Operation>(kOperationNames);
  module.attr("kinds") = numbers_by_name<Kind>(kKindNames);
  module.attr("modes") = numbers_by_name<Mode>(kModeNames);
  module.attr("max_spatial_axes") = kMaxSpatialAxes;
  module.attr("architectures") = architectures;
  module.attr("jaxlib_version") = JAXPAD_JAXLIB_VERSION;
}

}  // namespace jaxpad
