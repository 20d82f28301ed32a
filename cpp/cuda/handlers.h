// What the device's module and the replay's both export.
#pragma once

#include <nanobind/nanobind.h>

namespace jaxpad::cuda {

void export_handlers(nanobind::module_& module, const char* architectures);

}  // namespace jaxpad::cuda
