// The CPU kernels' constants, each with its reason.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jaxpad::cpu {

inline constexpr int kCacheLineBytes = 64;

// Sums. These decide their order and precision, so changing one changes results.

// Adding n like-signed terms in float32 can be off by n / 2^24. Longer sums take float64, which
// keeps the relative error under 1e-5.
inline constexpr int kMaxFloat32Terms = 164;
// A program grows with the square of an axis's readers, so above this a sum is scattered instead,
// unless the mean is this low and no element has more than kMaxCompiledTerms.
inline constexpr int kMaxShuffledReaders = 128;
inline constexpr double kMinScatteredMeanReaders = 1.5;
inline constexpr int kMaxCompiledTerms = 1 << 14;
// A resize's program grows more slowly, and its short runs scatter badly.
inline constexpr int kMaxShuffledResizeReaders = 1024;
// Counting the readers of each index at a border takes too long beyond this.
inline constexpr int kMaxCountedOverhang = 256;
// Enough to hide the cost of a call to the inner loop.
inline constexpr int64_t kPartialSums = 512;
// A scattered tile's runs are long enough to prefetch themselves, and its totals stay in the cache.
inline constexpr int64_t kTileElements = 1 << 14;
inline constexpr int64_t kMinTileIndices = 128, kMaxTileChannels = 64;

// What a schedule costs, in nanoseconds per call.

// Compiling a term takes about 20, once. It is spread over the few dozen calls that a kernel is
// likely to serve at the least.
inline constexpr double kCostPerCompiledTerm = 0.4;
inline constexpr double kCostPerSegment = 25;  // and per slab
inline constexpr double kCostPerLine = 4;      // and per row
inline constexpr double kCostPerShuffle = 0.4;
// More for a shuffle that is decoded for one vector alone.
inline constexpr double kCostPerLoneShuffle = 0.4;
// For a target whose lines are not whole vectors: its stores straddle cache lines, or take a detour
// to be streamed.
inline constexpr double kCostPerUnalignedByte = 0.015;
// For a source that comes from the second-level cache, because it is larger than the first holds.
inline constexpr double kCostPerByteReadAgain = 0.006;
inline constexpr int64_t kFirstCacheBytes = 16 << 10;
// For a block of lines whose source is larger than the second-level cache holds.
inline constexpr double kCostPerUnprefetchedByte = 0.01;
inline constexpr int64_t kMaxBlockSourceBytes = 512 << 10;

// Limits of the search.

// Schedules with more segments, and shorter ones, are listed only if there are no others.
inline constexpr int64_t kMaxSegments = 1 << 12, kMinSegmentBytes = 2 << 10;
// Keeps a line's carried sums, and the lookahead that passes a block of lines, in a core's cache.
inline constexpr int64_t kMaxLineElements = 1 << 14;
// Of all the kernels that are kept. A usual one has tens of kilobytes.
inline constexpr int64_t kMaxCacheBytes = 256 << 20;

// Blocks: lines, or vectors of a repeating loop, that are written together.

// The sums of a larger block would not fit in AVX2's registers.
inline constexpr int kBlockLines = 4;
// With more lone shuffles than this for each byte read or written, decoding them takes longer than
// memory does, and lines are written in blocks. With fewer, one line at a time suits the caches
// better.
inline constexpr double kMaxLoneShufflesPerByte = 1.0 / 32;
// Aligned lines take blocks anyway if this share of the traffic is written: memory takes four
// streams of stores faster than one.
inline constexpr double kMinWrittenShare = 0.25;
// Starting a loop takes as long as this many lone shuffles, and a block of lines shares that too.
inline constexpr int kLoneShufflesPerLoop = 3;
// A repeating loop must save this many halves of a lone shuffle, to pay for breaking the loop
// around it.
inline constexpr int kMinSavedByRepeating = 32;
// A call this small runs from the cache: it needs no prefetching, and always gains from blocks.
inline constexpr int64_t kMaxSmallCallBytes = 256 << 10;
// Rows summed in one call to the interpreter. With more, the sums are carried in memory from one
// call to the next, and each takes only as many as the first cache can follow.
inline constexpr int kMaxRows = 256, kCarriedRows = 32;

// Two passes. See codegen/tiling.h.

// Memory moves a vector in the time of this many shuffles. With fewer, a second pass cannot
// gain, and the search for a tile is saved.
inline constexpr double kMaxShufflesPerVector = 3;
// A call of fewer would never pay for the search for a tile.
inline constexpr double kMinShufflesToTile = 1 << 13;

// Prefetching. See codegen/lookahead.h.

// The processor's own prefetcher stops at each page, and follows few streams. The kernels prefetch
// at least far enough ahead to cover memory's latency.
inline constexpr int64_t kMinLookaheadBytes = 8 << 10;
// One core reads a fifth faster from four places than from one, unless each has only a page or two.
inline constexpr int kPrefetchStreams = 4;
inline constexpr int64_t kLongStretchBytes = 32 << 10;
// A unit of the first size stays in the second-level cache. Larger ones wait in the last cache, and
// give way to smaller ones only for stretches of at least these lengths.
inline constexpr int64_t kUnitBytes = 128 << 10, kLargeUnitBytes = 1 << 20, kMaxUnitBytes = 8 << 20;
inline constexpr int64_t kStretchBytes = 2 << 10, kShortStretchBytes = 256;
// Keeps their list small.
inline constexpr int64_t kMaxStretches = 1 << 12;
// A unit that loads less of its stretches, as in a crop or a steep shrinking, is left to the
// processor's prefetcher.
inline constexpr double kMinLoadedShare = 0.3;
// A task's first unit is not prefetched, so it should have many.
inline constexpr int64_t kMinUnitsPerTask = 8;

// Memory and threads.

// In sizes of the last cache. A smaller target is still there when the next operation reads it.
inline constexpr double kMinStreamedTarget = 0.75, kMinStreamedTraffic = 1.5;
// With more, reading would pause for too long while the streaming stores go out.
inline constexpr int64_t kStreamBytes = 1 << 10, kMaxStreamedBlockBytes = 4 << 10;
// A result this large is likely to be freshly mapped, where page faults cost more than the work.
inline constexpr int64_t kMinHugePageBytes = 4 << 20;
// Waking a thread takes about as long as moving this many bytes.
inline constexpr int64_t kMinBytesPerTask = 256 << 10;
// Enough tasks to even out a thread that starts late, and few enough that each streams for long.
inline constexpr int64_t kTasksPerThread = 16, kMinTasksPerThread = 2;

}  // namespace jaxpad::cpu
