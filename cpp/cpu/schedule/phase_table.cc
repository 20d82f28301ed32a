#include "cpu/schedule/phase_table.h"

#include <algorithm>

namespace jaxpad::cpu {

Drift::Drift(const Axis& axis, bool gathers, int64_t chunk) {
  // A sum's readers start at NearestRule::first_position, which is a quotient of the same form.
  const RuleSpec& rule = axis.rule;
  const int64_t numerator = gathers ? rule.numerator : rule.denominator;
  const int64_t size = gathers ? rule.positions : rule.size;
  line_step_ = chunk * numerator;
  offset_ = gathers ? rule.offset : rule.numerator - 1 - rule.offset;
  denominator_ = gathers ? rule.denominator : rule.numerator;
  source_stride_ = gathers ? axis.image_stride : axis.position_stride;

  for (int64_t i = 1; i <= chunk; ++i)
    changes_.push_back(denominator_ - i * numerator % denominator_);
  std::ranges::sort(changes_);

  first_regular_ = 0, end_regular_ = size / chunk;
  while (first_regular_ < end_regular_ && start(first_regular_) < 0) ++first_regular_;
  while (!gathers && end_regular_ > first_regular_ &&
         start(end_regular_) / denominator_ > rule.positions) {
    --end_regular_;
  }
  for (int64_t line = 0; line < first_regular_; ++line) models_.push_back(line);
  for (int64_t line = end_regular_; line * chunk < size; ++line) models_.push_back(line);
  constexpr size_t kNone = -1;
  pattern_models_.assign(chunk + 1, kNone);
  for (int64_t line = first_regular_; line < end_regular_; ++line) {
    size_t& model = pattern_models_[pattern(line)];
    if (model != kNone) continue;
    model = models_.size();
    models_.push_back(line);
  }
}

Drift::Likeness Drift::likeness(int64_t line) const {
  if (line < first_regular_) return {static_cast<size_t>(line), 0};
  if (line >= end_regular_) return {static_cast<size_t>(first_regular_ + line - end_regular_), 0};
  const size_t model = pattern_models_[pattern(line)];
  const int64_t shift = start(line) / denominator_ - start(models_[model]) / denominator_;
  return {model, shift * source_stride_};
}

size_t Drift::pattern(int64_t line) const {
  return std::ranges::upper_bound(changes_, start(line) % denominator_) - changes_.begin();
}

}  // namespace jaxpad::cpu
