#include "cpu/runtime/walk.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/schedule/terms.h"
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

void follow(const RecipeTables& tables, const Recipe& recipe, Lines& lines) {
  lines.pieces = tables.pieces.data() + recipe.first_piece;
  lines.pieces_end = tables.pieces.data() + recipe.pieces_end;
  lines.steps = tables.steps.data() + recipe.first_step;
  lines.controls = tables.controls.front().bytes;
  lines.reach = recipe.reach;
}

class Walker {
 public:
  Walker(const Program& program, const Buffers& buffers, bool streams)
      : program_(program),
        plan_(program.geometry.plan),
        code_(program.code),
        layout_(code_.layout),
        source_width_(byte_width(plan_.source_type)),
        weight_width_(plan_.extra_width()),
        index_bytes_(layout_.inner_elements * byte_width(plan_.target_type)),
        target_(static_cast<uint8_t*>(buffers.target)),
        source_(buffers.source, plan_.source_elements() * source_width_),
        extra_(buffers.extra, plan_.weight_elements * weight_width_) {
    lines_.rows = rows_.data();
    lines_.source = source_.input(), lines_.extra = extra_.input();
    // The kernel takes neighbouring lines of a sweep, or one line's taps that are abreast.
    const std::optional<Straddle>& abreast = layout_.abreast;
    const int dim = abreast ? abreast->dim : layout_.swept;
    const int64_t indices = abreast ? 1 : layout_.chunk;
    target_step_ = abreast ? plan_.axes[program.geometry.dims[dim].axis].tap_stride *
                                 byte_width(plan_.target_type)
                           : indices * index_bytes_;
    lines_.target_step = target_step_;
    lines_.weight_step = indices * program.geometry.weight_step(dim) * weight_width_;
    lines_.source_lookahead = program.lookahead.source_bytes;
    lines_.target_lookahead = program.lookahead.target_bytes;
    lines_.in_blocks = program.block_lines > 1;
    if (streams) outlets_.resize(abreast ? abreast->size : 1);
    if (code_.unstaging) prepare_stage(*code_.unstaging);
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
    row_count_ = last_row_ = 0;
    for_each_row([&](Row row) {
      if (row_count_ < kMaxRows) rows_[row_count_] = row;
      last_row_ = std::max(last_row_, row.source);
      ++row_count_;
    });
    sweep_target_ = target_ + sweep * program_.geometry.dims[layout_.swept].size * index_bytes_;

    const Recipe* recipe = code_.recipes[variant].data();
    if (layout_.drift) {
      for (int64_t line = std::max<int64_t>(begin, 0);
           line < std::min(end, layout_.lines_per_sweep); ++line) {
        const auto [model, source_shift] = layout_.drift->likeness(line);
        write_stretch({line, 1, 0}, recipe[model], shift + source_shift, begin, end);
      }
      return;
    }
    for (const Stretch& stretch : layout_.variants[variant]) {
      write_stretch(stretch, *recipe++, shift, begin, end);
    }
  }

  void write_stretch(const Stretch& stretch, const Recipe& recipe, int64_t shift, int64_t begin,
                     int64_t end) {
    follow(code_.tables, recipe, lines_);
    lines_.reach += last_row_;
    const int64_t source_step = stretch.source_step * source_width_;
    lines_.source_step =
        layout_.abreast ? layout_.abreast->source_step * source_width_ : source_step;
    const int64_t stop = std::min(end, stretch.first_line + stretch.lines);
    for (int64_t line = std::max(begin, stretch.first_line); line < stop; ++line) {
      const int64_t done = line - stretch.first_line;
      lines_.source_offset = shift * source_width_ + done * source_step;
      lines_.weight_offset =
          done * layout_.chunk * program_.geometry.weight_step(layout_.swept) * weight_width_;
      write_lines(sweep_target_ + line * layout_.chunk * index_bytes_,
                  layout_.abreast ? layout_.abreast->size : stop - line, line);
      if (!layout_.abreast) return;
    }
  }

