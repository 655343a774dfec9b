// Pools along rows into scratch memory, with neighbouring results in the lanes of a vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/gather.hpp"
#include "cpu/simd/rule.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// Rows of float32 in scratch memory. Whole vectors are written, so the pitch must allow for that.
struct Rows {
  float* data = nullptr;
  std::int64_t pitch = 0;
  std::int64_t labels_at = 0;  // From a value to its label; zero if there are none.
};

/// Copies rows of a tensor to float32, between margins of the rule's identity.
struct Import {
  struct Row {
    std::int64_t source;
    std::int64_t indices;
    std::int32_t origin;  // With the columns' origins, what an index has more than a label.
    float divisor;
  };

  Rule rule = Rule::Sum;
  DType dtype = DType::Float32;
  const void* source = nullptr;
  const std::byte* indices = nullptr;  // Match only.
  int index_bytes = 0;
  std::span<const Row> rows;
  std::int64_t run = 0;
  std::int64_t before = 0;  // The margins, each of which may be overshot by a vector.
  std::int64_t after = 0;
  Columns columns;
  std::int64_t ahead = 0;  // How many bytes of the source to fetch ahead.
  Rows result;
};

void import_rows(const Import& job);

/// Neighbouring results whose first taps lie within one vector of the source.
struct Pick {
  /// A pick's table has these vectors, with a lane for each result.
  enum Table { kStarts, kCounts, kFirstLabels, kTableSize };

  std::int32_t source;
  std::int32_t result;
};

/// Result i of a row folds source[start(i) + tap.offset] over the taps. It may read, and ignore,
/// the vector's worth of elements past any of those, and twice that at a stride of 2.
struct Across {
  Rule rule = Rule::Sum;
  DType dtype = DType::Float32;
  const void* source = nullptr;  // Float32 at a stride of 1, and if it has labels.
  std::int64_t labels_at = 0;
  std::span<const Import::Row> rows;
  std::span<const Tap> taps;
  std::int64_t run = 0;
  std::int64_t ahead = 0;
  Rows result;

  /// start(i) = i * stride, for a stride of 1 or 2. Zero means that picks give the starts.
  int stride = 0;
  std::span<const Pick> picks{};
  const std::int32_t* tables = nullptr;
  std::int64_t common_taps = 0;  // The taps past these count only where a pick's table says so.
  /// Match folds nothing. It gives each tap a layer of the result's row, this far from the last,
  /// and takes the label that the tap expects off those that it finds.
  std::int64_t layer_pitch = 0;
};

void across(const Across& job);

}  // namespace transom::cpu::simd
