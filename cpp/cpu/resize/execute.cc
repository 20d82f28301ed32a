#include "cpu/resize/execute.h"

#include <algorithm>
#include <limits>

#include "cpu/resize/tables.h"

namespace jaxpad::resize::cpu {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// What a pass reads or writes: a box in the source, in the target or in scratch memory.
struct View {
  uint8_t* data;  // the box's first element
  Element element;
  const uint8_t* end;  // of the memory
  Extents strides;     // in bytes
};

struct Tile {
  int64_t source, target, reach;  // the offsets of its first input and output, and its last input
  Extents begins, counts;         // its outputs
  Extents extents;                // its inputs, which each pass replaces on one axis by `counts`
  Extents wraps;                  // see Slice
};

// Kept from call to call, as fresh pages would cost a small call more than its work.
struct Scratch {
  static constexpr int64_t kMaxKeptBytes = 512 << 10;
  Buffer<uint8_t> tiles[2], turned;
};
thread_local Scratch thread_scratch;

// Resizes tiles on one thread.
template <class Real>
class Worker {
 public:
  Worker(const Plan& plan, const Schedule& schedule, Kernels<Real> kernels, const Buffers& buffers)
      : plan_(plan),
        schedule_(schedule),
        kernels_(kernels),
        rank_(plan.axes.size()),
        weights_(static_cast<const Real*>(buffers.extra)),
        source_(whole(const_cast<void*>(buffers.source), plan.source, &Band::size)),
        target_(whole(buffers.target, plan.target, &Band::outputs)),
        tables_(schedule.passes.size()) {}

  ~Worker() {
    for (Buffer<uint8_t>* buffer : {&scratch_.tiles[0], &scratch_.tiles[1], &scratch_.turned}) {
      buffer->release_if_above(Scratch::kMaxKeptBytes);
    }
  }

  // Takes the tile that was announced last, and announces `upcoming`, if there is such a tile.
  void resize(int64_t upcoming) {
    tile_ = upcoming_;
    announce(upcoming);
    View from = source_, last = target_;
    from.data += tile_.source, last.data += tile_.target;
    const std::vector<Pass>& passes = schedule_.passes;
    const bool skips_copy =
        passes[0].loop == Loop::kCopy && plan_.source == plan_.sum &&
        tile_.wraps[passes[1].axis] == kNever &&
        tile_.reach + int64_t{sizeof(Real)} + kOverreadBytes <= source_.end - source_.data;
    for (size_t index = skips_copy; index < passes.size(); ++index) {
      const Pass& pass = passes[index];
      const int64_t inputs =
          pass.axis < 0 ? 0 : std::exchange(tile_.extents[pass.axis], tile_.counts[pass.axis]);
      const View to = index + 1 == passes.size() ? last : scratch(index % 2);
      run(pass, tables_[index], inputs, from, to);
      from = to;
      std::fill_n(tile_.wraps.begin(), rank_, kNever);
    }
  }

  void announce(int64_t index) {
    stretches_.clear();
    int64_t bursts = 0;
    if (index != TileQueue::kNone) {
      locate(index, upcoming_);
      if (schedule_.prefetches_source)
        bursts += list_stretches(source_, upcoming_.source, upcoming_.extents);
      if (schedule_.prefetches_target)
        bursts += list_stretches(target_, upcoming_.target, upcoming_.counts);
    }
    // A tile takes about as much work as the one before it.
    const int64_t work = prefetcher_.work() > 0 ? prefetcher_.work() : 16 * schedule_.tile_cycles;
    prefetcher_ = {
        {}, stretches_.data(), stretches_.data() + stretches_.size(), work / (bursts + 1)};
  }

 private:
  void locate(int64_t index, Tile& tile) const {
    tile.source = tile.target = tile.reach = 0;
    // A shuffle's table takes longest to make, so the tiles that share one follow each other.
    const int slowest = shuffled_axis();
    for (int turn = rank_ - 1; turn >= 0; --turn) {
      const int axis = turn == 0 ? slowest : turn - (turn <= slowest);
      const Band& band = plan_.axes[axis];
      const int64_t size = schedule_.tile[axis], tiles = ceil_div(band.outputs, size);
      const int64_t begin = index % tiles * size, count = lesser(size, band.outputs - begin);
      index /= tiles;
      const int64_t first = band.first(begin), start = first % band.size;
      const int64_t extent = band.first(begin + count - 1) + greater<int64_t>(band.taps, 1) - first;
      tile.begins[axis] = begin, tile.counts[axis] = count, tile.extents[axis] = extent;
      tile.wraps[axis] = start + extent > band.size ? band.size - start : kNever;
      tile.source += start * source_.strides[axis], tile.target += begin * target_.strides[axis];
      tile.reach += (lesser(start + extent, band.size) - 1) * source_.strides[axis];
    }
  }