  // Those that `lines_` starts at.
  void write_lines(uint8_t* target, int64_t count, int64_t line) {
    const bool fits = row_count_ <= kMaxRows || is_move(plan_.operation);
    const bool takes_one = !fits || outlets_.size() > 1;
    const int64_t at_once = takes_one ? 1 : code_.unstaging ? kBlockLines : count;
    for (int64_t done = 0; done < count; done += at_once, target += at_once * target_step_) {
      lines_.count = std::min(count - done, at_once);
      if (!code_.unstaging) lines_.target = target;
      if (!outlets_.empty()) (lines_.outlet = &outlets_[layout_.abreast ? done : 0])->seek(target);
      fits ? run_pass(std::min<int64_t>(row_count_, kMaxRows), true, true) : sum_in_passes();
      if (code_.unstaging) unstage(target, line == layout_.lines_per_sweep - 1);
      lines_.source_offset += at_once * lines_.source_step;
      lines_.weight_offset += at_once * lines_.weight_step;
    }
  }

  // Sends `lines_` to the stage, and `staged_` from there to where they would have gone.
  void prepare_stage(const Unstaging& unstaging) {
    // Kept, because fresh pages would cost more than a task's work.
    thread_local std::vector<RecipeTables::CacheLine> stage;
    stage.resize(
        std::max<size_t>(stage.size(), kBlockLines * unstaging.stage_bytes / kCacheLineBytes));
    static constexpr Row kOnlyRow{};
    staged_ = lines_;
    staged_.rows = &kOnlyRow, staged_.rows_end = &kOnlyRow + 1;
    lines_.target = reinterpret_cast<uint8_t*>(stage.data());
    staged_.source = staged_.extra = {lines_.target, std::numeric_limits<int64_t>::max(), nullptr};
    lines_.target_step = staged_.source_step = unstaging.stage_bytes;
    lines_.target_lookahead = staged_.source_lookahead = 0;
  }

  void unstage(uint8_t* target, bool is_last_line) {
    const Unstaging& unstaging = *code_.unstaging;
    follow(unstaging.tables, is_last_line ? unstaging.last_line : unstaging.whole_line, staged_);
    staged_.target = target, staged_.count = lines_.count;
    program_.unstaging_kernel(plan_, staged_);
  }

  void sum_in_passes() {
    carry_.resize(code_.carry_bytes);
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
  const Code& code_;
  const Layout& layout_;
  const int source_width_, weight_width_;
  const int64_t index_bytes_;  // of the target, per index of the swept dimension
  uint8_t* const target_;
  const PaddedInput source_, extra_;
  int64_t target_step_;
  uint8_t* sweep_target_;
  int64_t row_count_, last_row_;  // of the sweep
  Lines lines_{}, staged_;
  std::array<int64_t, kMaxDims> index_;
  std::array<Row, kMaxRows> rows_;
  std::vector<uint8_t> carry_;
  std::vector<Outlet> outlets_;  // one for each tap that is abreast
};

// The `turn`-th of 0, step, 2 * step, ..., then 1, step + 1, ..., for all indices below `size`.
int64_t index_in_steps(int64_t turn, int64_t size, int64_t step) {
  const int64_t fewer = size / step, with_more = size % step;
  const int64_t remainder = std::max(turn / (fewer + 1), (turn - with_more) / fewer);
  return (turn - remainder * fewer - std::min(remainder, with_more)) * step + remainder;
}

}  // namespace

void walk(const Program& program, const Buffers& buffers, bool streams, int64_t begin,
          int64_t end) {
  Walker walker(program, buffers, streams);
  const Layout& layout = program.code.layout;
  const int64_t step = program.lookahead.step;
  if (step == 1 && !layout.abreast) return walker.walk(begin, end);
  const int dim = layout.abreast ? layout.abreast->dim : program.lookahead.dim;
  const int64_t size = program.geometry.dims[dim].size,
                lines = layout.lines_under(program.geometry, dim);
  // The lines of the first tap stand for all that are abreast.
  if (layout.abreast) begin = ceil_div(begin, size), end = ceil_div(end, size);
  for (int64_t stop; begin < end; begin = stop) {
    const int64_t turn = begin / lines;
    stop = std::min(end, (turn + 1) * lines);
    const int64_t shift =
        layout.abreast ? turn * (size - 1) : index_in_steps(turn % size, size, step) - turn % size;
    walker.walk(begin + shift * lines, stop + shift * lines);
  }
}

}  // namespace jaxpad::cpu
