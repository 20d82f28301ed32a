#include "core/plan.h"

#include <algorithm>
#include <cmath>

#include "core/accumulate.h"
#include "core/require.h"

namespace jaxpad {
namespace {

Element real_part(Element type) {
  return type == Element::kC64 ? Element::kF32 : type == Element::kC128 ? Element::kF64 : type;
}

void check_types(const Plan& plan, const Request& request) {
  const Element source = request.source.element, target = request.target.element;
  const auto ignore = [](auto) {};
  if (!is_weighted(plan.operation)) {
    require(target == source, "the result's dtype differs from the operand's");
    require(request.extra.element == source && count_elements(request.extra.dims) == 1,
            "the fill must be one element of the operand's dtype");
    require(is_move(plan.operation) || visit_plain_sum(plan.source_type, ignore),
            "this dtype cannot be summed");
    return;
  }
  const Element sum = plan.cell_type() == Element::kF64 ? Element::kF64 : Element::kF32;
  const bool is_float = visit_float_sum(plan.cell_type(), ignore);
  require(plan.gathers() ? is_float : visit_weighted_sum(plan.cell_type(), ignore),
          "this dtype cannot be weighted");
  require(request.extra.element == sum, "the weights must have the accumulator's dtype");
  const bool is_real = source == plan.source_type && target == plan.target_type;
  if (plan.gathers()) {
    require(plan.source_type == sum && (is_real || target == source),
            "a weighted gather must read the accumulator's dtype");
    return;
  }
  require((target == source && is_float) || (target == sum && is_real),
          "a weighted result must have the operand's float dtype or the accumulator's");
}

// `rule` already has its sizes.
void decode_rule(std::span<const int64_t> fields, RuleSpec& rule) {
  rule.kind = to_enum<Kind>(fields[0], "unknown kind of axis");
  require(rule.kind == Kind::kWindow || fields[1] == -1, "only a window has taps");
  for (int64_t field : fields) {
    require(field >= -kMaxElements * 16 && field <= kMaxElements * 16, "a number is too large");
  }
  if (rule.kind == Kind::kThrough) {
    require(rule.positions == rule.size, "a pass-through axis changes its size");
    return;
  }
  if (rule.kind == Kind::kWindow) {
    rule.stride = fields[2], rule.dilation = fields[3], rule.lo = fields[4];
    rule.mode = to_enum<Mode>(fields[5], "unknown boundary mode");
    require(rule.stride > 0 && rule.dilation > 0, "stride and dilation must be positive");
  } else if (rule.kind == Kind::kFloatNearest) {
    rule.step = bit_cast<float>(static_cast<uint32_t>(fields[2])), rule.centred = fields[3];
    require(fields[2] >> 31 == 0 && std::isnormal(rule.step),
            "a step must be the bits of a positive, normal float32");
    require(fields[3] >> 1 == 0, "centred must be 0 or 1");
  } else {
    rule.numerator = fields[2], rule.offset = fields[3], rule.denominator = fields[4];
    require(rule.numerator > 0 && rule.offset >= 0 && rule.denominator > 0,
            "a nearest rule must be increasing and start inside the axis");
  }
  require(largest_intermediate(rule) < kMaxIntermediate, "an index would overflow");
  if (rule.positions == 0 || rule.taps == 0) return;
  require(rule.size > 0 || (!rule.resizes() && fills(rule.mode)),
          "an empty axis cannot be extended");
}

// Fills in `axes` and `cell_dims`, one for one with the buffers' axes.
void decode_map(std::span<const int64_t> map, std::span<const int64_t> image,
                std::span<const int64_t> cells, Plan& plan) {
  require(map.size() == image.size() * kMapFields, "the map's rank differs from the image's");
  const int rank = static_cast<int>(image.size());
  plan.axes.resize(rank);
  plan.cell_dims.assign(cells.size(), CellDim{-1, false, 0});
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t dim = map[axis * kMapFields + 1];
    if (dim == -1) continue;
    require(dim >= 0 && dim < std::ssize(cells) && !plan.cell_dims[dim].is_tap,
            "a tap axis is out of range or repeated");
    plan.cell_dims[dim] = {axis, true, cells[dim]};
    plan.axes[axis].rule.taps = cells[dim];
  }
  require(std::ranges::count(plan.cell_dims, false, &CellDim::is_tap) == rank,
          "the cell array's rank differs from the map's");
  for (int axis = 0, dim = 0; axis < rank; ++axis, ++dim) {
    while (plan.cell_dims[dim].is_tap) ++dim;
    plan.cell_dims[dim] = {axis, false, cells[dim]};
    RuleSpec& rule = plan.axes[axis].rule;
    rule.size = image[axis], rule.positions = cells[dim];
    decode_rule(map.subspan(axis * kMapFields, kMapFields), rule);
  }
  require(std::ranges::count(plan.axes, false, &Axis::passes_through) <= kMaxSpatialAxes,
          "too many spatial axes");
}

RuleSpec through(int64_t size) { return {.size = size, .positions = size}; }

bool is_identity(const RuleSpec& rule) {
  return rule.kind == Kind::kWindow && rule.taps == 1 && rule.stride == 1 && rule.lo == 0 &&
         rule.positions == rule.size;
}

void merge_axes(Plan& plan) {
  std::vector<Axis> axes;
  std::vector<CellDim> dims;
  std::vector<int> new_number(plan.axes.size());
  for (CellDim dim : plan.cell_dims) {
    if (dim.is_tap) {
      if (dim.size > 1) dims.push_back(dim);
      continue;
    }
    Axis axis = plan.axes[dim.axis];
    if (is_identity(axis.rule)) axis.rule = through(dim.size);
    if (axis.passes_through() && dim.size == 1) continue;
    if (axis.passes_through() && !dims.empty() && !dims.back().is_tap &&
        axes.back().passes_through()) {
      axes.back().rule = through(dims.back().size *= dim.size);
      continue;
    }
    new_number[dim.axis] = static_cast<int>(axes.size());
    axes.push_back(axis);
    dims.push_back(dim);
  }
  for (CellDim& dim : dims) dim.axis = new_number[dim.axis];
  plan.axes = std::move(axes);
  plan.cell_dims = std::move(dims);
}

// Stands in for a map between arrays of which one is empty: every cell misses the image.
void replace_by_missing_window(Plan& plan) {
  const RuleSpec rule{.kind = Kind::kWindow,
                      .size = plan.image_elements,
                      .positions = std::max<int64_t>(plan.cell_elements, 1),
                      .lo = std::max<int64_t>(plan.cell_elements, 1)};
  plan.axes = {Axis{rule}};
  plan.cell_dims = {CellDim{0, false, rule.positions}};
}

void set_strides(Plan& plan) {
  int64_t image_stride = 1, cell_stride = 1, weight_stride = 1;
  for (auto axis = plan.axes.rbegin(); axis != plan.axes.rend(); ++axis) {
    axis->image_stride = std::exchange(image_stride, image_stride * axis->rule.size);
  }
  for (auto dim = plan.cell_dims.rbegin(); dim != plan.cell_dims.rend(); ++dim) {
    Axis& axis = plan.axes[dim->axis];
    (dim->is_tap ? axis.tap_stride : axis.position_stride) = cell_stride;
    cell_stride *= dim->size;
    if (dim->is_tap) axis.weight_stride = std::exchange(weight_stride, weight_stride * dim->size);
  }
}

// Kernels turn a rule's steps into distances in bytes, even where no cell lies that far away.
void check_steps(const Plan& plan) {
  for (const Axis& axis : plan.axes) {
    const RuleSpec& rule = axis.rule;
    const double window = double(rule.positions) * rule.stride + double(rule.taps) * rule.dilation;
    const double in_image = std::max<double>(window, rule.numerator) * axis.image_stride;
    const double in_cells = double(rule.denominator) * axis.position_stride;
    require(std::max(in_image, in_cells) * byte_width(plan.source_type) < kMaxIntermediate,
            "an offset would overflow");
  }
}

}  // namespace

