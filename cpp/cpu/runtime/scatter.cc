#include "cpu/runtime/scatter.h"

#include <algorithm>
#include <bit>

#include "core/accumulate.h"
#include "core/shifts.h"
#include "cpu/schedule/terms.h"
#include "cpu/simd/runs.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

int last_spatial_dim(const Geometry& geometry) {
  int dim = geometry.rank() - 1;
  while (dim > 0 && geometry.axis(dim).passes_through()) --dim;
  return dim;
}

// The bytes of a double or a uint64.
struct alignas(8) Total {
  std::byte bytes[8];
};

// One tile's totals, of the terms or of a mean's weights.
class Totals {
 public:
  // What is added. Strides count elements, and the weights' are the axis's own.
  struct Operand {
    Element type;
    const void *terms, *weights;
    int64_t tap_stride, position_stride, channels;
  };

  Totals(const Axis& axis, const Rule<int64_t>& rule) : axis_(axis), rule_(rule) {}

  const Total* data() const { return totals_.data(); }

  void start(Range indices, const Operand& operand) {
    indices_ = indices, operand_ = operand;
    totals_.assign((indices.end - indices.begin) * operand.channels, {});
  }

  // Adds the cells that one reader on the outer axes leads to.
  void add_row(Term row) {
    row_ = row;
    const RuleSpec& spec = axis_.rule;
    if (spec.resizes()) {
      for (int64_t index = indices_.begin; index < indices_.end; ++index) {
        add_periodic({rule_.nearest.first_position(index), rule_.nearest.first_position(index + 1)},
                     1, [&](int64_t) { return index; });
      }
      return;
    }
    const Boundary<int64_t>& boundary = rule_.window.boundary;
    const auto read = [&](int64_t coordinate) { return boundary.read(coordinate); };
    const Range span{-spec.lo, spec.span() - spec.lo};
    if (repeats(spec.mode) && boundary.period.value() <= kMinTileIndices) {
      return add_periodic(span, boundary.period.value(), read);
    }
    for (int64_t at = span.begin, end; at < span.end; at = end) {
      const auto segment = boundary.segment(at);
      const int64_t index = read(at);
      end = std::min(segment.end, span.end);
      if (segment.slope == 0) {
        if (index >= indices_.begin && index < indices_.end) add_periodic({at, end}, 1, read);
        continue;
      }
      // The part of the segment that reads the tile.
      const int64_t first =
          at + (segment.slope > 0 ? indices_.begin - index : index + 1 - indices_.end);
      const Range part{std::max(at, first), std::min(end, first + indices_.end - indices_.begin)};
      if (part.begin < part.end) add_cells(part, total_of(read(part.begin)), segment.slope);
    }
  }

 private:
  Total* total_of(int64_t index) { return &totals_[(index - indices_.begin) * operand_.channels]; }

  // Adds the cells at `coordinates`, whose totals lie `slope` apart from `totals` on. A resize's
  // coordinates are its positions.
  void add_cells(Range coordinates, Total* totals, int64_t slope) {
    // Runs go along the taps or the positions, whichever lie closer in the source.
    struct Side {
      int64_t count, step, stride, weight_stride;
    };
    const RuleSpec& spec = axis_.rule;
    Side inner{spec.positions, spec.stride, operand_.position_stride, 0};
    Side outer{spec.taps, spec.dilation, operand_.tap_stride, axis_.weight_stride};
    if (spec.taps > 1 && axis_.tap_stride < axis_.position_stride) std::swap(inner, outer);
    // How many of a side's cells lie before a distance from its first.
    const auto before = [](const Side& side, int64_t distance) {
      if (distance <= 0) return int64_t{0};
      return std::min(side.step == 1 ? distance : ceil_div(distance, side.step), side.count);
    };
    const int64_t begin = coordinates.begin + spec.lo, end = coordinates.end + spec.lo;
    const int64_t channels = operand_.channels, last = before(outer, end);
    for (int64_t i = before(outer, begin - (inner.count - 1) * inner.step); i < last; ++i) {
      const int64_t origin = i * outer.step, j = before(inner, begin - origin);
      const int64_t count = before(inner, end - origin) - j;
      if (count == 0) continue;
      add_run_(operand_.type,
               {.totals = totals + (origin + j * inner.step - begin) * slope * channels,
                .terms = operand_.terms,
                .weights = operand_.weights,
                .first_term = row_.source + i * outer.stride + j * inner.stride,
                .first_weight = row_.weight + i * outer.weight_stride + j * inner.weight_stride,
                .count = count,
                .channels = channels,
                .total_step = inner.step * slope * channels,
                .term_step = inner.stride,
                .weight_step = inner.weight_stride});
    }
  }

