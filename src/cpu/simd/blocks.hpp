// The limits that keep a sum's error from growing with its length.
//
// The error may be 256 roundings of the sum of the terms' magnitudes, and each addition that a term
// goes through can make one.
#pragma once

#include <cstdint>

namespace transom::cpu::simd {

/// The most additions in a row, over all axes. The rest is for weights, divisors and lanes.
inline constexpr std::int64_t kLongestChain = 240;

/// Longer sums are cut into blocks of this many terms, which are added pairwise. A block on each of
/// three axes, and the levels above them, make no more than that chain.
inline constexpr std::int64_t kBlockTerms = 64;

}  // namespace transom::cpu::simd
