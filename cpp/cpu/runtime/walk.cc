#include "cpu/runtime/walk.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <span>

#include "cpu/schedule/terms.h"

namespace jaxpad::cpu {
namespace {

// Merged pass-through axes can alternate with the position and tap axes.
constexpr int kMaxDims = 4 * kMaxSpatialAxes + 2;

// The `turn`-th of 0 3 6 1 4 2 5, for a size of 7 and 3 phases.
int64_t index_by_phases(int64_t turn, int64_t size, int64_t phases) {
  const int64_t fewer = size / phases, with_more = size % phases;
  const int64_t phase = std::max(turn / (fewer + 1), (turn - with_more) / fewer);
  return (turn - phase * fewer - std::min(phase, with_more)) * phases + phase;
}

void set_program(Lines& lines, const Program& program) {
  lines.loops = program.loops.data(), lines.loops_end = lines.loops + program.loops.size();
  lines.steps = program.steps.data();
}

class Walker {
 public:
  Walker(const Kernel& kernel, const Buffers& buffers, Stores stores)
      : kernel_(kernel),
        geometry_(kernel.geometry),
        code_(kernel.code),
        schedule_(code_.schedule),
        ahead_(kernel.lookahead),
        stores_(stores),
        target_(static_cast<uint8_t*>(buffers.target)),
        line_bytes_(schedule_.line_elements() * geometry_.target_width) {
    lines_.controls = reinterpret_cast<const uint8_t*>(code_.controls.data());
    lines_.rows = rows_.data(), lines_.prefetcher = &prefetcher_;
    lines_.in_blocks = kernel.block_lines > 1;
    lines_.target_step = line_bytes_;
    lines_.streams_directly = stores == Stores::kStreamed;
    lines_.stream = stores == Stores::kBuffered ? &stream_ : nullptr;
    lines_.source = static_cast<const uint8_t*>(buffers.source);
    lines_.extra = static_cast<const uint8_t*>(buffers.extra);
    lines_.fill_is_zero =
        is_move(geometry_.plan.operation) &&
        std::ranges::none_of(std::span(lines_.extra, geometry_.source_width), std::identity());
    lines_.weight_step =
        schedule_.chunk * geometry_.weight_stride(schedule_.split) * geometry_.plan.extra_width();
    lines_.target_lookahead = stores == Stores::kOrdinary ? ahead_.target_bytes : 0;

    const int64_t bytes = geometry_.source_bytes();
    const int64_t load_bytes = kernel.isa.shuffle_bytes, kept = std::min(bytes, load_bytes);
    std::copy_n(lines_.source + (bytes - kept), kept, tail_.begin() + (load_bytes - kept));
    lines_.last_load = bytes - load_bytes, lines_.tail = tail_.data();
    if (code_.second_pass) prepare_second_pass(code_.second_pass->scratch_bytes);
  }

  void walk(int64_t begin, int64_t end) {
    const int64_t lines = schedule_.lines_per_slab;
    const int64_t turn = ahead_.lines > 0 ? ahead_.lines : schedule_.lines_per_turn;
    int64_t next_unit = ahead_.dim < 0 ? end : begin;
    for (int64_t slab = begin / lines; slab * lines < end; ++slab) {
      seek(slab, index_);
      const int64_t first = slab * lines, stop = std::min(end - first, lines);
      for (int64_t line = std::max<int64_t>(begin - first, 0); line < stop; line += turn) {
        if (first + line >= next_unit) {
          next_unit = ahead_.lines > 0 ? first + std::min(line + turn, lines)
                                       : (slab / ahead_.slabs + 1) * ahead_.slabs * lines;
          if (next_unit < end) look_ahead(next_unit);
        }
        for (int64_t tap = 0; tap < schedule_.interleaved_taps; ++tap) {
          if (schedule_.interleaved_dim >= 0) index_[schedule_.interleaved_dim] = tap;
          write_slab(line, std::min(line + turn, stop));
        }
      }
    }
    if (stores_ == Stores::kOrdinary) return;
    if (stores_ == Stores::kBuffered) stream_to(nullptr);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // streaming stores keep no order
  }

