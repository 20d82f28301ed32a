// XLA's buffers and attributes, as a smooth resize.
#pragma once

#include "core/resize/plan.h"
#include "ffi/request.h"

namespace jaxpad::resize {

// A handler's signature, after its own context arguments: source, weights, target and bands.
template <class Binding>
auto bind_request(Binding binding) {
  return std::move(binding)
      .template Arg<ffi::AnyBuffer>()
      .template Arg<ffi::AnyBuffer>()
      .template Ret<ffi::AnyBuffer>()
      .template Attr<ffi::Span<const int64_t>>("bands");
}

// Calls run(plan, buffers), unless the target is empty.
template <class Run>
ffi::Error handle_request(ffi::AnyBuffer source, ffi::AnyBuffer weights, ffi::AnyBuffer target,
                          ffi::Span<const int64_t> bands, Run run) {
  return catching([&] {
    require_distinct(source, target), require_distinct(weights, target);
    const Plan plan = make_plan({{bands.begin(), bands.size()},
                                 to_array_type(source),
                                 to_array_type(weights),
                                 to_array_type(target)});
    if (plan.target_elements > 0) {
      run(plan, Buffers{source.untyped_data(), weights.untyped_data(), target.untyped_data()});
    }
    return ffi::Error::Success();
  });
}

}  // namespace jaxpad::resize
