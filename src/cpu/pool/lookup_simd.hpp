// Pools rows of narrow pixels in one pass. Two vectors of each row under a window are folded down,
// and a vector of results looks its taps up in their lanes.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "cpu/pool/gather_simd.hpp"

namespace transom::cpu::simd {

/// Neighbouring results of a row. Positions count elements.
struct Lookup {
  /// In a table, what a sum has in place of a tap that its window lacks. A maximum repeats a tap.
  static constexpr std::int32_t kNoLane = -1;

  std::array<std::int32_t, 2> sources{};  // Both vectors lie inside the row.
  std::int32_t result = 0;
  std::int32_t label = 0;
  std::int32_t taps = 0;
  /// Where its vectors start in the tables. The first has the bits of the divisors. Each tap then
  /// has one of lanes, counted through both sources, and for ArgMax another of labels.
  std::int32_t table = 0;

  /// The same table serves this many times, a step further each time.
  std::int32_t repeats = 1;
  std::int32_t source_step = 0;
  std::int32_t result_step = 0;
  std::int32_t label_step = 0;
};

/// With this many, the repeats of a row fill bundles better than planes do.
inline constexpr std::int32_t kManyRepeats = 20;

/// The job's first two loops are the depth and the height, and the lookups stand for the third.
/// They write the results of each row up to `job.run`, in order.
void look_up(const Gather& job, std::span<const Lookup> lookups, const std::int32_t* tables);

}  // namespace transom::cpu::simd