 private:
  using Index = std::array<int64_t, kMaxDims>;

  // Finds a slab's index. An interleaved dimension gets its last tap, which reads furthest.
  void seek(int64_t slab, Index& index) const {
    for (int dim = schedule_.split - 1; dim >= 0; --dim) {
      const int64_t size = geometry_.dims[dim].size;
      if (dim == schedule_.interleaved_dim) {
        index[dim] = size - 1;
      } else {
        index[dim] = slab % size, slab /= size;
      }
    }
    if (ahead_.phases > 1) {
      index[ahead_.dim] =
          index_by_phases(index[ahead_.dim], geometry_.dims[ahead_.dim].size, ahead_.phases);
    }
  }

  // Starts prefetching for the unit that begins with `line`.
  void look_ahead(int64_t line) {
    Index index;
    seek(line / schedule_.lines_per_slab, index);
    index[schedule_.split] = line % schedule_.lines_per_slab * schedule_.chunk;
    list_stretches(geometry_, ahead_, index.data(), stretches_);
    prefetcher_.start(reinterpret_cast<uintptr_t>(lines_.source) + ahead_.lead_bytes, stretches_,
                      geometry_.source_width, ahead_.stretch_bytes, ahead_.rounds);
  }

  // Writes the lines in [begin, end) of the slab at `index_`.
  void write_slab(int64_t begin, int64_t end) {
    int64_t variant = 0, shift = 0, slab = 0, last_row = 0;
    for (const OuterWindow& window : schedule_.outer_windows) {
      const int64_t own = window.variant_of(index_[window.dim]);
      variant = variant * window.variants() + own;
      shift += (index_[window.dim] - window.first_of(own)) * window.interior.source_step;
    }
    for (int dim = 0; dim < schedule_.split; ++dim) {
      slab = slab * geometry_.dims[dim].size + index_[dim];
    }
    uint8_t* const target = target_ + slab * geometry_.dims[schedule_.split].size *
                                          schedule_.inner_elements * geometry_.target_width;
    row_count_ = 0;
    for_each_row([&](Row row) {
      if (row_count_ < kMaxRows) rows_[row_count_] = row;
      last_row = std::max(last_row, row.source), ++row_count_;
    });
    if (stores_ == Stores::kBuffered) stream_to(target + begin * line_bytes_);

    const std::vector<Segment>& segments = schedule_.variants[variant];
    auto segment = std::ranges::upper_bound(segments, begin, {}, &Segment::first_line) - 1;
    for (int64_t line = begin, stop; line < end; line = stop, ++segment) {
      stop = std::min(end, segment->first_line + segment->lines);
      const int64_t skipped = line - segment->first_line;
      const Program& program = code_.programs[segment->program];
      set_program(lines_, program);
      lines_.reach = program.reach + last_row;
      lines_.source_step = segment->source_step * geometry_.source_width;
      lines_.source_offset =
          (shift + segment->source_offset) * geometry_.source_width + skipped * lines_.source_step;
      lines_.weight_offset = skipped * lines_.weight_step;
      write_lines(target, line, stop);
    }
  }

  // Writes lines of one segment, in as few calls as the rows and the scratch memory allow.
  void write_lines(uint8_t* slab, int64_t line, int64_t end) {
    const bool fits = row_count_ <= kMaxRows || is_move(geometry_.plan.operation);
    const int64_t at_once = !fits ? 1 : code_.second_pass ? kBlockLines : end - line;
    for (; line < end; line += at_once) {
      second_.count = lines_.count = std::min(end - line, at_once);
      (code_.second_pass ? second_ : lines_).target = slab + line * line_bytes_;
      fits ? run(std::min<int64_t>(row_count_, kMaxRows)) : run_with_carry();
      if (const auto& pass = code_.second_pass) {
        const bool is_last = line == schedule_.lines_per_slab - 1;
        set_program(second_, is_last ? pass->last_line : pass->whole_line);
        kernel_.run_second_pass(geometry_.plan, second_);
      }
      lines_.source_offset += at_once * lines_.source_step;
      lines_.weight_offset += at_once * lines_.weight_step;
    }
  }