  // Adds a box's contiguous pieces, and returns how many bursts they take.
  int64_t list_stretches(const View& whole, int64_t offset, const Extents& box) {
    int axis = rank_ - 1;
    while (axis > 0 && box[axis] * whole.strides[axis] >= whole.strides[axis - 1]) --axis;
    const uintptr_t begin = reinterpret_cast<uintptr_t>(whole.data) + offset;
    const int64_t bytes = box[axis] * whole.strides[axis];
    const size_t first = stretches_.size();
    stretches_.push_back({begin, begin + bytes});
    while (--axis >= 0) {
      const size_t count = stretches_.size() - first;
      for (size_t i = 0; i < count * (box[axis] - 1); ++i) {
        const Stretch earlier = stretches_[first + i];
        stretches_.push_back(
            {earlier.begin + whole.strides[axis], earlier.end + whole.strides[axis]});
      }
    }
    return (stretches_.size() - first) * ceil_div<int64_t>(bytes, Prefetcher::kBurstBytes);
  }

  int shuffled_axis() const {
    for (const Pass& pass : schedule_.passes) {
      if (pass.loop == Loop::kShuffle) return pass.axis;
    }
    return 0;
  }

  View dense(uint8_t* data, Element element, auto size_of) const {
    View view{data, element, nullptr, {}};
    int64_t bytes = byte_width(element);
    for (int axis = rank_ - 1; axis >= 0; --axis)
      view.strides[axis] = bytes, bytes *= size_of(axis);
    view.end = data + bytes;
    return view;
  }

  View whole(void* data, Element element, int64_t Band::* size) const {
    return dense(static_cast<uint8_t*>(data), element,
                 [&](int axis) { return plan_.axes[axis].*size; });
  }

  View scratch(int which) {
    uint8_t* data =
        scratch_.tiles[which].reserve(schedule_.scratch_elements * sizeof(Real) + kOverreadBytes);
    View view = dense(data, plan_.sum, [&](int axis) { return tile_.extents[axis]; });
    view.end += kOverreadBytes;
    return view;
  }

  // Lists the runs of a pass along `axis`: the pieces behind it that are contiguous in both views,
  // or else whole lines.
  Runs list_runs(int axis, bool are_lines, const View& from, const View& to) {
    int inner = are_lines ? axis : rank_;  // the runs cover this axis and those behind it
    int64_t length = 1, cut = kNever;
    while (inner - 1 > axis && cut == kNever &&
           from.strides[inner - 1] == length * byte_width(from.element) &&
           to.strides[inner - 1] == length * byte_width(to.element)) {
      if (tile_.wraps[--inner] != kNever) cut = length;
      if (cut == kNever) length *= tile_.extents[inner];
    }
    runs_.clear();
    if (cut == kNever) {
      runs_.push_back({0, 0, length});
    } else {
      // The outermost axis of the runs wraps, which cuts them.
      const Band& band = plan_.axes[inner];
      for (int64_t at = 0, end = tile_.wraps[inner]; at < tile_.extents[inner];
           at = end, end += band.size) {
        runs_.push_back({offset_of(band, slice(inner, from), at), at * to.strides[inner],
                         (lesser(end, tile_.extents[inner]) - at) * length});
      }
    }
    for (int outer = inner - 1; outer >= 0; --outer) {
      if (outer == axis) continue;
      const Slice along = slice(outer, from);
      const size_t count = runs_.size();
      runs_.resize(count * tile_.extents[outer]);
      Run* run = runs_.data() + count;
      for (int64_t at = 1; at < tile_.extents[outer]; ++at) {
        const int64_t source = offset_of(plan_.axes[outer], along, at),
                      target = at * to.strides[outer];
        for (const Run& model : std::span(runs_.data(), count)) {
          *run++ = {model.source + source, model.target + target, model.length};
        }
      }
    }
    return {from.data, to.data, runs_.data(), runs_.data() + runs_.size(), prefetcher_};
  }

  Slice slice(int axis, const View& from) const {
    return {tile_.begins[axis], tile_.counts[axis], from.strides[axis], tile_.wraps[axis]};
  }

