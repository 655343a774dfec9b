// The entries of an axis's table (axis_table.hpp), for the routines that only read them.
#pragma once

#include <cstdint>

namespace transom::core {

/// The source positions that one result reads along an axis: `count` taps from `start` on. In a
/// gradient they are the outputs that read an input.
struct AxisWindow {
  std::int64_t start = 0;
  std::int32_t count = 1;
  std::int32_t label = 0;    // The first tap's share of an index, in a forward maximum.
  std::int32_t weights = 0;  // Where the first tap's weight is in the table.
  float divisor = 1;         // The axis's factor of a forward average's divisor.
};

/// A tap's position and label, counted from another tap.
struct Tap {
  std::int64_t offset = 0;
  std::int32_t label = 0;
};

}  // namespace transom::core
