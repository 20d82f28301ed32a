#include "cpu/walk.h"

#include <algorithm>
#include <array>

#include "cpu/terms.h"
#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Merged pass-through axes can alternate with the position and tap axes.
constexpr int kMaxDims = 4 * kMaxSpatialAxes + 2;

// Holds the tail of an Input.
class PaddedInput {
 public:
  PaddedInput(const void* data, int64_t bytes)
      : data_(static_cast<const uint8_t*>(data)), last_window_(bytes - kWidest) {
    const int64_t kept = std::min(bytes, kWidest);
    std::copy_n(data_ + (bytes - kept), kept, tail_.begin() + (kWidest - kept));
  }

  Input input() const { return {data_, last_window_, tail_.data()}; }

 private:
  static constexpr int64_t kWidest = 64;  // of any instruction set's windows
  const uint8_t* data_;
  int64_t last_window_;
  std::array<uint8_t, 2 * kWidest> tail_{};
};

class Walker {
 public:
  Walker(const Program& program, const Buffers& buffers)
      : program_(program),
        plan_(program.geometry.plan),
        layout_(program.layout),
        source_width_(byte_width(plan_.source_type)),
        weight_width_(weight_width(plan_)),
        index_bytes_(layout_.inner_elements * byte_width(plan_.target_type)),
        target_(static_cast<uint8_t*>(buffers.target)),
        source_(buffers.source, plan_.source_elements() * source_width_),
        extra_(buffers.extra, plan_.weight_elements * weight_width_) {
    lines_.controls = program.tables.controls.front().bytes;
    lines_.rows = rows_.data();
    lines_.source = source_.input(), lines_.extra = extra_.input();
    lines_.target_step = layout_.chunk * index_bytes_;
    lines_.weight_step =
        layout_.chunk * program.geometry.weight_step(layout_.swept) * weight_width_;
    lines_.source_lookahead = program.source_lookahead;
    lines_.target_lookahead = program.target_lookahead;
    lines_.in_blocks = program.block_lines > 1;
  }

  void walk(int64_t begin, int64_t end) {
    const Geometry& geometry = program_.geometry;
    int64_t sweep = begin / layout_.lines_per_sweep;
    for (int64_t dim = layout_.swept - 1, rest = sweep; dim >= 0; --dim) {
      index_[dim] = rest % geometry.dims[dim].size;
      rest /= geometry.dims[dim].size;
    }
    for (int64_t first; (first = sweep * layout_.lines_per_sweep) < end; ++sweep) {
      write_sweep(sweep, begin - first, end - first);
      advance(geometry, 0, layout_.swept, index_.data());
    }
  }

 private:
  // Writes those of the sweep's lines that lie in [begin, end).
  void write_sweep(int64_t sweep, int64_t begin, int64_t end) {
    int64_t variant = 0, shift = 0;
    for (const Straddle& straddle : layout_.straddles) {
      variant = variant * straddle.classes() + straddle.class_of(index_[straddle.dim]);
      shift += straddle.shift(index_[straddle.dim]) * straddle.source_step;
    }
    int64_t rows = 0, last_row = 0;
    for_each_row([&](Row row) {
      if (rows < kMaxRows) rows_[rows] = row;
      last_row = std::max(last_row, row.source);
      ++rows;
    });
    const bool fits = rows <= kMaxRows || is_move(plan_.operation);

    const int64_t first_index = sweep * program_.geometry.dims[layout_.swept].size;
    const Recipe* recipe = program_.recipes[variant].data();
    for (const Stretch& stretch : layout_.variants[variant]) {
      lines_.pieces = program_.tables.pieces.data() + recipe->first_piece;
      lines_.pieces_end = program_.tables.pieces.data() + recipe->pieces_end;
      lines_.reach = last_row + recipe->reach;
      lines_.steps = program_.tables.steps.data() + recipe++->first_step;
      lines_.source_step = stretch.source_step * source_width_;
      const int64_t stop = std::min(end, stretch.first_line + stretch.lines);
      for (int64_t line = std::max(begin, stretch.first_line); line < stop; line += lines_.count) {
        lines_.count = fits ? stop - line : 1;
        lines_.target = target_ + (first_index + line * layout_.chunk) * index_bytes_;
        lines_.source_offset =
            shift * source_width_ + (line - stretch.first_line) * lines_.source_step;
        lines_.weight_offset = (line - stretch.first_line) * lines_.weight_step;
        fits ? run_pass(std::min<int64_t>(rows, kMaxRows), true, true) : sum_in_passes();
      }
    }
  }

  void sum_in_passes() {
    carry_.resize(program_.carry_bytes);
    lines_.carry = carry_.data();
    int rows = 0;
    bool is_first = true;
    for_each_row([&](Row row) {
      if (rows == kMaxRows) run_pass(std::exchange(rows, 0), std::exchange(is_first, false), false);
      rows_[rows++] = row;
    });
    run_pass(rows, is_first, true);
    lines_.carry = nullptr;
  }

  void run_pass(int rows, bool is_first, bool is_last) {
    lines_.rows_end = lines_.rows + rows;
    lines_.is_first_pass = is_first, lines_.is_last_pass = is_last;
    program_.kernel(plan_, lines_);
  }

  template <class Visit>
  void for_each_row(Visit visit) const {
    for_each_term(program_.geometry, 0, layout_.swept, index_.data(), {}, [&](Term term) {
      visit(Row{term.source * source_width_, term.weight * weight_width_});
    });
  }

  const Program& program_;
  const Plan& plan_;
  const Layout& layout_;
  const int source_width_, weight_width_;
  const int64_t index_bytes_;  // of the target, per index of the swept dimension
  uint8_t* const target_;
  const PaddedInput source_, extra_;
  Lines lines_{};
  std::array<int64_t, kMaxDims> index_;
  std::array<Row, kMaxRows> rows_;
  std::vector<uint8_t> carry_;
};

}  // namespace

void walk(const Program& program, const Buffers& buffers, int64_t begin, int64_t end) {
  Walker(program, buffers).walk(begin, end);
}

}  // namespace jaxpad::cpu
