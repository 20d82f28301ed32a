// One call, checked against its buffers and reduced to as few axes as possible.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/element.h"
#include "core/rules.h"

namespace jaxpad {

enum class Operation : int32_t {
  kGather,          // each cell copies the image element that it reads, or the fill
  kPlace,           // each image element copies its only reader, or the fill if it has none
  kSum,             // each image element sums its readers
  kWeightedSum,     // the same, with each term multiplied by its tap's weight
  kWeightedMean,    // the same, divided by the sum of those weights
  kWeightedGather,  // each cell is its image element times its tap's weight, or zero
  kCount,
};
inline constexpr const char* kOperationNames[] = {
    "gather", "place", "sum", "weighted_sum", "weighted_mean", "weighted_gather"};

JAXPAD_INLINE constexpr bool is_move(Operation operation) { return operation <= Operation::kPlace; }
JAXPAD_INLINE constexpr bool is_gather(Operation operation) {
  return operation == Operation::kGather || operation == Operation::kWeightedGather;
}
JAXPAD_INLINE constexpr bool is_weighted(Operation operation) {
  return operation >= Operation::kWeightedSum;
}

inline constexpr int kMaxSpatialAxes = 16;

// A dense row-major array.
struct ArrayType {
  Element element;
  std::span<const int64_t> dims;
};

// Everything that a call says, none of it trusted.
struct Request {
  int64_t operation;
  // kMapFields numbers per image axis: kind, the cell array's tap axis or -1, and then
  //   window         stride, dilation, lo, mode
  //   nearest        numerator, offset, denominator, 0
  //   float nearest  the bits of step, centred, 0, 0
  // Sizes are read from the buffers, because XLA's partitioner shrinks those and not attributes.
  std::span<const int64_t> map;
  ArrayType source, target;
  // One element for an unweighted operation: the fill, which kSum ignores. Else a weight per tap,
  // with the taps in the order that the cell array has them.
  ArrayType extra;
};

inline constexpr int kMapFields = 6;

struct Buffers {
  const void* source;
  const void* extra;
  void* target;
};

// Strides count elements.
struct Axis {
  RuleSpec rule;
  int64_t image_stride = 0, position_stride = 0, tap_stride = 0, weight_stride = 0;

  bool passes_through() const { return rule.kind == Kind::kThrough; }
};

struct CellDim {
  int axis;
  bool is_tap;
  int64_t size;
};

struct Plan {
  Operation operation;
  // Except in a move, a complex number is two reals on a last pass-through axis. The types differ
  // only with weights: the image may then have the type of the cells' accumulator, and the source
  // of a weighted gather must.
  Element source_type, target_type;
  // The image's axes, outermost first. Neighbouring pass-through axes are merged where the cell
  // array keeps them together too, and those of size 1 are left out. Empty for a single element.
  std::vector<Axis> axes;
  // The cell array's axes, outermost first: each axis's positions, and its taps if it has several.
  std::vector<CellDim> cell_dims;
  int64_t image_elements, cell_elements, weight_elements;

  bool gathers() const { return is_gather(operation); }
  Element cell_type() const { return gathers() ? target_type : source_type; }
  // The bytes in the fill, or in one weight.
  int extra_width() const {
    return greater(byte_width(source_type), is_weighted(operation) ? 4 : 1);
  }
  int64_t source_elements() const { return gathers() ? image_elements : cell_elements; }
  int64_t target_elements() const { return gathers() ? cell_elements : image_elements; }
};

// Throws std::invalid_argument unless every access that the plan describes lies in its buffer.
// Where either array is empty, the plan is one window axis that reads nothing: a gather or a
// placement then writes the fill everywhere, and any other operation writes zeros.
Plan make_plan(const Request& request);

}  // namespace jaxpad
