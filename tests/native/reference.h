// A request's operands and its right result, worked out cell by cell with no plan and no rule.
#pragma once

#include <cstring>
#include <optional>

#include "core/accumulate.h"
#include "requests.h"

namespace jaxpad::test {

// A double, so that any sizes can be compared with a limit.
inline double count(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies());
}

// Random bytes that end where their allocation does, so that ASan sees a step past them. Some start
// off a 16-byte boundary.
class Buffer {
 public:
  Buffer(const Dims& dims, Element type)
      : skipped_(between(0, 5) == 0 ? between(0, 15) & -byte_width(type) : 0),
        bytes_(skipped_ + int64_t(count(dims)) * byte_width(type)) {
    for (size_t i = 0; i < bytes_.size(); i += 8) {
      const uint64_t bits = generator() & (type == kBool ? 0x0101010101010101 : -1);
      memcpy(&bytes_[i], &bits, std::min<size_t>(8, bytes_.size() - i));
    }
  }

  uint8_t* data() { return bytes_.data() + skipped_; }
  size_t size() const { return bytes_.size() - skipped_; }
  bool equals(Buffer& other) { return std::equal(data(), data() + size(), other.data()); }

  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(data()), size() / sizeof(T)};
  }

 private:
  int64_t skipped_;
  std::vector<uint8_t> bytes_;
};

// The image index that a cell reads along one axis, or kFill.
inline int64_t read(const int64_t* fields, int64_t size, int64_t tap, int64_t position) {
  if (Kind(fields[0]) == Kind::kThrough) return position;
  if (Kind(fields[0]) == Kind::kNearest) {
    return std::min(size - 1, (position * fields[2] + fields[3]) / fields[4]);
  }
  if (Kind(fields[0]) == Kind::kFloatNearest) {
    const float step = bit_cast<float>(uint32_t(fields[2]));
    return std::min(size - 1, int64_t((float(position) + (fields[3] ? 0.5f : 0.f)) * step));
  }
  const int64_t at = position * fields[2] + tap * fields[3] - fields[4];
  const auto wrap = [&](int64_t period) { return (at % period + period) % period; };
  if (at >= 0 && at < size) return at;
  switch (Mode(fields[5])) {
    case Mode::kEdge:
      return std::clamp<int64_t>(at, 0, size - 1);
    case Mode::kReflect:
      return size == 1 ? 0 : size - 1 - std::abs(wrap(2 * size - 2) - (size - 1));
    case Mode::kSymmetric:
      return std::min(wrap(2 * size), 2 * size - 1 - wrap(2 * size));
    case Mode::kWrap:
      return wrap(size);
    default:
      return kFill;
  }
}

// Calls visit(cell, image element, weight) for each cell that does not take the fill.
template <class Visit>
void for_each_cell(const Case& c, Visit visit) {
  const int rank = std::ssize(c.image);
  Dims tap_dims, position_dims, index(c.cells.size());
  for (int axis = 0; axis < rank; ++axis) tap_dims.push_back(c.map[axis * kMapFields + 1]);
  Dims weight_dims;
  for (int dim = 0; dim < std::ssize(c.cells); ++dim) {
    (std::ranges::count(tap_dims, dim) ? weight_dims : position_dims).push_back(dim);
  }
  for (int64_t cell = 0, cells = count(c.cells); cell < cells; ++cell) {
    int64_t element = 0, weight = 0;
    for (int axis = 0; axis < rank && element != kFill; ++axis) {
      const int64_t tap = tap_dims[axis] < 0 ? 0 : index[tap_dims[axis]];
      const int64_t at =
          read(&c.map[axis * kMapFields], c.image[axis], tap, index[position_dims[axis]]);
      element = at == kFill ? kFill : element * c.image[axis] + at;
    }
    for (int64_t dim : weight_dims) weight = weight * c.cells[dim] + index[dim];
    if (element != kFill) visit(cell, element, weight);
    for (int dim = std::ssize(index) - 1; dim >= 0 && ++index[dim] == c.cells[dim]; --dim) {
      index[dim] = 0;
    }
  }
}

struct Problem {
  Buffer source, extra;
  // Absent where the result depends on the order of the terms.
  std::optional<Buffer> expected;