  void run(const Pass& pass, Tables<Real>& tables, int64_t inputs, const View& from,
           const View& to) {
    const Runs runs = list_runs(pass.axis, pass.loop > Loop::kCombine, from, to);
    if (pass.loop == Loop::kCopy) return copy(runs, from.element, to.element, from.end);
    const Band& band = plan_.axes[pass.axis];
    Slice along = slice(pass.axis, from);
    if (pass.loop == Loop::kShuffle) {
      kernels_.shuffle(runs,
                       tables.shuffle_table(band, weights_, along, kernels_.lanes, pass.windows));
    } else if (pass.loop == Loop::kTranspose) {
      const int64_t channels = along.stride / sizeof(Real), lanes = kernels_.lanes;
      const int group =
          lesser<int64_t>(ceil_div(runs.end - runs.begin, lanes) * lanes, kTransposedLines);
      along.stride *= group;
      const int64_t rows = (inputs + along.count) * channels + 2 * lanes;
      kernels_.transpose(runs, tables.sparse_rows(band, weights_, along), inputs, channels, group,
                         scratch_.turned.reserve(rows * group * sizeof(Real)));
    } else if (pass.loop == Loop::kDot) {
      dot(band, along, runs, from.element);
    } else if (band.taps > kMaxPlainTaps) {
      combine_many(band, along, runs, from, to.element, to.strides[pass.axis]);
    } else {
      kernels_.combine(runs, tables.sparse_rows(band, weights_, along), to.strides[pass.axis],
                       from.element, to.element, from.end);
    }
  }

  void copy(const Runs& runs, Element from, Element to, const uint8_t* end) const {
    const Tap<Real> tap{0, 1};
    const int32_t one = 1;
    kernels_.combine(runs, {&tap, &one, 1}, 0, from, to, end);
  }

  void dot(const Band& band, const Slice& along, const Runs& lines, Element type) {
    for (const Run& line : std::span(lines.begin, lines.end)) {
      const uint8_t* source = lines.source + line.source;
      auto* target = reinterpret_cast<Real*>(lines.target + line.target);
      for_each_output(band, weights_, along, [&](int64_t first, const Real* row) {
        const int64_t offset = offset_of(band, along, first);
        const int64_t room = along.wrap == kNever ? band.taps : along.wrap - offset / along.stride;
        double sum = kernels_.dot(source + offset, type, row, lesser(room, band.taps));
        if (room < band.taps) {
          sum += kernels_.dot(source + offset_of(band, along, first + room), type, row + room,
                              band.taps - room);
        }
        *target++ = sum;
        prefetcher_.advance(band.taps / kernels_.lanes + 20);
      });
    }
  }

  // The error of a float32 sum grows with its length, so long ones go on in doubles.
  void combine_many(const Band& band, const Slice& along, const Runs& runs, const View& from,
                    Element to, int64_t target_stride) {
    constexpr int64_t kPiece = 2048, kGroup = kMaxPlainTaps / 2;
    Real sums[kPiece];
    double totals[kPiece];
    Tap<Real> taps[kGroup];
    auto* const bytes = reinterpret_cast<uint8_t*>(sums);
    for (const Run& run : std::span(runs.begin, runs.end)) {
      uint8_t* target = runs.target + run.target;
      for_each_output(band, weights_, along, [&](int64_t first, const Real* row) {
        for (int64_t at = 0; at < run.length; at += kPiece) {
          const Run piece{0, 0, lesser(kPiece, run.length - at)};
          const uint8_t* source = runs.source + run.source + at * byte_width(from.element);
          std::fill_n(totals, piece.length, 0);
          for (int64_t tap = 0; tap < band.taps;) {
            int32_t count = 0;
            for (; tap < band.taps && count < kGroup; count += row[tap++] != 0) {
              taps[count] = {offset_of(band, along, first + tap), row[tap]};
            }
            kernels_.combine({source, bytes, &piece, &piece + 1, prefetcher_}, {taps, &count, 1}, 0,
                             from.element, plan_.sum, from.end);
            for (int64_t i = 0; i < piece.length; ++i) totals[i] += sums[i];
          }
          std::copy_n(totals, piece.length, sums);
          copy({bytes, target + at * byte_width(to), &piece, &piece + 1, prefetcher_}, plan_.sum,
               to, bytes + sizeof sums);
        }
        target += target_stride;
      });
    }
  }

  const Plan& plan_;
  const Schedule& schedule_;
  const Kernels<Real> kernels_;
  const int rank_;
  const Real* const weights_;
  const View source_, target_;
  Tile tile_, upcoming_;
  std::vector<Stretch> stretches_;
  Prefetcher prefetcher_;
  std::vector<Tables<Real>> tables_;  // one for each pass
  std::vector<Run> runs_;
  Scratch& scratch_ = thread_scratch;
};

}  // namespace

template <class Real>
void resize_tiles(const Plan& plan, const Schedule& schedule, const Kernels<Real>& kernels,
                  const Buffers& buffers, TileQueue& queue, int64_t thread) {
  int64_t tile = queue.take(thread);
  if (tile == TileQueue::kNone) return;
  Worker worker(plan, schedule, kernels, buffers);
  worker.announce(tile);
  while (tile != TileQueue::kNone) worker.resize(tile = queue.take(thread));
}

template void resize_tiles(const Plan&, const Schedule&, const Kernels<float>&, const Buffers&,
                           TileQueue&, int64_t);
template void resize_tiles(const Plan&, const Schedule&, const Kernels<double>&, const Buffers&,
                           TileQueue&, int64_t);

}  // namespace jaxpad::resize::cpu
