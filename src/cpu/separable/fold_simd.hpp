// The job of a stage of `separable`: to fold windows along one axis of a block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/lookahead.hpp"
#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

enum class Method : std::uint8_t {
  Direct,  // Reads every tap of every window.
  Scan,    // Joins a suffix and a prefix (van Herk), at a cost that is the same for any window.
  Along,   // For long windows of adjacent elements: the lanes are taps. The run is 1, or
           // less than a vector in a Sum whose weights are all 1.
};

/// What is the same for every block along an axis.
struct Folding {
  Reducer reducer = Reducer::Sum;
  Method method = Method::Direct;
  std::int64_t dilation = 1;
  std::int64_t period = 1;        // Results this far apart read the same lattice of positions.
  const void* weights = nullptr;  // Lanes; for FixedPoint int16, padded to an even count.
  std::int32_t weight_step = 1;   // Zero if all taps share one weight.
  std::int32_t label_step = 0;
  int shift = 0;           // FixedPoint: the weights' fractional bits.
  bool in_blocks = false;  // Sum: see blocks.hpp. Along always does.
  bool divides = false;    // Sum: whether to divide each result by `divisor`.
  double divisor = 1;
};

/// Element i of position p on line l is `data[lines[l] + p * step + i]`.
struct Operand {
  void* data = nullptr;
  DType dtype = DType::Float32;
  const std::int64_t* lines = nullptr;
  std::int64_t step = 0;
};

/// For each line, window o and i below `run`: result(o, i) reduces source(p - origin, i) over the
/// window's positions p. A run shorter than a vector is read and written as a whole vector.
/// Source and result have the lanes' dtype or one half-precision dtype; labels are signed
/// integers as wide as the lanes.
struct Fold {
  const Folding* how = nullptr;
  std::span<const AxisWindow> windows;
  const std::int32_t* heads = nullptr;  // Scan: the taps before each window's pivot.
  std::int64_t origin = 0;
  std::int64_t lines = 0;
  std::int64_t run = 0;
  Operand source;
  Operand result;
  const void* source_labels = nullptr;  // Laid out as the source. Null in the first fold.
  Operand result_labels;
  Lookahead* lookahead = nullptr;
  void* partials = nullptr;  // Scan: see partials_bytes.
};

void fold_direct(const Fold& job);
void fold_scan(const Fold& job);
void fold_along(const Fold& job);

/// Vectors that a fold takes together, enough to hide the latency of each.
inline constexpr int kVectorsPerPiece = 4;

/// A scan keeps a piece of values and of labels for every suffix.
constexpr std::int64_t partials_bytes(std::int64_t longest, std::int64_t vector_bytes) {
  return (longest + 1) * 2 * kVectorsPerPiece * vector_bytes;
}

}  // namespace transom::cpu::simd
