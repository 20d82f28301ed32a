// Turns the terms of a line's elements into loads and shuffles. Knows nothing of index rules.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "cpu/codegen/loads.h"
#include "cpu/simd/interpreter.h"

namespace jaxpad::cpu {

// Where one recipe lies in the tables.
struct Recipe {
  size_t first_piece, pieces_end, first_step;
  int64_t reach;     // the offset of its last window
  int64_t shuffles;  // its steps outside runs
};

struct RecipeTables {
  struct alignas(kCacheLineBytes) CacheLine {
    uint8_t bytes[kCacheLineBytes];
  };

  std::vector<Piece> pieces;
  std::vector<Step> steps;
  std::vector<CacheLine> controls;

  int64_t bytes() const {
    return pieces.size() * sizeof(Piece) + steps.size() * sizeof(Step) +
           controls.size() * sizeof(CacheLine);
  }
};

class RecipeWriter {
 public:
  struct Format {
    int source_width, lane_width;
    bool is_weighted;
  };

  RecipeWriter(Format format, int vector_bytes, int64_t most_bytes, RecipeTables& tables);

  // Elements per vector.
  int lanes() const { return lanes_; }

  // Says whether the lines that share the next recipe lie before its own in the source.
  void start_line(bool shifts_back) { source_finder_.aligns = !shifts_back; }

  // Adds a line's next vector. Only a line's last may have fewer lanes than lanes(). Returns false
  // if the tables cannot hold it.
  bool add_vector(LaneTerms terms);

  Recipe finish_line();

 private:
  void add_step(const Window& window, int width, bool ends_round);
  void add_weights(LaneTerms terms, std::span<const Window> round, std::span<int> taken);
  uint16_t intern(const std::string& control);
  bool continues_last_piece() const;

  RecipeTables& tables_;
  const int64_t most_bytes_;
  const bool is_weighted_;
  const int source_width_, lane_width_, lanes_, vector_bytes_;
  WindowFinder source_finder_, weight_finder_;
  std::unordered_map<std::string, uint16_t> control_numbers_;
  uint16_t plain_load_;                     // the control that takes a whole vector in order
  std::vector<Step> steps_;                 // of the latest vector
  std::vector<std::vector<Term>> weights_;  // of the latest round
  Recipe line_{};
  // How many of the latest vectors are plain loads, each a vector further on than the last.
  size_t run_vectors_ = 0;
};

}  // namespace jaxpad::cpu
