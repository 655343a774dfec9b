// The two passes of a resize: down, which sums whole rows, and across, which filters along them.
//
// Floating point is summed in float32. uint8 is summed in integers, and rounded after each pass.
// Rows are at least a vector long.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "transom/tensor.hpp"

namespace transom::cpu::filter {

/// The terms of one result: `count` neighbouring positions, and where their weights begin.
struct Terms {
  std::int32_t start;
  std::int32_t count;
  std::int32_t weights;
};

/// Rows in a tensor, or in a ring.
struct Rows {
  std::byte* data = nullptr;  // A source is never written through this.
  std::int64_t pitch = 0;     // In bytes.
  std::int64_t mask = -1;

  template <class T>
  [[nodiscard]] T* at(std::int64_t row) const {
    return reinterpret_cast<T*>(data + (row & mask) * pitch);
  }
};

/// What both passes take: result row `first_row + i` is made from the source rows of `terms[i]`.
struct RowPass {
  Rows source;
  Rows result;
  std::int64_t first_row = 0;
  std::span<const Terms> terms;
  const void* weights = nullptr;  // float, or for uint8 int16, padded to even counts.
  int shift = 0;                  // uint8: the weights' fractional bits.
};

/// Sums the rows of each term, in every sheet. The dtypes are both uint8, or one is float32 and
/// the other no wider.
struct Down : RowPass {
  std::int64_t length = 0;
  std::int64_t sheet_pitch = 0;
  std::span<const float> sheet_weights;  // Not for uint8.
  std::int64_t rows_ahead = 0;           // Long sums fetch this many source rows past their own.
};

/// How to filter a row whose pixels are narrower than a vector. Each 32-bit lane sums one result.
/// A step loads a vector of the source. In each of its one or two turns it moves a tap from that to
/// each lane (for uint8, two), and adds them with their weights. A missing tap has the weight zero.
struct Steps {
  const std::int32_t* firsts;  // The first step of each vector of sums, and then the total.
  const std::int32_t* from;    // Where each step loads, in elements.
  // The rest have an entry for each turn.
  const std::uint8_t* lanes;  // The loaded lane that each lane takes.
  const std::uint8_t* bytes;  // uint8 only: a vector that spreads those lanes' bytes over int16s.
  const std::byte* weights;   // A vector.
};

/// How to filter a row whose pixels are a vector or wider.
struct Pixels {
  const Terms* terms;
  const float* weights;
  std::int64_t channels;
};

/// Filters units [first, last) of each term's one row. A unit is a pixel or, with steps, a vector
/// of results, of which a row's last steps back to overlap its neighbour. The dtypes are as for
/// Down, but the same for pairs.
struct Across : RowPass {
  enum class Method {
    Pixels,
    Steps,         // Of two turns.
    ShortSteps,    // Of one turn, for uint8.
    StepsOnPairs,  // Floats. A term has one or two rows, which are summed as they are loaded.
  };

  /// This many rows share the loads of the table.
  static constexpr int kRowsAtOnce = 4;

  std::int64_t source_origin = 0;  // The element of the whole row that a pointer is at.
  std::int64_t result_origin = 0;
  std::int64_t result_length = 0;  // Of the whole row.
  std::int64_t first = 0;
  std::int64_t last = 0;
  Steps steps{};
  Pixels pixels{};
};

using DownPass = void (*)(const Down& job);
using AcrossPass = void (*)(const Across& job);

}  // namespace transom::cpu::filter

namespace transom::cpu::simd {

filter::DownPass filter_down(DType source, DType result);
filter::AcrossPass filter_across(DType source, DType result, filter::Across::Method method);

}  // namespace transom::cpu::simd
