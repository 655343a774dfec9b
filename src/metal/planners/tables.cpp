// Flattens the core's tables of the three axes into one list of ints.
#include "metal/planners/tables.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "core/axis_table.hpp"

namespace transom::metal {
namespace {

constexpr Size kMostWords = Size{1} << 27;

using Table = std::vector<std::int32_t>;

/// What pooling keeps for an output.
std::int32_t word_of(const WindowProblem& problem, int a, Size output) {
  return core::selects(problem.reduction)
             ? static_cast<std::int32_t>(core::origin_of(problem.axes[a], output))
             : std::bit_cast<std::int32_t>(core::divisor_of(problem, a, output));
}

void add_weights(const core::AxisTable& axis, Table& table) {
  const auto add = [&]<class Weight>(const std::vector<Weight>& weights) {
    for (const Weight weight : weights) {
      table.push_back(std::is_integral_v<Weight>
                          ? static_cast<std::int32_t>(weight)
                          : std::bit_cast<std::int32_t>(static_cast<float>(weight)));
    }
  };
  std::visit(add, axis.weights);
}

/// Returns where the windows start.
int add_axis(const WindowProblem& problem, int a, Table& table) {
  const core::AxisTable axis(problem, a);
  const bool pools = problem.axes[a].pools();
  const Size copies =
      problem.reduction == Reduction::Average && !problem.is_backward() ? kMostStencilTaps : 1;
  const Size words = std::ssize(table);
  add_weights(axis, table);
  for (Size output = 0; pools && output < problem.axes[a].out; ++output) {
    table.insert(table.end(), copies, word_of(problem, a, output));
  }
  const auto windows = static_cast<int>(table.size());
  for (Size at = 0; at < std::ssize(axis.windows); ++at) {
    const core::AxisWindow& window = axis.windows[at];
    // A kernel may load the first tap of an empty window.
    const Size start = window.count > 0 ? window.start : 0;
    const Size own = !pools ? window.weights : problem.is_backward() ? start : at * copies;
    table.insert(table.end(), {static_cast<std::int32_t>(start), window.count,
                               static_cast<std::int32_t>(words + own)});
  }
  return windows;
}

}  // namespace

std::optional<Estimate> table_refusal(const WindowProblem& problem) {
  if (const auto refusal = common_refusal(problem)) return refusal;
  Size words = 0;
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    words += 3 * problem.result_size(a) + axis.out * (axis.pools() ? kMostStencilTaps : axis.taps);
  }
  if (words > kMostWords) return Estimate::declined("its table would take over 512 MB");
  return std::nullopt;
}

void add_table(const WindowProblem& problem, Schedule& schedule) {
  for (int a = 0; a < 3; ++a) {
    const int windows = add_axis(problem, a, schedule.table);
    for (Launch& launch : schedule.launches) launch.numbers.axes[a].windows = windows;
  }
}

}  // namespace transom::metal
