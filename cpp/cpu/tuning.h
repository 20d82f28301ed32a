// The CPU kernels' constants, each with its reason.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jaxpad::cpu {

inline constexpr int kCacheLineBytes = 64;

// In a shuffle control, marks a byte that takes nothing from the window.
inline constexpr uint8_t kUnusedByte = 0xff;

// What a layout costs, in nanoseconds per call. Compiling a term takes about 20, once; it is
// spread here over the few dozen calls that a program is likely to serve at the least.
inline constexpr double kCostPerCompiledTerm = 0.4;
inline constexpr double kCostPerLine = 8;
inline constexpr double kCostPerSweep = 35, kCostPerRow = 5;
inline constexpr double kCostPerDriftingLine = 30;
inline constexpr double kCostPerStep = 0.4;
// More for each step of a line that is not written in a block.
inline constexpr double kCostPerLoneStep = 0.4;

// For a source that comes from the second-level cache, because it is larger than the first holds.
inline constexpr double kCostPerByteReadAgain = 0.006;
inline constexpr int64_t kFirstCacheBytes = 16 << 10;

// Tables stay under this wherever another layout costs at most twice as much, plus a quarter of
// the memory's time.
inline constexpr int64_t kUsualProgramBytes = 640 << 10;
inline constexpr double kCostRatioToSaveMemory = 2, kCostPerByteToSaveMemory = 0.01;
// These bound the rest, such as a fold of thousands of overlapping taps, whose only other layout is
// many times slower.
inline constexpr int64_t kMaxTerms = 8 << 20;
inline constexpr int64_t kMaxProgramBytes = 8 << 20;
inline constexpr size_t kMaxVectorSteps = 1 << 18;
inline constexpr int64_t kMaxDriftTerms = 1 << 18;
inline constexpr int64_t kMaxStretches = 1 << 12;
// Keeps a line's partial sums, and the lookahead that passes a block of lines, in a core's cache.
inline constexpr int64_t kMaxLineElements = 1 << 14;

// The cache of programs is emptied when it passes this.
inline constexpr int64_t kMaxCacheBytes = 64 << 20;

// The processor's own prefetcher stops at each page, and follows few streams. The kernels prefetch
// far enough ahead to cover memory's latency, and no further than the second-level cache holds.
inline constexpr int64_t kMinLookaheadBytes = 8 << 10, kMaxLookaheadBytes = 256 << 10;

// A line that prefetches for itself stays this far ahead.
inline constexpr double kLeadBytes = 32 << 10, kMinLeadLines = 16;

// A call this small runs from the cache: it needs no prefetching, and always gains from blocks.
inline constexpr int64_t kMaxSmallCallBytes = 256 << 10;

// With more steps than this for each byte read or written, decoding them takes longer than memory
// does, and lines are written in blocks. With fewer, one stream at a time suits memory better.
// The limit is half as high with weights, whose loads a block shares.
inline constexpr double kMaxLoneStepsPerByte = 1.0 / 24;
// The sums of a larger block would not fit in AVX2's registers.
inline constexpr int kBlockLines = 4;

// Memory moves a vector in the time of this many steps. With more, lines may be staged.
inline constexpr double kMaxDirectStepsPerVector = 3;
// A call of fewer steps would never pay for the search for a box.
inline constexpr double kMinStepsToStage = 1 << 13;
// Storing a vector in the stage, and starting another for the target.
inline constexpr double kStepsPerStagedVector = 2;
// The estimates are rough, so staging must promise this much.
inline constexpr double kMaxStagedShare = 0.85;
// A shorter line has too few rows to transpose. A block of longer ones would leave the cache.
inline constexpr int64_t kMinStagedVectors = 4, kMaxStageBytes = 80 << 10;

// Fewer contiguous vectors than this are not worth a loop of their own.
inline constexpr int kMinRunVectors = 4;

// From here on memcpy uses string instructions, which need not read the lines that they overwrite.
inline constexpr size_t kMinMemcpyBytes = 2 << 10;

// Rows summed in one pass over a line. Further passes carry the partial sums in memory.
inline constexpr int kMaxRows = 64;

// Waking a thread takes about as long as moving this many bytes.
inline constexpr int64_t kMinBytesPerTask = 256 << 10;
// Enough tasks to even out a thread that starts late, and few enough that each streams for long.
inline constexpr int64_t kTasksPerThread = 16;

// In sizes of the last cache. A smaller target is still there when the next operation reads it.
inline constexpr double kMinStreamedTarget = 0.75, kMinStreamedTraffic = 1.5;
// With more, reading would pause for too long while an outlet is emptied.
inline constexpr size_t kOutletBytes = 1 << 10;

// A result this large is likely to be freshly mapped, where page faults cost more than the work.
inline constexpr int64_t kMinHugePageBytes = 4 << 20;

}  // namespace jaxpad::cpu
