// The two passes of a resize: down, which sums whole rows, and across, which filters along them.
//
// Floating point is summed in float32. uint8 is summed in integers, and rounded after each pass.
// Rows are at least a vector long.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// Rows in a tensor, or lines in a cache, whose numbers wrap around by the mask.
struct FilterRows {
  std::byte* data = nullptr;  // A source is never written through this.
  std::int64_t pitch = 0;     // In bytes.
  std::int64_t mask = -1;

  template <class T>
  [[nodiscard]] T* at(std::int64_t row) const {
    return reinterpret_cast<T*>(data + (row & mask) * pitch);
  }
};

/// What both passes take: result row `first_row + i` is made from the source rows of `windows[i]`.
struct FilterPass {
  FilterRows source;
  FilterRows result;
  std::int64_t first_row = 0;
  std::span<const AxisWindow> windows;
  const void* weights = nullptr;  // float, or for uint8 int16, padded to even counts.
  int shift = 0;                  // uint8: the weights' fractional bits.
  bool streams = false;           // The caller then flushes the streamed stores.
};

/// Sums the rows of each window, in every sheet. The dtypes are both uint8, or one is float32 and
/// the other no wider.
struct FilterDown : FilterPass {
  std::int64_t length = 0;
  std::int64_t sheet_pitch = 0;
  std::span<const float> sheet_weights;  // Not for uint8.
  std::int64_t rows_ahead = 0;           // Long sums fetch this many source rows past their own.
};

/// How to filter a row whose pixels are narrower than a vector. Each 32-bit lane sums one result.
/// A step loads a vector of the source. In each of its one or two turns it moves a tap from that to
/// each lane (for uint8, two), and adds them with their weights. A missing tap has the weight zero.
struct FilterSteps {
  const std::int32_t* firsts;  // The first step of each vector of sums, and then the total.
  const std::int32_t* from;    // Where each step loads, in elements.
  // The rest have an entry for each turn.
  const std::uint8_t* lanes;  // The loaded lane that each lane takes.
  const std::uint8_t* bytes;  // uint8 only: a vector that spreads those lanes' bytes over int16s.
  const std::byte* weights;   // A vector.
};

/// How to filter a row whose pixels are a vector or wider.
struct FilterPixels {
  const AxisWindow* windows;
  const float* weights;
  std::int64_t channels;
};

/// Filters units [first, last) of each window's one row. A unit is a pixel or, with steps, a vector
/// of results, of which a row's last steps back to overlap its neighbour. The dtypes are as for
/// FilterDown, but the same for pairs.
struct FilterAcross : FilterPass {
  enum class Method {
    Pixels,
    Steps,         // Of two turns.
    ShortSteps,    // Of one turn, for uint8.
    StepsOnPairs,  // Floats. A window has one or two rows, which are summed as they are loaded.
  };

  /// This many rows share the loads of the table.
  static constexpr int kRowsAtOnce = 4;

  std::int64_t source_origin = 0;  // The element of the whole row that a pointer is at.
  std::int64_t result_origin = 0;
  std::int64_t result_length = 0;  // Of the whole row.
  std::int64_t first = 0;
  std::int64_t last = 0;
  FilterSteps steps{};
  FilterPixels pixels{};
};

using DownPass = void (*)(const FilterDown& job);
using AcrossPass = void (*)(const FilterAcross& job);

DownPass filter_down(DType source, DType result);
AcrossPass filter_across(DType source, DType result, FilterAcross::Method method);

}  // namespace transom::cpu::simd
