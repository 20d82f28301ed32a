#include "core/resize/plan.h"

#include "core/accumulate.h"
#include "core/require.h"

namespace jaxpad::resize {
namespace {

// Leaves room to add a few such numbers.
constexpr int64_t kMaxNumber = int64_t{1} << 60;

bool is_complex(Element type) { return type == Element::kC64 || type == Element::kC128; }

Element real_part(Element type) {
  return !is_complex(type) ? type : type == Element::kC64 ? Element::kF32 : Element::kF64;
}

void check_elements(const Plan& plan) {
  const auto ignore = [](auto) {};
  const bool is_float = visit_float_sum(plan.source, ignore);
  require(visit_weighted_sum(plan.source, ignore), "the kernels do not take this dtype");
  require(plan.sum == (plan.source == Element::kF64 ? Element::kF64 : Element::kF32),
          "the weights have the wrong dtype");
  require(plan.target == (is_float ? plan.source : plan.sum), "the result has the wrong dtype");
}

void check_band(const Band& band) {
  require(band.outputs > 0 && band.taps > 0 && band.taps <= band.size, "the taps do not fit");
  require(band.numerator >= 0 && band.numerator <= kMaxNumber / band.outputs &&
              band.denominator > 0 && band.denominator <= kMaxNumber / band.size &&
              band.offset >= (band.wraps ? 0 : -kMaxNumber) && band.offset <= kMaxNumber,
          "the positions are out of range");
  require(band.head >= 0 && band.head <= band.outputs && band.repeats >= 0 &&
              (band.repeats == 0 || band.repeats < (band.outputs - band.head) / band.denominator),
          "the periods do not fit");
  const auto position = [&](int64_t output) { return output * band.numerator + band.offset; };
  const int64_t end = band.head + band.repeats * band.denominator;
  require(band.repeats == 0 || band.wraps ||
              (position(band.head) >= 0 && band.quotient(position(end)) <= band.size - band.taps),
          "a period touches an end of its axis");
}

void add_pass_through(Plan& plan, int64_t size) {
  if (size == 1) return;
  if (plan.axes.empty() || !plan.axes.back().passes_through()) plan.axes.push_back({1, 1, 0});
  plan.axes.back().outputs = plan.axes.back().size *= size;
}

}  // namespace

Plan make_plan(const Request& request) {
  const auto sizes = request.source.dims, outputs = request.target.dims;
  require(sizes.size() == outputs.size() && request.bands.size() == sizes.size() * kBandFields &&
              request.weights.dims.size() == 1,
          "the ranks do not match");
  Plan plan{{},
            real_part(request.source.element),
            real_part(request.target.element),
            request.weights.element,
            count_elements(sizes),
            count_elements(outputs)};
  const int parts = is_complex(request.source.element) ? 2 : 1;
  require(is_complex(request.target.element) == (parts == 2), "the result has the wrong dtype");
  check_elements(plan);

  int64_t weights = 0, spatial = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t* f = &request.bands[axis * kBandFields];
    const Band band{f[0], f[1], f[2], f[3], f[4], f[5], f[6] != 0, f[7], f[8], weights};
    if (band.passes_through()) {
      require(sizes[axis] == outputs[axis], "a pass-through axis changes its size");
      if (plan.target_elements > 0) add_pass_through(plan, sizes[axis]);
      continue;
    }
    require(band.size == sizes[axis] && band.outputs == outputs[axis],
            "XLA split a spatial axis; pass implementation=\"xla\"");
    check_band(band);
    const int64_t rows = band.outputs - band.repeats * band.denominator;
    require(rows <= (request.weights.dims[0] - weights) / band.taps, "there are too few weights");
    weights += rows * band.taps, ++spatial;
    plan.axes.push_back(band);
  }
  require(weights == request.weights.dims[0], "there are too many weights");
  require(spatial >= 1 && spatial <= kMaxSpatialAxes, "too few or too many axes are resized");
  add_pass_through(plan, parts);
  plan.source_elements *= parts, plan.target_elements *= parts;
  if (plan.target_elements == 0) plan.axes.clear();
  return plan;
}

}  // namespace jaxpad::resize
