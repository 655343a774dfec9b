// Fills an axis's table from the geometry in window.hpp and the filters in filter.hpp.
#include "core/axis_table.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/filter.hpp"

namespace transom::core {
namespace {

using std::int32_t;
using std::int64_t;
using Windows = std::vector<AxisWindow>;

bool is_flat(const WindowProblem& problem) { return problem.index_form == Indices::Flat; }

void add_windows(const WindowProblem& problem, int axis_number, Range<int64_t> results,
                 Windows& windows) {
  const Axis& axis = problem.axes[axis_number];
  const bool slides = axis.sampling == Sampling::Sliding && !problem.is_backward();
  const int64_t label_stride =
      is_flat(problem) ? axis.stride * label_radix(problem, axis_number) : 0;
  for (int64_t at = results.first; at < results.last; ++at) {
    // Most windows are the last one moved on, which takes none of the divisions in `window`.
    const int64_t origin = at * axis.stride - axis.pad_before;
    if (slides && at > results.first && origin >= axis.stride && origin + axis.span() <= axis.in) {
      AxisWindow next = windows.back();
      next.start = origin;
      next.label += static_cast<int32_t>(label_stride);
      windows.push_back(next);
    } else {
      windows.push_back(window_of(problem, axis_number, at));
    }
  }
}

template <class Weight>
void add_filters(const Axis& axis, Range<int64_t> outputs, Windows& windows,
                 std::vector<Weight>& weights) {
  for (int64_t o = outputs.first; o < outputs.last; ++o) {
    with_filter(axis, o, [&](const auto& filter) {
      const auto [start, count, skipped] = filter.window();
      windows.push_back({.start = start,
                         .count = static_cast<int32_t>(count),
                         .weights = static_cast<int32_t>(weights.size())});
      for (int64_t t = 0; t < count; ++t) {
        const double weight = filter.weight(t);
        weights.push_back(static_cast<Weight>(
            std::is_integral_v<Weight> ? fixed_point_weight(weight, fraction_bits(axis)) : weight));
      }
    });
    if (std::is_integral_v<Weight> && weights.size() % 2 != 0) weights.push_back(0);
  }
}

/// Gives the readers of each input the weights with which they read it. This goes output by output,
/// since setting up an antialiasing filter takes a pass over its taps.
template <class Weight>
void weigh_readers(const Axis& axis, int64_t first_input, Windows& windows,
                   std::vector<Weight>& weights) {
  int32_t total = 0;
  for (AxisWindow& readers : windows) readers.weights = std::exchange(total, total + readers.count);
  weights.resize(total);
  for (int64_t o = windows.front().start; o < windows.back().start + windows.back().count; ++o) {
    with_filter(axis, o, [&](const auto& filter) {
      for (int64_t t = 0; t < filter.window().count; ++t) {
        const int64_t at = filter.window().start + t - first_input;
        if (at < 0 || at >= std::ssize(windows)) continue;
        const int64_t reader = o - windows[at].start;
        if (reader < 0 || reader >= windows[at].count) continue;
        weights[windows[at].weights + reader] = static_cast<Weight>(filter.weight(t));
      }
    });
  }
}

}  // namespace

int64_t label_radix(const WindowProblem& problem, int axis) {
  int64_t radix = 1;
  for (int later = axis + 1; later < 3 && problem.has_indices(); ++later) {
    radix *= is_flat(problem) ? problem.axes[later].in : problem.axes[later].taps;
  }
  return radix;
}

int64_t index_origin(const WindowProblem& problem, int axis, int64_t o) {
  return is_flat(problem) ? origin_of(problem.axes[axis], o) * label_radix(problem, axis) : 0;
}

float divisor_of(const WindowProblem& problem, int axis, int64_t o) {
  if (problem.reduction != Reduction::Average) return 1;
  if (problem.divisor_override == 0) return static_cast<float>(divisor(problem.axes[axis], o));
  return axis == kWidth ? static_cast<float>(problem.divisor_override) : 1;
}

AxisWindow window_of(const WindowProblem& problem, int axis_number, int64_t result) {
  const Axis& axis = problem.axes[axis_number];
  const int64_t radix = label_radix(problem, axis_number);
  if (problem.is_backward()) {
    const auto [first, last] = readers(axis, result);
    return {first, static_cast<int32_t>(last - first)};
  }
  const auto [start, count, skipped] = window(axis, result);
  return {.start = start,
          .count = static_cast<int32_t>(count),
          .label = static_cast<int32_t>((is_flat(problem) ? start : skipped) * radix),
          .divisor = divisor_of(problem, axis_number, result)};
}

Tap tap_step(const WindowProblem& problem, int axis_number) {
  const Axis& axis = problem.axes[axis_number];
  const int64_t radix = label_radix(problem, axis_number);
  if (problem.is_backward()) return {1, 0};
  return {axis.dilation, static_cast<int32_t>(is_flat(problem) ? axis.dilation * radix : radix)};
}

AxisTable::AxisTable(const WindowProblem& problem, int axis_number, Range<int64_t> results)
    : step(tap_step(problem, axis_number)) {
  const Axis& axis = problem.axes[axis_number];
  windows.reserve(results.last - results.first);
  if (axis.pools() || problem.is_backward()) add_windows(problem, axis_number, results, windows);
  if (axis.pools()) return;
  if (problem.dtype == DType::Float64) weights = std::vector<double>();
  if (problem.dtype == DType::UInt8) weights = std::vector<std::int16_t>();
  std::visit(
      [&](auto& list) {
        problem.is_backward() ? weigh_readers(axis, results.first, windows, list)
                              : add_filters(axis, results, windows, list);
      },
      weights);
}

int64_t AxisTable::fewest_taps() const {
  return std::ranges::min(windows, {}, &AxisWindow::count).count;
}

int64_t AxisTable::most_taps() const {
  return std::ranges::max(windows, {}, &AxisWindow::count).count;
}

int64_t AxisTable::total_taps() const {
  int64_t total = 0;
  for (const AxisWindow& each : windows) total += each.count;
  return total;
}

std::size_t AxisTable::table_bytes() const {
  const auto bytes_of = [](const auto& list) { return list.capacity() * sizeof list[0]; };
  return bytes_of(windows) + std::visit(bytes_of, weights);
}

}  // namespace transom::core
