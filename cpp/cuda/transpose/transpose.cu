// Moves that reorder short runs: a block loads a box in the source's order into shared memory, and
// stores it in the target's, so that both sides move whole sectors.
#include <bit>
#include <vector>

#include "cuda/common/call.h"
#include "cuda/common/geometry.h"
#include "cuda/common/launch.h"
#include "cuda/common/memory.h"
#include "cuda/common/vectorize.h"
#include "cuda/transpose/tiling.h"

namespace jaxpad::cuda {

// The offset of a box's n-th unit, counting along `dims`, in an array with the given strides.
template <class Index>
class BoxOffsets {
  using Unsigned = std::make_unsigned_t<Index>;

 public:
  // The offset is linear in n, but for a jump each time that a dimension's count starts again.
  BoxOffsets(const std::vector<TiledDim>& dims, int64_t TiledDim::* stride) {
    int64_t units = 1, reach = 0;
    for (const TiledDim& dim : dims) {
      if (dim.extent == 1) continue;
      if (units == 1) {
        slope_ = dim.*stride;
      } else if (dim.*stride != reach) {
        const int shift = kUnitBits + std::bit_width(static_cast<uint64_t>(units - 1));
        jumps_[count_++] = {static_cast<unsigned>(ceil_div(int64_t{1} << shift, units)), shift,
                            static_cast<Unsigned>(dim.*stride - reach)};
      }
      units *= dim.extent, reach = dim.extent * dim.*stride;
    }
  }

  // Of n = first + i * step, several at once to share the loop and its parameters.
  template <int kCount>
  JAXPAD_INLINE void find(int first, int step, Unsigned (&offsets)[kCount]) const {
    JAXPAD_DEVICE_UNROLL()
    for (int i = 0; i < kCount; ++i) offsets[i] = (first + i * step) * slope_;
    JAXPAD_DEVICE_UNROLL(1)
    for (int j = 0; j < count_; ++j) {
      const Jump jump = jumps_[j];
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kCount; ++i)
        offsets[i] += ((first + i * step) * jump.multiplier >> jump.shift) * jump.by;
    }
  }

 private:
  static constexpr int kUnitBits = 15;
  static_assert(kTileBytes <= 1 << kUnitBits);

  // As in Divisor, but n is so small that the product fits 32 bits, which a GPU multiplies faster.
  struct Jump {
    unsigned multiplier;
    int shift;
    Unsigned by;
  };

  int count_ = 0;
  Unsigned slope_ = 0;
  Jump jumps_[kMaxTiledDims - 1] = {};
};

template <int kBytes, class Index>
class Transpose {
  using Value = Unit<kBytes>;
  using Offset = std::make_unsigned_t<Index>;
  static constexpr int kMostUnits = kWidestAccess / kBytes;
  // A spare word after each row of 32 banks spreads the strides that are powers of two.
  static constexpr int kWordUnits = greater(4 / kBytes, 1), kRowUnits = 128 / kBytes;
  static constexpr int kTileUnits = kTileBytes / kBytes;

 public:
  static constexpr const char* kFamily = "transpose";
  static constexpr int kMinBlocks = 4;

  struct alignas(kWidestAccess) Shared {
    Value units[kTileUnits + kTileUnits / kRowUnits * kWordUnits];
  };

  Transpose(const Tiling& tiling, const Buffers& buffers)
      : source_(static_cast<const Value*>(buffers.source)),
        target_(static_cast<Value*>(buffers.target)),
        tile_units_(static_cast<int>(tiling.tile_units)),
        load_units_(tiling.load_units),
        store_units_(tiling.store_units),
        stores_alike_(tiling.stores_alike),
        in_source_(tiling.by_source, &TiledDim::source_stride),
        in_target_(tiling.by_target, &TiledDim::target_stride),
        in_tile_(tiling.by_target, &TiledDim::tile_stride) {
    in_tile_.find(0, 1, store_shape_);
    // Neighbouring blocks follow the source, so that they finish each other's sectors in L2.
    for (const TiledDim& dim : tiling.by_source) {
      if (dim.tiles() == 1) continue;
      grid_[grid_count_++] = {Divisor<int32_t>(dim.tiles()), static_cast<Index>(dim.extent),
                              static_cast<Index>(dim.size - dim.extent),
                              static_cast<Index>(dim.source_stride),
                              static_cast<Index>(dim.target_stride)};
    }
  }

