// Finds the lines that differ only by a shift of the source, from the index rules.
#pragma once

#include "cpu/schedule/schedule.h"

namespace jaxpad::cpu {

// Lines can repeat only if their chunk is a multiple of this.
int64_t repeat_length(const Geometry& geometry, int dim);

Straddle make_straddle(const Geometry& geometry, int dim);

// One variant's stretches. Stops once there are too many.
std::vector<Stretch> list_stretches(const Geometry& geometry, const Layout& layout,
                                    int64_t variant);

}  // namespace jaxpad::cpu
