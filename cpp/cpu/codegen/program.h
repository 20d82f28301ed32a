// A shuffle program: the loads and byte shuffles that make one line of the target, vector by
// vector.
#pragma once

#include <cstdint>
#include <vector>

namespace jaxpad::cpu {

// In a shuffle's control, marks a byte that takes nothing.
inline constexpr uint8_t kUnusedByte = 0xff;

// Loads from the source and shuffles, so that some lanes of a vector get their next term. The steps
// of one *round* serve different lanes, and are added as one. With weights, each round that reads
// the source is followed by one that reads them. All offsets count bytes.
struct Step {
  int64_t offsets[2];  // AVX2 shuffles each half of a vector apart, so each has a load of its own
  uint32_t control;    // in the table of controls
  bool ends_round, ends_vector;  // whether it is the last step of each
  bool reads_weights;
};

// Consecutive vectors. If the loop *repeats*, it has the first vector's steps alone, which serve
// them all with their loads further on each time, and there are whole blocks of vectors. Otherwise
// each vector has steps of its own, unless none has any.
struct Loop {
  uint32_t vectors, steps;
  bool repeats;
  bool is_plain;          // it repeats, and each step is one load with no shuffle
  uint8_t partial_bytes;  // if not 0, its only vector ends the line and stores just so many
  int64_t source_step, weight_step;
};

struct Work {
  // Lone shuffles are those outside repeating loops, and a few for starting each loop.
  double shuffles = 0, lone_shuffles = 0;
  double rounds = 0;        // that read the source
  double loaded_bytes = 0;  // in the source's cache lines that each run touches

  void add(const Work& other, double times) {
    shuffles += other.shuffles * times, lone_shuffles += other.lone_shuffles * times;
    rounds += other.rounds * times, loaded_bytes += other.loaded_bytes * times;
  }
};

struct Program {
  std::vector<Loop> loops;
  std::vector<Step> steps;
  int64_t reach = 0;  // the offset of its last load from the source
  Work work;          // of one run
};

}  // namespace jaxpad::cpu