  // Adds the cells at coordinates on which read() repeats with a short period. Adding them one
  // period at a time would make each addition wait for the last, so they go to partial sums for
  // many periods, which are then halved until one period is left.
  void add_periodic(Range coordinates, int64_t period, const auto& read) {
    const int64_t length = coordinates.end - coordinates.begin, channels = operand_.channels;
    if (length == 0) return;
    const uint64_t periods =
        std::clamp(length / 4, period, std::max(period, kPartialSums)) / period;
    const int64_t width = std::bit_floor(periods) * period;
    partials_.assign(width * channels, {});
    for (int64_t at = coordinates.begin; at < coordinates.end; at += width) {
      add_cells({at, std::min(at + width, coordinates.end)}, partials_.data(), 1);
    }
    const bool is_float = operand_.weights || visit_float_sum(operand_.type, [](auto) {});
    const auto add = [&](Total* to, const Total* from, int64_t count) {
      add_totals_(is_float, to, from, count * channels);
    };
    for (int64_t half = width / 2; half >= period; half /= 2) {
      add(partials_.data(), &partials_[half * channels], half);
    }
    for (int64_t i = 0; i < period; ++i) {
      const int64_t index = read(coordinates.begin + i);
      if (index < indices_.begin || index >= indices_.end) continue;
      add(total_of(index), &partials_[i * channels], 1);
    }
  }

  const Axis& axis_;
  const Rule<int64_t>& rule_;
  decltype(&baseline::add_run) const add_run_ = JAXPAD_CHOSEN_ISA(add_run);
  decltype(&baseline::add_totals) const add_totals_ = JAXPAD_CHOSEN_ISA(add_totals);
  Range indices_;
  Operand operand_{};
  Term row_{};
  std::vector<Total> totals_, partials_;
};

}  // namespace

bool must_scatter(const Geometry& geometry) {
  const int dim = last_spatial_dim(geometry);
  const double most = geometry.most_terms(dim);
  const int limit =
      geometry.axis(dim).rule.resizes() ? kMaxShuffledResizeReaders : kMaxShuffledReaders;
  // A program is faster where the long sums are a small part of the work, as at a padded edge.
  return most > kMaxCompiledTerms ||
         (most > limit && geometry.mean_terms(dim) > kMinScatteredMeanReaders);
}

Scatter::Scatter(const Geometry& geometry, const Buffers& buffers, int64_t threads)
    : geometry_(geometry),
      buffers_(buffers),
      dim_(last_spatial_dim(geometry)),
      extents_(geometry.rank(), 1) {
  const bool has_channels =
      dim_ < geometry.rank() - 1 && geometry.plan.axes.back().position_stride == 1;
  const int64_t channels = has_channels ? std::min(geometry.dims.back().size, kMaxTileChannels) : 1;
  const int64_t fair_share = geometry.plan.image_elements / (2 * std::max<int64_t>(threads, 1));
  extents_.back() = channels;
  extents_[dim_] = std::max(std::min(kTileElements, fair_share) / channels, kMinTileIndices);
  for (int dim = 0; dim < geometry.rank(); ++dim) {
    tiles_ *= ceil_div(geometry.dims[dim].size, extents_[dim]);
  }
}

void Scatter::write_tiles(int64_t begin, int64_t end) const {
  const Plan& plan = geometry_.plan;
  const Axis& axis = geometry_.axis(dim_);
  const bool is_mean = plan.operation == Operation::kWeightedMean;
  const void* const weights = is_weighted(plan.operation) ? buffers_.extra : nullptr;
  Totals sums(axis, geometry_.rules[dim_]), divisors = sums;
  std::vector<int64_t> index(geometry_.rank());
  for (int64_t tile = begin; tile < end; ++tile) {
    int64_t element = 0, channel_offset = 0;
    for (int64_t dim = geometry_.rank() - 1, rest = tile; dim >= 0; --dim) {
      const int64_t count = ceil_div(geometry_.dims[dim].size, extents_[dim]);
      index[dim] = rest % count * extents_[dim], rest /= count;
      element += index[dim] * plan.axes[dim].image_stride;
      if (dim > dim_) channel_offset += index[dim] * plan.axes[dim].position_stride;
    }
    const auto extent = [&](int dim) {
      return std::min(extents_[dim], geometry_.dims[dim].size - index[dim]);
    };
    const Range indices{index[dim_], index[dim_] + extent(dim_)};
    const int64_t channels = dim_ < geometry_.rank() - 1 ? extent(geometry_.rank() - 1) : 1;

    sums.start(indices, {plan.source_type, buffers_.source, weights, axis.tap_stride,
                         axis.position_stride, channels});
    const Element weight_type = plan.source_type == Element::kF64 ? Element::kF64 : Element::kF32;
    if (is_mean) divisors.start(indices, {weight_type, weights, nullptr, axis.weight_stride, 0, 1});
    for_each_term(geometry_, 0, dim_, index.data(), {channel_offset, 0}, [&](Term row) {
      sums.add_row(row);
      if (is_mean) divisors.add_row({row.weight, 0});
    });
    JAXPAD_CHOSEN_ISA(round_totals)(
        plan, {sums.data(), is_mean ? divisors.data() : nullptr,
               static_cast<uint8_t*>(buffers_.target) + element * geometry_.target_width,
               extent(dim_), channels, axis.image_stride});
  }
}

}  // namespace jaxpad::cpu
