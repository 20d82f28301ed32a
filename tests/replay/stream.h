// XLA's CPU has no stream, so a replayed handler gets a null one.
#pragma once

#include "cuda/common/context.h"
#include "xla/ffi/api/ffi.h"

namespace jaxpad::cuda {
struct StreamContext {};
}  // namespace jaxpad::cuda

template <>
struct xla::ffi::CtxDecoding<jaxpad::cuda::StreamContext> {
  using Type = jaxpad::cuda::Stream;

  static std::optional<Type> Decode(const auto&...) { return Type{}; }
};
