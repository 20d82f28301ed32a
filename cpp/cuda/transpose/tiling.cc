#include "cuda/transpose/tiling.h"

#include <algorithm>
#include <numeric>

#include "cuda/common/memory.h"

namespace jaxpad::cuda {
namespace {

bool is_strided(const RuleSpec& rule, bool gathers) {
  if (rule.resizes() || rule.lo != 0 || rule.overhang() > 0) return false;
  const bool covers_once = rule.positions * rule.taps == rule.size &&
                           (rule.dilation == 1 || rule.taps == 1) &&
                           (rule.stride == rule.taps || rule.positions == 1);
  return gathers || covers_once;
}

// A box's first contiguous run in one array, and the dimension that would lengthen it.
struct Run {
  int64_t length = 1;
  TiledDim* next = nullptr;
};

Run find_run(Dims& dims, Stride stride) {
  for (Run run;;) {
    const auto dim = std::ranges::find(dims, run.length, stride);
    if (dim == dims.end()) return run;
    run.length *= dim->extent;
    if (dim->extent < dim->size) return {run.length, &*dim};
  }
}

int64_t box_units(const Dims& dims) {
  int64_t units = 1;
  for (const TiledDim& dim : dims) units *= dim.extent;
  return units;
}

// Lengthens the shorter of the two runs until the box is full.
void grow_box(Dims& dims, int64_t most_units, int64_t sector_units) {
  for (;;) {
    const Run source = find_run(dims, kSource), target = find_run(dims, kTarget);
    TiledDim* dim = source.next && source.length < target.length ? source.next : target.next;
    if (dim == nullptr) break;
    const int64_t extent = std::min(2 * dim->extent, dim->size);
    if (box_units(dims) / dim->extent * extent > most_units) break;
    dim->extent = extent;
  }
  // The last box overlaps the one before, so even them out, as far as alignment allows.
  for (TiledDim& dim : dims) {
    const int64_t grain = std::gcd(std::gcd(dim.size, dim.extent), sector_units);
    dim.extent = ceil_div(ceil_div(dim.size, dim.tiles()), grain) * grain;
  }
}

// Whether aligned accesses of `units` cover every box, and with `alike`, all in the same shape.
bool allows_access(const Dims& dims, Stride stride, int64_t units, bool alike = false) {
  int64_t run = 1;
  auto dim = dims.begin();
  for (; run % units != 0; ++dim) {
    if (dim == dims.end() || (*dim).*stride != run || (alike && units % run != 0)) return false;
    if (dim->extent < dim->size && (run * dim->extent | run * dim->size) % units != 0) return false;
    run *= dim->extent;
  }
  return std::all_of(dim, dims.end(), [&](const TiledDim& d) { return d.*stride % units == 0; });
}

int widest_access(const Dims& dims, Stride stride, const void* address, int unit_bytes) {
  int units = kWidestAccess / unit_bytes;
  while (!is_aligned(address, units * unit_bytes) || !allows_access(dims, stride, units)) {
    units /= 2;
  }
  return units;
}

}  // namespace

std::optional<Tiling> plan_tiling(const Plan& plan, const Buffers& buffers, int unit_bytes) {
  const auto strided = [&](const Axis& axis) { return is_strided(axis.rule, plan.gathers()); };
  if (!std::ranges::all_of(plan.axes, strided)) return std::nullopt;
  Dims dims = strided_dims(plan);
  if (dims.size() < 2 || dims.size() > kMaxTiledDims) return std::nullopt;
  if (dims[0].source_stride == 1) {
    // Overlapping windows use the rest of each sector soon after.
    const bool overlaps = plan.cell_elements > plan.image_elements;
    if (overlaps || dims[0].size * unit_bytes >= tuning.transpose_below_bytes) return std::nullopt;
  } else if (std::ranges::count(dims, 1, kSource) == 0) {
    return std::nullopt;
  }

  const int64_t share = plan.target_elements() / tuning.blocks_to_fill;
  grow_box(dims, std::clamp<int64_t>(share, kBlockThreads, kTileBytes / unit_bytes),
           kSectorBytes / unit_bytes);
  Tiling tiling{sorted(dims, kSource), {}, 1, 1, 1, 1, false};
  for (TiledDim& dim : tiling.by_source) {
    dim.tile_stride = std::exchange(tiling.tile_units, tiling.tile_units * dim.extent);
    tiling.tiles *= dim.tiles();
  }
  tiling.by_target = sorted(tiling.by_source, kTarget);
  tiling.load_units = widest_access(tiling.by_source, kSource, buffers.source, unit_bytes);
  tiling.store_units = widest_access(tiling.by_target, kTarget, buffers.target, unit_bytes);
  tiling.stores_alike = allows_access(tiling.by_target, kTarget, tiling.store_units, true);
  return tiling;
}

}  // namespace jaxpad::cuda
