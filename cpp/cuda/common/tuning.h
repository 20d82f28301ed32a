// Every number that steers the kernels' speed. Results never depend on those in `Tuning`.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/portable.h"

namespace jaxpad::cuda {

// Facts of the hardware.
inline constexpr int kWarpThreads = 32;
inline constexpr int kSectorBytes = 32;
inline constexpr int kLineBytes = 128;
inline constexpr int kWidestAccess = 16;

// Eight warps share what one of them brings into L1, and several blocks fit a multiprocessor.
inline constexpr int kBlockBits = 8;
inline constexpr int kBlockThreads = 1 << kBlockBits;

// Latency times bandwidth is about 32 KiB per multiprocessor, which holds 512 threads or more.
inline constexpr int kBytesInFlight = 64;

// How many repeats a thread loads before it uses the first. Each load takes a register or more.
JAXPAD_INLINE constexpr int batch_size(int bytes_per_load, int loads_per_repeat) {
  return lesser(kBytesInFlight / (bytes_per_load * loads_per_repeat),
                lesser(16, 32 / loads_per_repeat));
}

// A sum's registers allow fewer threads than a copy's, so each loads more. Sums of bytes
// could not reach kBytesInFlight without spilling.
JAXPAD_INLINE constexpr int sum_batch_size(int bytes_per_load) {
  return bytes_per_load == 1 ? 16 : kBytesInFlight / bytes_per_load;
}

// Neighbours that a copy gathers into one store. With eight, a warp's loads would each span four
// cache lines for 64 bytes of use, and L1 would be slower than memory.
inline constexpr int kMaxLanes = 4;

// A transpose's tile gives each thread kBytesInFlight, and eight tiles fit a multiprocessor.
inline constexpr int kTileBytes = kBlockThreads * kBytesInFlight;

// A staged copy needs as many repeats as it can hold, and five such stages fit a multiprocessor.
inline constexpr int kStageBytes = 2 * kTileBytes;

// A staged sum's thread has this many elements along each of two axes. Their sums and their loads
// fit its registers, and a block's box is wide enough that most windows lie inside it.
inline constexpr int kBoxLanes = 4;

// 16-bit cells take twice the rows to reach kBytesInFlight. With weights, those would spill.
JAXPAD_INLINE constexpr int box_rows(int bytes, bool weighted) {
  return bytes == 2 && !weighted ? 2 * kBoxLanes : kBoxLanes;
}

// The instructions of one such lane, from the sm_90 code, rounded up for its work in L1.
struct BoxCost {
  int per_element, per_term;
};
inline constexpr BoxCost kPlainBoxCost{45, 13}, kWeightedBoxCost{70, 18};
// However busy the lanes, a warp's load straddles windows, and L1 takes as long as this many.
inline constexpr int kBoxCostPerCell = 28;

// These fix the order of a sum, so they are constants.
// One thread adds this many terms at most. Beyond that it would hold up the whole launch.
inline constexpr int kMaxSerialTerms = 512;
// Each float32 addition may be off by 2^-24, and this many stay under 1e-5.
inline constexpr int kMaxSerialFloat32Terms = 162;
// A cooperative sum's thread finds this many terms at a time, and can load them all at once.
inline constexpr int kSliceTerms = 16;
// With taps it takes several slices, so that a warp still spans neighbouring elements.
inline constexpr int kWindowTermsPerThread = 4 * kSliceTerms;
inline constexpr int kMaxSlicesPerThread = kMaxSerialTerms / kSliceTerms;

// Read at each launch, so that a benchmark can sweep them and a test can reach every path.
struct Tuning {
  // More pays better for a thread's index work; less evens out the last wave.
  std::atomic<int64_t> batches_per_thread = 4;
  // A sum waits on memory for each term of each batch, and its slowest thread ends the launch.
  std::atomic<int64_t> waits_per_thread = 32;
  // Two blocks for each of an H100's 132 multiprocessors. Below this, threads repeat less.
  std::atomic<int64_t> blocks_to_fill = 264;
  // About four waves, so that the last, partial one matters little. Below this, one batch a thread.
  std::atomic<int64_t> blocks_to_balance = 2640;
  // The least run of neighbouring threads on neighbouring memory, where the shape has the room.
  std::atomic<int64_t> contiguous_threads = kBlockThreads;
  // Rows of fewer threads than this share a block anyway, and are not interleaved.
  std::atomic<int64_t> interleave_from_threads = kBlockThreads;
  // The most units between neighbouring threads' loads. A strided copy takes fewer lanes.
  std::atomic<int64_t> lane_spread = kMaxLanes;
  // The most cache lines that a warp's load may touch, per byte of a unit, before L1 is the limit.
  std::atomic<int64_t> lines_per_byte = 2;
  // A permutation that keeps runs this long together wastes no sectors without a tile.
  std::atomic<int64_t> transpose_below_bytes = 2 * kSectorBytes;
  // A warp's load that touches fewer cache lines than this costs L1 less than staging does.
  std::atomic<int64_t> stage_from_lines = 8;
  // A direct sum is as fast as memory until a warp touches this many sectors for each that it
  // fills: the rest of its block uses about half of the excess, and L2 is faster than memory.
  std::atomic<int64_t> stage_from_sectors = 3;
  // What an H100's threads can issue while memory moves a byte. It limits a staged sum.
  std::atomic<int64_t> instructions_per_byte = 10;
  // The threads on neighbouring positions of a window product, before the next taps or channels.
  std::atomic<int64_t> tap_run = kWarpThreads, channel_run = kBlockThreads;
  // A resize's tile reads and writes this many elements, or fewer to make this many tiles.
  std::atomic<int64_t> resize_tile = 32 << 10, resize_tiles = 1024;
  // The outputs along a pass's axis over which a thread spreads the cost of finding its place.
  std::atomic<int64_t> resize_outputs_per_thread = 8;
  // A pass gives its threads repeats if this many still have work.
  std::atomic<int64_t> resize_repeat_from = kBlockThreads / 2;
  // The largest number that 32-bit indices are trusted with. Unlike the others, it can change the
  // order of a window product's sum.
  std::atomic<int64_t> narrow_index_limit = std::numeric_limits<int32_t>::max();
};

inline Tuning tuning;

inline constexpr std::pair<const char*, std::atomic<int64_t> Tuning::*> kTuningNames[] = {
    {"batches_per_thread", &Tuning::batches_per_thread},
    {"waits_per_thread", &Tuning::waits_per_thread},
    {"blocks_to_fill", &Tuning::blocks_to_fill},
    {"blocks_to_balance", &Tuning::blocks_to_balance},
    {"contiguous_threads", &Tuning::contiguous_threads},
    {"interleave_from_threads", &Tuning::interleave_from_threads},
    {"lane_spread", &Tuning::lane_spread},
    {"lines_per_byte", &Tuning::lines_per_byte},
    {"transpose_below_bytes", &Tuning::transpose_below_bytes},
    {"stage_from_lines", &Tuning::stage_from_lines},
    {"stage_from_sectors", &Tuning::stage_from_sectors},
    {"instructions_per_byte", &Tuning::instructions_per_byte},
    {"tap_run", &Tuning::tap_run},
    {"channel_run", &Tuning::channel_run},
    {"resize_tile", &Tuning::resize_tile},
    {"resize_tiles", &Tuning::resize_tiles},
    {"resize_outputs_per_thread", &Tuning::resize_outputs_per_thread},
    {"resize_repeat_from", &Tuning::resize_repeat_from},
    {"narrow_index_limit", &Tuning::narrow_index_limit},
};

}  // namespace jaxpad::cuda