Plan make_plan(const Request& request) {
  Plan plan{};
  plan.operation = to_enum<Operation>(request.operation, "unknown operation");
  const bool moves = is_move(plan.operation);
  plan.source_type = moves ? request.source.element : real_part(request.source.element);
  plan.target_type = moves ? request.target.element : real_part(request.target.element);
  check_types(plan, request);

  const auto image = plan.gathers() ? request.source.dims : request.target.dims;
  const auto cells = plan.gathers() ? request.target.dims : request.source.dims;
  plan.image_elements = count_elements(image);
  plan.cell_elements = count_elements(cells);
  decode_map(request.map, image, cells, plan);

  if (is_weighted(plan.operation)) {
    std::vector<int64_t> taps;
    for (const Axis& axis : plan.axes) taps.push_back(axis.rule.taps);
    plan.weight_elements = count_elements(taps);
    require(count_elements(request.extra.dims) == plan.weight_elements,
            "there must be one weight per tap");
  }
  if (plan.source_type != request.source.element) {
    plan.cell_dims.push_back({static_cast<int>(plan.axes.size()), false, 2});
    plan.axes.push_back({through(2)});
    plan.image_elements *= 2;
    plan.cell_elements *= 2;
  }
  if (plan.image_elements == 0 || plan.cell_elements == 0) {
    replace_by_missing_window(plan);
  } else {
    merge_axes(plan);
  }
  set_strides(plan);
  check_steps(plan);
  return plan;
}

}  // namespace jaxpad
