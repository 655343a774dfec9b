// How long a problem's sums are, for kernels to hold against the limits in simd/blocks.hpp.
#pragma once

#include <cstdint>
#include <string_view>

#include "cpu/simd/blocks.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// No sum over these axes has more terms. Zero if the problem has no floating-point sums.
int64_t most_terms(const WindowProblem& problem, int first_axis, int last_axis);

inline int64_t most_terms(const WindowProblem& problem, int axis) {
  return most_terms(problem, axis, axis);
}

/// Whether so many additions in a row could lose more than a sum may.
constexpr bool is_too_long(int64_t chain) { return chain > simd::kLongestChain; }

/// The same, for sums that take the width in one pass, and the depth and height in another.
inline bool is_too_long_across_and_down(const WindowProblem& problem) {
  return is_too_long(most_terms(problem, kWidth) + most_terms(problem, kDepth, kHeight));
}

/// From here on, float32 cannot round a mean of bytes exactly.
inline constexpr int64_t kTooManyBytesForFloat32 = 1 << 15;

inline constexpr std::string_view kSumsTooLong = "its sums would be too long to stay accurate";

}  // namespace transom::cpu
