// The start of every handler's signature, so that one definition serves the device and the replay.
#pragma once

#include "cuda/common/context.h"
#include "xla/ffi/api/ffi.h"

#ifdef JAXPAD_REPLAY
#include "replay/stream.h"
#endif

namespace jaxpad::cuda {

#ifndef JAXPAD_REPLAY
using StreamContext = xla::ffi::PlatformStream<Stream>;
#endif

// The handler's first argument is a Stream, which is null in the replay.
inline auto bind_stream() { return xla::ffi::Ffi::Bind().Ctx<StreamContext>(); }

inline Extent extent_of(const xla::ffi::AnyBuffer& buffer) {
  return {buffer.untyped_data(), buffer.size_bytes()};
}

}  // namespace jaxpad::cuda
