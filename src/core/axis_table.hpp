// The windows and weights of the results along one axis, for a kernel that looks them up rather
// than computes them. A gradient's table lists each input's readers, so it is read in the same way.
//
// A label is one axis's share of a maximum's index. The labels of a tap's three axes add up to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "core/axis_window.hpp"
#include "core/window_problem.hpp"

namespace transom::core {

/// Where output o's window starts, padding included.
inline std::int64_t origin_of(const Axis& axis, std::int64_t o) {
  return axis.sampling == Sampling::Sliding ? o * axis.stride - axis.pad_before
                                            : window(axis, o).start;
}

/// The fractional bits of an axis's fixed-point weights.
inline int fraction_bits(const Axis& axis) {
  return axis.copies() ? 0 : static_cast<int>(axis.shift);
}

/// What one step along an axis adds to an index.
std::int64_t label_radix(const WindowProblem& problem, int axis);

/// An axis's share of what output o's index is counted from.
std::int64_t index_origin(const WindowProblem& problem, int axis, std::int64_t o);

/// An axis's factor of the divisor of output o. It is 1 except in an average.
float divisor_of(const WindowProblem& problem, int axis, std::int64_t o);

/// One entry of the table, without its weights.
AxisWindow window_of(const WindowProblem& problem, int axis, std::int64_t result);

/// From one tap of a window to the next.
Tap tap_step(const WindowProblem& problem, int axis);

/// The caller makes sure that counts, labels and the number of weights fit in 32 bits.
struct AxisTable {
  /// These two make an axis with one result.
  AxisTable() : windows(1) {}
  AxisTable(AxisWindow only, Tap between) : windows{only}, step(between) {}
  AxisTable(const WindowProblem& problem, int axis, Range<std::int64_t> results);
  AxisTable(const WindowProblem& problem, int axis)
      : AxisTable(problem, axis, {0, problem.result_size(axis)}) {}

  [[nodiscard]] std::int64_t fewest_taps() const;
  [[nodiscard]] std::int64_t most_taps() const;
  [[nodiscard]] std::int64_t total_taps() const;

  [[nodiscard]] bool is_fixed_point() const {
    return std::holds_alternative<std::vector<std::int16_t>>(weights);
  }
  [[nodiscard]] const void* weight_data() const {
    return std::visit([](const auto& list) -> const void* { return list.data(); }, weights);
  }
  /// The memory that it owns.
  [[nodiscard]] std::size_t table_bytes() const;

  /// Without dilation, neither their starts nor their ends ever decrease.
  std::vector<AxisWindow> windows;
  Tap step;
  /// Only a resize has any. They are double for float64, and int16 for uint8, with a zero after
  /// each window of an odd count.
  std::variant<std::vector<float>, std::vector<double>, std::vector<std::int16_t>> weights;
};

}  // namespace transom::core
