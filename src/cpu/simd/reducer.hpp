// What the pooling routines share. They take float32 and half precision, and compute in float32.
#pragma once

#include <cstdint>

namespace transom::cpu::simd {

/// How the taps of a window are combined.
enum class Rule : std::uint8_t {
  Sum,
  Max,
  ArgMax,  // Also finds the winning tap's label, plus the label that its source came with.
  Match,   // Sums the taps whose source came with the tap's label: the gradient of ArgMax.
};

constexpr bool has_labels(Rule rule) { return rule >= Rule::ArgMax; }

/// In scratch memory, a label takes as much room as its value.
constexpr int floats_per_element(Rule rule) { return has_labels(rule) ? 2 : 1; }

/// Rows or planes that are folded side by side. Jobs run fastest on a multiple of them.
inline constexpr int kBundle = 4;

/// Counted from the first tap of its window.
struct Tap {
  std::int64_t offset = 0;
  std::int32_t label = 0;
};

}  // namespace transom::cpu::simd
