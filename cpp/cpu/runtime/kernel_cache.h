// Programs by request. XLA shows a handler its shapes only when it runs, so they are kept here.
#pragma once

#include <memory>

#include "cpu/codegen/kernel.h"

namespace jaxpad::cpu {

// Checks and compiles a request that is new. Safe to call from any thread.
std::shared_ptr<const Program> find_program(const Request& request, const Interpreter& isa);

}  // namespace jaxpad::cpu
