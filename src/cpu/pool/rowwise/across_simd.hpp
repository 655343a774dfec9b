// The first pass of `rowwise`: routines that copy or fold rows into lines, with neighbouring
// results in the lanes of a vector.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// Lines of float32 in scratch memory. Whole vectors are written, so the pitch must allow for that.
struct Lines {
  float* data = nullptr;
  std::int64_t pitch = 0;
  std::int64_t labels_at = 0;  // From a value to its label; zero if there are none.
};

/// Where a row is, or one axis's share of that.
struct Row {
  std::int64_t source = 0;
  float divisor = 1;  // Only in a gradient.

  [[nodiscard]] Row plus(const Row& other) const {
    return {source + other.source, divisor * other.divisor};
  }
};

/// Goes through the same rows of one sheet after another.
class RowCursor {
 public:
  RowCursor(const Row* sheets, std::span<const Row> rows, std::int64_t skipped = 0)
      : sheet_(sheets + skipped / std::ssize(rows)),
        row_(rows.data() + skipped % std::ssize(rows)),
        first_(rows.data()),
        end_(rows.data() + rows.size()) {}

  [[gnu::always_inline]] Row next() {
    const Row row = sheet_->plus(*row_);
    if (++row_ == end_) {
      row_ = first_;
      ++sheet_;
    }
    return row;
  }

 private:
  const Row* sheet_;
  const Row* row_;
  const Row* first_;
  const Row* end_;
};

/// Copies rows of a tensor to float32, between margins of the reducer's identity.
struct Import {
  Reducer reducer = Reducer::Sum;
  DType dtype = DType::Float32;
  const void* source = nullptr;
  RowCursor cursor;
  std::int64_t rows = 0;
  std::int64_t run = 0;
  std::int64_t before = 0;  // The margins, each of which may be overshot by a vector.
  std::int64_t after = 0;
  const float* divisors = nullptr;  // As in Columns.
  std::int64_t ahead = 0;           // How many bytes of the source to fetch ahead.
  Lines result;
};

void import_rows(const Import& job);

/// Neighbouring results whose first taps lie within one vector of the source.
struct Permutation {
  /// A permutation's table has these vectors, with a lane for each result.
  enum Table { kStarts, kCounts, kTableSize };

  std::int32_t source;
  std::int32_t result;
};

/// Result i of a row folds source[start(i) + tap.offset] over the taps. It may read, and ignore,
/// the vector's worth of elements past any of those, and twice that at a stride of 2.
struct Across {
  Reducer reducer = Reducer::Sum;
  DType dtype = DType::Float32;
  const void* source = nullptr;  // Float32 if it has labels.
  std::int64_t labels_at = 0;
  RowCursor cursor;
  std::int64_t rows = 0;
  std::span<const Tap> taps;
  std::int64_t run = 0;
  /// Outside these positions a row is padding, whatever the memory there holds.
  std::int32_t first_inside = 0;
  std::int32_t last_inside = INT32_MAX;
  std::int64_t ahead = 0;
  Lines result;

  /// start(i) = i * stride, for a stride of 1 or 2. Zero means that permutations give the starts.
  int stride = 0;
  std::span<const Permutation> permutations{};
  const std::int32_t* tables = nullptr;
  /// The taps past these count only where a permutation's table says so.
  std::int64_t common_taps = 0;
};

void across(const Across& job);

/// In vectors, what the windows of `across_by_doubling` must be shorter than.
inline constexpr int kDoubledVectors = 16;

/// The same for a Sum or Max of adjacent taps at a stride of 1, at a cost that hardly grows with
/// their number. It may also read, and ignore, a vector's worth before the first.
void across_by_doubling(const Across& job);

}  // namespace transom::cpu::simd