  void run(int64_t rows) {
    lines_.rows_end = lines_.rows + rows;
    kernel_.run(geometry_.plan, lines_);
  }

  void run_with_carry() {
    carry_.resize(code_.line_vectors * kCarryVectors * kernel_.isa.vector_bytes);
    // Only the last call writes the line.
    StreamBuffer* const stream = std::exchange(lines_.stream, nullptr);
    lines_.carry = carry_.data(), lines_.leaves_carry = true;
    int rows = 0;
    for_each_row([&](Row row) {
      if (rows == kCarriedRows) run(std::exchange(rows, 0)), lines_.takes_carry = true;
      rows_[rows++] = row;
    });
    lines_.stream = stream, lines_.leaves_carry = false;
    run(rows);
    lines_.carry = nullptr, lines_.takes_carry = false;
  }

  // Sends `lines_` to scratch memory, and `second_` from there to where they would have gone.
  void prepare_second_pass(int64_t scratch_bytes) {
    // Kept, because fresh pages would cost more than a task's work.
    thread_local std::vector<CacheLine> scratch;
    scratch.resize(std::max<size_t>(scratch.size(), kBlockLines * scratch_bytes / kCacheLineBytes));
    static constexpr Row kOnlyRow{};
    second_ = lines_;
    second_.rows = &kOnlyRow, second_.rows_end = &kOnlyRow + 1;
    second_.source = second_.extra = lines_.target = scratch.front().bytes;
    second_.last_load = INT64_MAX, second_.fill_is_zero = true;
    second_.source_step = lines_.target_step = scratch_bytes;
    lines_.target_lookahead = 0, lines_.stream = nullptr, lines_.streams_directly = false;
  }

  // The next byte belongs at `target`.
  void stream_to(uint8_t* target) {
    const auto next = reinterpret_cast<uintptr_t>(target);
    if (next == stream_.address + stream_.end) return;
    kernel_.isa.flush(stream_);
    std::copy(stream_.bytes + stream_.begin, stream_.bytes + stream_.end,
              reinterpret_cast<uint8_t*>(stream_.address + stream_.begin));
    stream_.begin = stream_.end = next % kCacheLineBytes;
    stream_.address = next - stream_.begin;
  }

  template <class Visit>
  void for_each_row(Visit visit) const {
    for_each_term(geometry_, 0, schedule_.split, index_.data(), {}, [&](Term term) {
      visit(Row{term.source * geometry_.source_width, term.weight * geometry_.plan.extra_width()});
    });
  }

  const Kernel& kernel_;
  const Geometry& geometry_;
  const Code& code_;
  const Schedule& schedule_;
  const Lookahead& ahead_;
  const Stores stores_;
  uint8_t* const target_;
  const int64_t line_bytes_;
  Lines lines_{}, second_;
  Index index_;                     // of the slab
  std::array<Row, kMaxRows> rows_;  // its first rows
  int64_t row_count_;
  std::array<uint8_t, 2 * kCacheLineBytes> tail_{};
  std::vector<uint8_t> carry_;
  std::vector<int64_t> stretches_;
  Prefetcher prefetcher_;
  StreamBuffer stream_;
};

}  // namespace

Stores streaming_stores(const Kernel& kernel, const void* target) {
  const Schedule& schedule = kernel.code.schedule;
  if (!kernel.isa.flush) return Stores::kOrdinary;
  if (schedule.is_aligned && reinterpret_cast<uintptr_t>(target) % kernel.isa.vector_bytes == 0)
    return Stores::kStreamed;
  const int64_t block_bytes = kBlockLines * schedule.line_elements() * kernel.geometry.target_width;
  const bool fits = kernel.block_lines == 1 || block_bytes <= kMaxStreamedBlockBytes;
  return fits ? Stores::kBuffered : Stores::kOrdinary;
}

void walk(const Kernel& kernel, const Buffers& buffers, Stores stores, int64_t begin, int64_t end) {
  Walker(kernel, buffers, stores).walk(begin, end);
}

}  // namespace jaxpad::cpu
