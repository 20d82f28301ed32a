// Where a rule is a plain shift, so that a backend can do its index work once and reuse it.
//
// A reflect pad of 2 on 6 elements reads 2 1 | 0 1 2 3 4 5 | 4 3. On positions [2, 8), going 3
// further in the target is going 3 further in the source: Shift{2, 8, 3}. On [0, 2), going 1
// further is going 1 back: Shift{0, 2, -1}.
#pragma once

#include <cstdint>

#include "core/rules.h"

namespace jaxpad {

struct Range {
  int64_t begin = 0, end = 0;
};

// Any two places in [begin, end) that lie the caller's `distance` apart have sources that lie
// `source_step` apart. The range holds the place that was asked about, or is empty.
struct Shift {
  int64_t begin = 0, end = 0, source_step = 0;
};

// The distance whose multiples give the longest shifts. A rule with no period gives the whole axis.
int64_t forward_period(const RuleSpec& rule);
int64_t inverse_period(const RuleSpec& rule);

// For a gather, around position `at`, for all the taps in `others`; with `along_taps`, around tap
// `at`, for all the positions in `others`. The step counts image indices, and a fill stays a fill.
Shift forward_shift(const RuleSpec& rule, int64_t at, int64_t distance, Range others,
                    bool along_taps = false);

// For a sum or a placement, around image index `at`. The readers keep their taps and their order,
// and the step counts positions.
Shift inverse_shift(const RuleSpec& rule, int64_t at, int64_t distance);

}  // namespace jaxpad
