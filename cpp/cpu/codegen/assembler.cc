#include "cpu/codegen/assembler.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "cpu/tuning.h"

namespace jaxpad::cpu {
namespace {

// Routes the `width` bytes of a window's element into the low end of a lane.
void route(std::string& control, int lane_start, int64_t element, int width) {
  std::iota(&control[lane_start], &control[lane_start + width], static_cast<char>(element * width));
}

}  // namespace

RecipeWriter::RecipeWriter(Format format, int vector_bytes, int64_t most_bytes,
                           RecipeTables& tables)
    : tables_(tables),
      most_bytes_(most_bytes),
      is_weighted_(format.is_weighted),
      source_width_(format.source_width),
      lane_width_(format.lane_width),
      lanes_(vector_bytes / lane_width_),
      vector_bytes_(vector_bytes),
      source_finder_(vector_bytes_ / source_width_),
      weight_finder_(lanes_) {
  std::string control(vector_bytes_, static_cast<char>(kUnusedByte));
  for (int lane = 0; lane < lanes_; ++lane) route(control, lane * lane_width_, lane, source_width_);
  plain_load_ = intern(control);
}

bool RecipeWriter::add_vector(LaneTerms terms) {
  const int lanes = static_cast<int>(terms.size());
  const auto found = source_finder_.cover(terms);
  if (!found) return false;
  const std::span<const Window> windows = *found;
  bool is_plain = lanes == lanes_ && !is_weighted_;
  std::array<int, kMaxLanes> taken{};
  steps_.clear();
  for (uint64_t i = 0, round = 0, served = 0; i < windows.size(); ++i) {
    served |= windows[i].lanes;
    const bool ends_round = i + 1 == windows.size() || (served & windows[i + 1].lanes) != 0;
    add_step(windows[i], source_width_, ends_round);
    const Step& step = steps_.back();
    line_.reach = std::max(line_.reach, step.offset);
    is_plain &= step.control == plain_load_;
    if (!ends_round) continue;
    if (is_weighted_) add_weights(terms, windows.subspan(round, i + 1 - round), taken);
    round = i + 1, served = 0;
  }
  if (tables_.bytes() + int64_t(steps_.size() * sizeof(Step)) > most_bytes_ ||
      control_numbers_.size() > std::numeric_limits<uint16_t>::max())
    return false;

  if (!is_plain || !continues_last_piece()) run_vectors_ = 0;
  run_vectors_ += is_plain;
  std::vector<Piece>& pieces = tables_.pieces;
  if (run_vectors_ > kMinRunVectors) {
    ++pieces.back().vectors;
  } else if (run_vectors_ == kMinRunVectors) {
    pieces.resize(pieces.size() - (kMinRunVectors - 2));
    tables_.steps.resize(tables_.steps.size() - (kMinRunVectors - 2) * steps_.size());
    pieces.back().vectors = kMinRunVectors, pieces.back().is_run = true;
  } else {
    pieces.push_back(
        {1, static_cast<uint32_t>(steps_.size()), static_cast<uint16_t>(lanes), false});
    tables_.steps.insert(tables_.steps.end(), steps_.begin(), steps_.end());
  }
  return true;
}

Recipe RecipeWriter::finish_line() {
  run_vectors_ = 0;
  std::vector<Piece>& pieces = tables_.pieces;
  size_t end = line_.first_piece;
  for (const Piece piece : std::span(pieces).subspan(line_.first_piece)) {
    line_.shuffles += piece.is_run ? 0 : piece.steps;
    Piece* const last = end > line_.first_piece ? &pieces[end - 1] : nullptr;
    if (last && !last->is_run && !piece.is_run && last->steps == piece.steps &&
        last->elements == piece.elements) {
      ++last->vectors;
    } else {
      pieces[end++] = piece;
    }
  }
  pieces.resize(line_.pieces_end = end);
  return std::exchange(line_, Recipe{end, 0, tables_.steps.size(), 0, 0});
}

void RecipeWriter::add_step(const Window& window, int width, bool ends_round) {
  std::string control(vector_bytes_, static_cast<char>(kUnusedByte));
  for_each_bit(window.lanes,
               [&](int lane) { route(control, lane * lane_width_, window.elements[lane], width); });
  steps_.push_back({window.start * width, 0, intern(control), ends_round, 0});
}

// `taken` counts each lane's terms in earlier rounds.
void RecipeWriter::add_weights(LaneTerms terms, std::span<const Window> round,
                               std::span<int> taken) {
  weights_.resize(lanes_);
  for (std::vector<Term>& lane : weights_) lane.clear();
  for (const Window& window : round) {
    for_each_bit(window.lanes, [&](int lane) {
      weights_[lane].push_back({terms[lane][taken[lane]++].weight, 0});
    });
  }
  const std::span<const Window> windows = *weight_finder_.cover(weights_);
  for (const Window& window : windows) add_step(window, lane_width_, &window == &windows.back());
}

bool RecipeWriter::continues_last_piece() const {
  if (run_vectors_ == 0 || tables_.pieces.back().steps != steps_.size()) return false;
  const int64_t advance = int64_t{tables_.pieces.back().vectors} * vector_bytes_;
  return std::ranges::equal(
      std::span(tables_.steps).last(steps_.size()), steps_,
      [&](const Step& last, const Step& next) { return last.offset + advance == next.offset; });
}

uint16_t RecipeWriter::intern(const std::string& control) {
  const size_t offset = control_numbers_.size() * vector_bytes_;
  const auto [entry, is_new] = control_numbers_.try_emplace(control, control_numbers_.size());
  if (is_new) {
    tables_.controls.resize(offset / kCacheLineBytes + 1);
    memcpy(tables_.controls.back().bytes + offset % kCacheLineBytes, control.data(), vector_bytes_);
  }
  return entry->second;
}

}  // namespace jaxpad::cpu
