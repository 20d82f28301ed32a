#include "cpu/products/staging.h"

#include "cpu/tuning.h"

namespace jaxpad::products::cpu {

using jaxpad::cpu::kCacheLineBytes;

Stager::Stager(const Tiling& tiling, Operand operand, const void* array, void* staged)
    : tiling_(tiling),
      operand_(operand),
      array_(static_cast<char*>(const_cast<void*>(array))),
      staged_(static_cast<char*>(staged)),
      copy_block_(operand == tiling.plan.target ? &JAXPAD_CHOSEN_ISA(unstage)
                                                : &JAXPAD_CHOSEN_ISA(stage)) {}

void Stager::copy(const Range* ranges, int64_t part) {
  ranges_ = ranges;
  int64_t offset = part;
  for (int axis = 0; axis < tiling_.plan.rank; ++axis) {
    starts_[axis] = ranges[axis].start[operand_];
    if (operand_ == kWeights) offset += ranges[axis].weight_offset;
  }
  copy_groups(0, offset, 0);
}

void Stager::list_lines(const Range* ranges, std::vector<const char*>& lines) {
  lines_ = &lines;
  copy(ranges);
  lines_ = nullptr;
}

void Stager::visit(const Block& block) {
  if (!lines_) return copy_block_(block);
  if (!block.array) return;
  const int width = byte_width(block.element);
  struct Side {
    int64_t step, count;
  } near{block.step * width, block.length}, far{block.row_step * width, block.rows};
  if (far.count > 1 && far.step < near.step) std::swap(near, far);
  // A border that runs backwards or stands still is in the lines of the run beside it.
  if (near.step < 0 || near.step > kCacheLineBytes || far.step < 0) return;
  int64_t bytes = (near.count - 1) * near.step + width;
  if (far.step <= bytes + kCacheLineBytes) bytes += (std::exchange(far.count, 1) - 1) * far.step;
  if (bytes < kCacheLineBytes) return;
  for (int64_t i = 0; i < far.count; ++i) {
    const char* const first = static_cast<const char*>(block.array) + i * far.step;
    const size_t old = lines_->size(), count = ceil_div<int64_t>(bytes, kCacheLineBytes);
    lines_->resize(old + count);
    const char** const to = lines_->data() + old;
    for (size_t line = 0; line < count; ++line) to[line] = first + line * kCacheLineBytes;
  }
}

// Loops over the skewed groups. Within one, each dimension has the same runs throughout.
void Stager::copy_groups(int next_dim, int64_t offset, int64_t at) {
  const StagedArray& staged = tiling_.staged[operand_];
  if (const auto [axis, is_group] = staged.order[next_dim];
      is_group && staged.axes[axis].is_skewed) {
    const Access& access = tiling_.plan.axes[axis].arrays[operand_];
    for (int group = 0; group < used_groups(staged.axes[axis], ranges_[axis]); ++group) {
      starts_[axis] = ranges_[axis].start[operand_] + group * access.dilation;
      copy_groups(next_dim + 1, offset + group * access.tap_stride,
                  at + group * staged.axes[axis].group_pitch);
    }
    return;
  }
  // Two dimensions of one element, as a block needs two.
  runs_.assign(2, {0, 0, 0, 1, false});
  dims_.assign({{0, 1, 0}, {1, 2, 1}});
  bool is_fill = false;
  for (; next_dim < 2 * tiling_.plan.rank; ++next_dim) {
    const auto [axis, is_group] = staged.order[next_dim];
    const StagedAxis& copy = staged.axes[axis];
    const int begin = runs_.size();
    if (is_group) {
      const int64_t step = tiling_.plan.axes[axis].arrays[operand_].tap_stride;
      runs_.push_back({0, step, 0, used_groups(copy, ranges_[axis]), false});
    } else {
      add_runs(axis);
    }
    const Dim dim{begin, int(runs_.size()), is_group ? copy.group_pitch : copy.pitch};
    const Run run = runs_[begin];
    Dim& outer = dims_.back();
    Run& outer_run = runs_[outer.begin];
    const bool is_one_run = dim.end == begin + 1 && !run.is_fill;
    if (dim.end == begin + 1 && run.length == 1) {
      offset += run.offset, is_fill |= run.is_fill;
    } else if (is_one_run && outer.end == outer.begin + 1 && !outer_run.is_fill &&
               outer_run.step == run.step * run.length && outer.pitch == dim.pitch * run.length) {
      outer_run = {outer_run.offset + run.offset, run.step, 0, outer_run.length * run.length,
                   false};
      outer.pitch = dim.pitch;
    } else {
      dims_.push_back(dim);
    }
  }
  if (dims_.back().pitch != 1) dims_.push_back({0, 1, 1});
  copy_dims(0, offset, at, is_fill);
}

void Stager::add_runs(int number) {
  const Axis& axis = tiling_.plan.axes[number];
  const Access& access = axis.arrays[operand_];
  const int length = used_length(tiling_.staged[operand_].axes[number], access, ranges_[number]);
  const int64_t step = access.step * access.stride;
  if (!access.is_bounded)
    return runs_.push_back({starts_[number] * access.stride, step, 0, length, false});
  for (int at = 0; at < length; at += runs_.back().length) {
    const int64_t coordinate = starts_[number] + at * access.step;
    const int64_t index = axis.boundary.read(coordinate);
    const auto [begin, end, slope] = axis.boundary.segment(coordinate);
    const int count = lesser<int64_t>(length - at, ceil_div(end - coordinate, access.step));
    runs_.push_back({index * access.stride, slope * step, at, count, index == kFill});
  }
}

void Stager::copy_dims(size_t next_dim, int64_t offset, int64_t at, bool is_fill) {
  const Dim &dim = dims_[next_dim], &inner = dims_.back();
  const Element element = tiling_.plan.elements[operand_];
  for (const Run& rows : std::span(&runs_[dim.begin], dim.end - dim.begin)) {
    const int64_t first = offset + rows.offset, first_at = at + rows.at * dim.pitch;
    if (next_dim + 2 < dims_.size()) {
      for (int row = 0; row < rows.length; ++row) {
        copy_dims(next_dim + 1, first + row * rows.step, first_at + row * dim.pitch,
                  is_fill || rows.is_fill);
      }
      continue;
    }
    for (const Run& run : std::span(&runs_[inner.begin], inner.end - inner.begin)) {
      const bool reads = !(is_fill || rows.is_fill || run.is_fill);
      visit({element, reads ? array_ + (first + run.offset) * byte_width(element) : nullptr,
             rows.step, run.step, staged_ + (first_at + run.at) * byte_width(tiling_.plan.sum),
             dim.pitch, rows.length, run.length});
    }
  }
}

}  // namespace jaxpad::products::cpu
