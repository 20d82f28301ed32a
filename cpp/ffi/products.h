// XLA's buffers and attributes, as a window product.
#pragma once

#include "core/products/plan.h"
#include "core/require.h"
#include "ffi/module.h"
#include "ffi/request.h"

namespace jaxpad::products {

// A handler's signature, after its own context arguments: the two operands in the order of
// `Operand`, the result, which of the three that is, and the windows.
template <class Binding>
auto bind(Binding binding) {
  return std::move(binding)
      .template Arg<ffi::AnyBuffer>()
      .template Arg<ffi::AnyBuffer>()
      .template Ret<ffi::AnyBuffer>()
      .template Attr<int64_t>("target")
      .template Attr<ffi::Span<const int64_t>>("windows");
}

// Calls run(plan, arrays).
template <class Run>
ffi::Error handle(ffi::AnyBuffer first, ffi::AnyBuffer second, ffi::AnyBuffer result,
                  int64_t target, ffi::Span<const int64_t> windows, Run run) {
  return catching([&] {
    require(target >= 0 && target < kOperands, "unknown target");
    require_distinct(first, result), require_distinct(second, result);
    Request request{static_cast<Operand>(target), {windows.begin(), windows.size()}, {}};
    std::vector buffers{first, second};
    buffers.insert(buffers.begin() + target, result);
    Arrays arrays;
    for (int operand = 0; operand < kOperands; ++operand) {
      request.arrays[operand] = to_array_type(buffers[operand]);
      arrays[operand] = buffers[operand].untyped_data();
    }
    run(make_plan(request), arrays);
    return ffi::Error::Success();
  });
}

inline void export_products(nanobind::module_& module, XLA_FFI_Handler* handler) {
  nanobind::dict targets;
  for (int target = 0; target < kOperands; ++target) {
    export_handler(module, kProductNames[target], handler);
    targets[kProductNames[target]] = target;
  }
  module.attr("products") = targets;
  module.attr("max_product_axes") = kMaxAxes;
}

}  // namespace jaxpad::products