  explicit Problem(const Case& c)
      : source(c.source_dims(), c.source),
        extra(c.extra_dims, c.extra),
        expected(Buffer(c.target_dims(), c.target)) {
    const Element cells = c.gathers() ? c.target : c.source;
    const Element part = cells == kC64 ? kF32 : cells == kC128 ? kF64 : cells;
    const auto sum = [&](auto accumulator) { expect_sum(c, part, accumulator); };
    if (is_move(Operation(c.operation))) {
      expect_move(c);
    } else if (c.gathers()) {
      visit_float_sum(part, [&](auto accumulator) { expect_products(c, accumulator); });
    } else {
      c.has_weights() ? visit_weighted_sum(part, sum) : visit_plain_sum(part, sum);
    }
  }

 private:
  void expect_move(const Case& c) {
    const int width = byte_width(c.source);
    uint8_t* const target = expected->data();
    for (size_t at = 0; at < expected->size(); at += width)
      memcpy(target + at, extra.data(), width);
    std::vector<bool> is_written(expected->size() / width);
    bool collides = false;
    for_each_cell(c, [&](int64_t from, int64_t to, int64_t) {
      if (c.gathers()) std::swap(from, to);
      collides |= is_written[to];
      is_written[to] = true;
      memcpy(target + to * width, source.data() + from * width, width);
    });
    if (collides) expected.reset();
  }

  template <class Accumulator>
  void expect_products(const Case& c, Accumulator accumulator) {
    using Sum = typename Accumulator::Sum;
    const auto image = source.as<Sum>(), weights = extra.as<Sum>();
    const auto cells = expected->as<typename Accumulator::Stored>();
    for (const auto numbers : {image, weights}) {
      for (Sum& number : numbers) number = Sum(generator() % 4000) / 999 - 2.5;
    }
    std::ranges::fill(cells, 0);
    const int parts = byte_width(c.source) / sizeof(Sum);
    for_each_cell(c, [&](int64_t cell, int64_t element, int64_t tap) {
      for (int part = 0; part < parts; ++part) {
        cells[cell * parts + part] = accumulator.template narrow<typename Accumulator::Bits>(
            image[element * parts + part] * weights[tap]);
      }
    });
  }

  // Most floats get small whole values, whose sums are exact in any order.
  template <class Accumulator>
  void expect_sum(const Case& c, Element part, Accumulator accumulator) {
    using Sum = typename Accumulator::Sum;
    using Bits = typename Accumulator::Bits;
    using Stored = typename Accumulator::Stored;
    const auto terms = source.as<Stored>();
    const auto weights = extra.as<Sum>();
    if constexpr (std::is_floating_point_v<Sum>) {
      const int steps = one_of({1, 1, 1, 999});
      const auto random = [&](int low, int high) {
        return low + Sum(generator() % ((high - low) * steps + 1)) / steps;
      };
      const bool is_float = visit_float_sum(part, [](auto) {});
      for (Stored& term : terms) {
        term = is_float ? accumulator.template narrow<Bits>(random(-4, 4))
                        : int(random(part == kS8 || part == kS16 ? -4 : 0, part == kBool ? 1 : 4));
      }
      for (Sum& weight : weights) weight = random(-1, 3);
      if (steps > 1) return expected.reset();
    }
    const int parts = byte_width(c.source) / sizeof(Stored);
    std::vector<Sum> sums(parts * int64_t(count(c.image))), totals = sums;
    for_each_cell(c, [&](int64_t cell, int64_t element, int64_t tap) {
      const Sum weight = c.has_weights() ? weights[tap] : 1;
      for (int64_t from = cell * parts, to = element * parts; from < (cell + 1) * parts;) {
        const Sum term = weight * accumulator.template widen<Sum>(Bits{terms[from++]});
        sums[to] = accumulator.add(sums[to], term);
        totals[to++] += weight;
      }
    });
    for (size_t i = 0; i < sums.size(); ++i) {
      if (Operation(c.operation) == Operation::kWeightedMean) {
        sums[i] = totals[i] == 0 ? 0 : sums[i] / totals[i];
      }
      if (c.target == c.source) {
        expected->as<Stored>()[i] = accumulator.template narrow<Bits>(sums[i]);
      } else {
        expected->as<Sum>()[i] = sums[i];
      }
    }
  }
};

}  // namespace jaxpad::test
