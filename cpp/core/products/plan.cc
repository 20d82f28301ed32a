#include "core/products/plan.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/require.h"

namespace jaxpad::products {
namespace {

// One axis of the arrays. A stride of 0 means that an array is broadcast along it.
struct Dim {
  int64_t size = 1;
  std::array<int64_t, kOperands> strides{};
  bool is_window = false;
};

Element sum_type(Element type) {
  using enum Element;
  if (type == kBF16 || type == kF16) return kF32;
  require(type == kF32 || type == kF64 || type == kU32 || type == kU64,
          "this dtype cannot be multiplied");
  return type;
}

std::vector<Dim> read_dims(const Request& request) {
  std::vector<Dim> dims(request.arrays[0].dims.size());
  for (int operand = 0; operand < kOperands; ++operand) {
    const auto sizes = request.arrays[operand].dims;
    require(!sizes.empty() && sizes.size() == dims.size(), "the arrays' ranks differ");
    require(operand == request.target || sizes.back() == 1, "only the result has parts");
    int64_t stride = 1;
    for (size_t dim = dims.size(); dim-- > 0; stride *= sizes[dim]) {
      dims[dim].size = std::max(dims[dim].size, sizes[dim]);
      dims[dim].strides[operand] = sizes[dim] > 1 ? stride : 0;
    }
  }
  dims.pop_back();
  return dims;
}

Axis make_axis(const RuleSpec& spec, Operand target, const Dim& positions, int64_t tap_stride) {
  Axis axis{spec.positions, spec.taps, 1, {}, WindowRule<int64_t>(spec), {spec.mode, spec.size}};
  for (int operand = 0; operand < kOperands; ++operand) {
    const int64_t stride = positions.strides[operand];
    axis.arrays[operand] = {.step = stride != 0 || spec.positions == 1, .stride = stride};
  }
  auto& [image, weights, values] = axis.arrays;
  weights.tap_stride = tap_stride;
  if (spec.kind == Kind::kThrough) return axis;
  image.step = spec.stride;
  if (target != kImage) {
    image.dilation = spec.dilation, image.is_bounded = true;
    return axis;
  }
  require(fills(spec.mode), "the image's gradient takes only the constant mode");
  axis.positions = ceil_div(spec.size, spec.stride);
  axis.taps = ceil_div(spec.taps, axis.rule.tap_step.value());
  axis.phases = std::min(spec.stride, spec.size);
  axis.boundary = {Mode::kConstant, spec.positions};
  weights.tap_stride *= axis.rule.tap_step.value();
  for (Access* slides : {&weights, &values}) {
    if (slides->step == 0) continue;
    slides->dilation = -axis.rule.position_step.value(), slides->is_bounded = true;
  }
  return axis;
}

Axis read_window(std::span<const int64_t> fields, const Request& request, std::vector<Dim>& dims) {
  const int64_t position = fields[0], tap = fields[1];
  for (int64_t dim : {position, tap}) {
    require(dim >= 0 && dim < std::ssize(dims) && !std::exchange(dims[dim].is_window, true),
            "a window's axis is out of range or repeated");
  }
  const RuleSpec spec{
      Kind::kWindow, fields[2], fields[3], fields[4],
      fields[5],     fields[6], fields[7], to_enum<Mode>(fields[8], "unknown boundary mode")};
  const auto [image, weights, values] = request.arrays;
  require(image.dims[position] == spec.size && values.dims[position] == spec.positions &&
              (weights.dims[position] == spec.positions || weights.dims[position] == 1) &&
              image.dims[tap] == 1 && values.dims[tap] == 1 && weights.dims[tap] == spec.taps,
          "the arrays' sizes do not fit a window");
  require(spec.stride > 0 && spec.dilation > 0, "stride and dilation must be positive");
  require(spec.lo > -kMaxIntermediate && largest_intermediate(spec) < kMaxIntermediate,
          "an index would overflow");
  const double reach = double(spec.stride) + spec.dilation;
  const double step = std::ranges::max(dims[position].strides) + dims[tap].strides[kWeights];
  require(reach * step * sizeof(double) < kMaxIntermediate, "an offset would overflow");
  return make_axis(spec, request.target, dims[position], dims[tap].strides[kWeights]);
}

// The pass-through axes, with neighbours merged where every array keeps them together.
std::vector<Dim> merge_others(const Request& request, const std::vector<Dim>& dims) {
  std::vector<Dim> merged;
  for (size_t number = 0; number < dims.size(); ++number) {
    const Dim& dim = dims[number];
    if (dim.is_window || dim.size == 1) continue;
    require(std::ranges::count(dim.strides, 0) <= 1, "an axis belongs to one array alone");
    bool continues = !merged.empty();
    for (int operand = 0; operand < kOperands; ++operand) {
      require(dim.strides[operand] == 0 || request.arrays[operand].dims[number] == dim.size,
              "the arrays' sizes differ on a pass-through axis");
      continues = continues && merged.back().strides[operand] == dim.strides[operand] * dim.size;
    }
    if (!continues) merged.emplace_back();
    merged.back() = {merged.back().size * dim.size, dim.strides};
  }
  return merged;
}

}  // namespace

Plan make_plan(const Request& request) {
  Plan plan{};
  plan.target = request.target;
  plan.sum = sum_type(request.arrays[0].element);
  for (int operand = 0; operand < kOperands; ++operand) {
    plan.elements[operand] = request.arrays[operand].element;
    plan.sizes[operand] = count_elements(request.arrays[operand].dims);
    require(sum_type(plan.elements[operand]) == plan.sum, "the arrays' dtypes do not go together");
    require(plan.sizes[operand] > 0, "an array is empty");
  }
  std::vector<Dim> dims = read_dims(request);
  plan.parts = request.arrays[plan.target].dims.back();

  std::vector<Axis> windows, axes;
  require(request.windows.size() % kWindowFields == 0, "a window's numbers are incomplete");
  for (size_t at = 0; at < request.windows.size(); at += kWindowFields) {
    windows.push_back(read_window(request.windows.subspan(at, kWindowFields), request, dims));
  }
  std::vector<Dim> others = merge_others(request, dims);
  if (others.empty() && windows.empty()) others.emplace_back();
  for (const Dim& dim : others) {
    axes.push_back(make_axis({.size = dim.size, .positions = dim.size}, plan.target, dim, 0));
  }
  axes.insert(axes.end(), windows.begin(), windows.end());
  require(axes.size() <= kMaxAxes, "too many axes");
  plan.rank = static_cast<int>(axes.size());
  std::ranges::copy(axes, plan.axes);

  double products = 1;
  for (const Axis& axis : axes) products *= double(axis.phases) * axis.positions * axis.taps;
  require(products * plan.parts < kMaxIntermediate, "too many products to count");
  return plan;
}

}  // namespace jaxpad::products