  template <class Block>
  JAXPAD_DEVICE void operator()(Block& block) const {
    Index source = 0, target = 0;
    JAXPAD_DEVICE_UNROLL(1)
    for (int i = 0, rest = block.index(); i < grid_count_; ++i) {
      // The last box moves back to fit, so none is partial. Where two overlap, they store alike.
      const GridDim& dim = grid_[i];
      const Index start = lesser<Index>(dim.tiles.remainder(rest) * dim.extent, dim.last_start);
      rest = dim.tiles.quotient(rest);
      source += start * dim.source_stride, target += start * dim.target_stride;
    }
    block.each_thread([&](int thread) {
      visit_power_of_two<1, kMostUnits>(load_units_, [&](auto units) {
        load_tile<decltype(units)::value>(block.shared, advance(source_, source), thread);
      });
    });
    block.each_thread([&](int thread) {
      visit_power_of_two<1, kMostUnits>(store_units_, [&](auto units) {
        store_tile<decltype(units)::value>(block.shared, advance(target_, target), thread);
      });
    });
  }

 private:
  struct GridDim {
    Divisor<int32_t> tiles;
    Index extent, last_start, source_stride, target_stride;
  };

  static JAXPAD_DEVICE unsigned slot(unsigned unit) { return unit + unit / kRowUnits * kWordUnits; }

  template <int kUnits>
  JAXPAD_DEVICE void load_tile(Shared& tile, const Value* source, int thread) const {
    constexpr int kPieceUnits = lesser(kUnits, kWordUnits), kPieces = kUnits / kPieceUnits;
    constexpr int kBatch = batch_size(kUnits * kBytes, 1), kStep = kBlockThreads * kUnits;
    using Piece = Unit<kPieceUnits * kBytes>;
    using Access = Pack<Piece, kPieces>;
    JAXPAD_DEVICE_UNROLL(1)
    for (int first = thread * kUnits; first < tile_units_; first += kBatch * kStep) {
      Offset offsets[kBatch];
      in_source_.find(first, kStep, offsets);
      Access batch[kBatch] = {};
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * kStep >= tile_units_) continue;
        batch[i] = load(reinterpret_cast<const Access*>(source + offsets[i]));
      }
      // A whole batch fits the tile, whatever the box's size.
      auto* pieces = reinterpret_cast<Piece*>(&tile.units[slot(first)]);
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch * kPieces; ++i) {
        pieces[slot(i / kPieces * kStep) / kPieceUnits + i % kPieces] =
            batch[i / kPieces][i % kPieces];
      }
    }
  }

  template <int kUnits>
  JAXPAD_DEVICE void store_tile(const Shared& tile, Value* target, int thread) const {
    constexpr int kBatch = kBytesInFlight / kWidestAccess, kStep = kBlockThreads * kUnits;
    JAXPAD_DEVICE_UNROLL(1)
    for (int first = thread * kUnits; first < tile_units_; first += kBatch * kStep) {
      Offset offsets[kBatch];
      unsigned starts[kBatch] = {};
      in_target_.find(first, kStep, offsets);
      if (stores_alike_) in_tile_.find(first, kStep, starts);
      JAXPAD_DEVICE_UNROLL()
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * kStep >= tile_units_) break;
        unsigned units[kUnits];
        JAXPAD_DEVICE_UNROLL()
        for (int j = 0; j < kUnits; ++j) units[j] = starts[i] + store_shape_[j];
        if (!stores_alike_) in_tile_.find(first + i * kStep, 1, units);
        Pack<Value, kUnits> access;
        JAXPAD_DEVICE_UNROLL()
        for (int j = 0; j < kUnits; ++j) access[j] = tile.units[slot(units[j])];
        store(reinterpret_cast<decltype(access)*>(target + offsets[i]), access);
      }
    }
  }

  const Value* source_;
  Value* target_;
  int tile_units_, load_units_, store_units_, grid_count_ = 0;
  bool stores_alike_;
  unsigned store_shape_[kMostUnits];  // where in the tile a store's units lie, from its first
  BoxOffsets<Index> in_source_, in_target_;
  BoxOffsets<int32_t> in_tile_;
  GridDim grid_[kMaxTiledDims] = {};
};

bool try_launch_transpose(const Call& call) {
  Plan plan = call.plan;
  const int unit_bytes = vectorize(plan, call.buffers);
  const std::optional<Tiling> tiling = plan_tiling(plan, call.buffers, unit_bytes);
  if (!tiling) return false;
  visit_power_of_two<1, kWidestAccess>(unit_bytes, [&](auto bytes) {
    constexpr int kBytes = decltype(bytes)::value;
    if (fits_narrow_indices(plan, 0)) {
      launch(Transpose<kBytes, int32_t>(*tiling, call.buffers), tiling->tiles, call.context());
    } else {
      launch(Transpose<kBytes, int64_t>(*tiling, call.buffers), tiling->tiles, call.context());
    }
  });
  return true;
}

}  // namespace jaxpad::cuda
