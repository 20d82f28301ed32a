#pragma once

#include "xla/ffi/api/c_api.h"

namespace jaxpad::cuda {

XLA_FFI_Handler* resize_handler();

}  // namespace jaxpad::cuda
