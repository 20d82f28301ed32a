// XLA's buffers and attributes, as the one kind of call that every backend takes.
#pragma once

#include <algorithm>
#include <exception>
#include <stdexcept>
#include <vector>

#include "core/plan.h"
#include "xla/ffi/api/ffi.h"

namespace jaxpad {

namespace ffi = xla::ffi;

// A handler's signature, after its own context arguments: source, extra, target, operation, map
// and split_image.
template <class Binding>
auto bind_request(Binding binding) {
  return std::move(binding)
      .template Arg<ffi::AnyBuffer>()
      .template Arg<ffi::AnyBuffer>()
      .template Ret<ffi::AnyBuffer>()
      .template Attr<int64_t>("operation")
      .template Attr<ffi::Span<const int64_t>>("map")
      .template Attr<ffi::Span<const int64_t>>("split_image");
}

inline Element to_element(ffi::DataType type) {
  // clang-format off
  switch (type) {
    case ffi::DataType::PRED: return Element::kBool;
    case ffi::DataType::S8: return Element::kS8;
    case ffi::DataType::S16: return Element::kS16;
    case ffi::DataType::S32: return Element::kS32;
    case ffi::DataType::S64: return Element::kS64;
    case ffi::DataType::U8: return Element::kU8;
    case ffi::DataType::U16: return Element::kU16;
    case ffi::DataType::U32: return Element::kU32;
    case ffi::DataType::U64: return Element::kU64;
    case ffi::DataType::F8E3M4: return Element::kF8E3M4;
    case ffi::DataType::F8E4M3: return Element::kF8E4M3;
    case ffi::DataType::F8E4M3FN: return Element::kF8E4M3FN;
    case ffi::DataType::F8E4M3FNUZ: return Element::kF8E4M3FNUZ;
    case ffi::DataType::F8E4M3B11FNUZ: return Element::kF8E4M3B11FNUZ;
    case ffi::DataType::F8E5M2: return Element::kF8E5M2;
    case ffi::DataType::F8E5M2FNUZ: return Element::kF8E5M2FNUZ;
    case ffi::DataType::F8E8M0FNU: return Element::kF8E8M0FNU;
    case ffi::DataType::F16: return Element::kF16;
    case ffi::DataType::BF16: return Element::kBF16;
    case ffi::DataType::F32: return Element::kF32;
    case ffi::DataType::F64: return Element::kF64;
    case ffi::DataType::C64: return Element::kC64;
    case ffi::DataType::C128: return Element::kC128;
    // XLA packs sub-byte types, although it reports a byte for each element.
    default: throw std::invalid_argument("jaxpad: the kernels do not take this dtype");
  }
  // clang-format on
}

inline ArrayType to_array_type(const ffi::AnyBuffer& buffer) {
  const auto dims = buffer.dimensions();
  return {to_element(buffer.element_type()), {dims.begin(), dims.size()}};
}

// The image may have axes of size 1 that the map lacks: one for each tap axis, where XLA may split
// the call among devices. `split_image` then has a number for each axis: one of these, or its size.
inline constexpr int64_t kMayBeSplit = -1, kPlaceholder = -2;

// The image's own sizes. A shard of a spatial axis would give wrong values, so it is refused.
inline std::vector<int64_t> own_dims(std::span<const int64_t> dims,
                                     ffi::Span<const int64_t> split_image) {
  const auto fits = [](int64_t dim, int64_t expected) {
    return expected == kMayBeSplit || dim == (expected == kPlaceholder ? 1 : expected);
  };
  if (!std::ranges::equal(dims, split_image, fits)) {
    throw std::invalid_argument("jaxpad: XLA split a spatial axis; pass implementation=\"xla\"");
  }
  std::vector<int64_t> own;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (split_image[axis] != kPlaceholder) own.push_back(dims[axis]);
  }
  return own;
}

// Every kernel assumes that its target shares no memory with what it reads.
inline void require_distinct(const ffi::AnyBuffer& operand, const ffi::AnyBuffer& target) {
  const auto begin = [](auto& buffer) {
    return reinterpret_cast<uintptr_t>(buffer.untyped_data());
  };
  const auto end = [&](auto& buffer) { return begin(buffer) + buffer.size_bytes(); };
  if (std::max(begin(operand), begin(target)) < std::min(end(operand), end(target))) {
    throw std::invalid_argument("jaxpad: the result overlaps an operand in memory");
  }
}

// Returns run(). No exception may cross into XLA, so each becomes an error.
template <class Run>
ffi::Error catching(Run run) {
  try {
    return run();
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(error.what());
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

// Returns run(request, buffers).
template <class Run>
ffi::Error handle_request(ffi::AnyBuffer source, ffi::AnyBuffer extra, ffi::AnyBuffer target,
                          int64_t operation, ffi::Span<const int64_t> map,
                          ffi::Span<const int64_t> split_image, Run run) {
  return catching([&] {
    Request request{operation,
                    {map.begin(), map.size()},
                    to_array_type(source),
                    to_array_type(target),
                    to_array_type(extra)};
    require_distinct(source, target), require_distinct(extra, target);
    std::vector<int64_t> image_dims;
    if (split_image.size() > 0) {
      const bool gathers = is_gather(static_cast<Operation>(operation));
      ArrayType& image = gathers ? request.source : request.target;
      image.dims = image_dims = own_dims(image.dims, split_image);
    }
    return run(request,
               Buffers{source.untyped_data(), extra.untyped_data(), target.untyped_data()});
  });
}

}  // namespace jaxpad
