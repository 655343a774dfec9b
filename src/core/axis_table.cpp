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

/// Most windows are an earlier one moved on, which takes none of the divisions in window.hpp.
void add_sliding(const WindowProblem& problem, int axis_number, Range<int64_t> results,
                 Windows& windows) {
  const Axis& axis = problem.axes[axis_number];
  const bool is_gradient = problem.is_backward();
  const int64_t period = is_gradient ? axis.stride : 1;
  const int64_t step = is_gradient ? 1 : axis.stride;
  const int64_t label_step =
      is_flat(problem) && !is_gradient ? axis.stride * label_radix(problem, axis_number) : 0;
  // The results that meet neither end of the source.
  const int64_t room = axis.in + axis.pad_before - axis.span();
  const Range<int64_t> inner = is_gradient
                                   ? Range<int64_t>{axis.span() - axis.pad_before,
                                                    (axis.out - 1) * axis.stride - axis.pad_before}
                                   : Range<int64_t>{ceil_div(axis.pad_before, axis.stride),
                                                    room < 0 ? 0 : room / axis.stride + 1};
  const int64_t size = std::ssize(windows);
  const int64_t first = std::clamp<int64_t>(inner.first - results.first, 0, size);
  const int64_t last = std::clamp(inner.last - results.first, first, size);
  const auto compute = [&](int64_t at) {
    return window_of(problem, axis_number, results.first + at);
  };
  for (int64_t at = 0; at < first; ++at) windows[at] = compute(at);
  for (int64_t phase = first; phase < std::min(first + period, last); ++phase) {
    const auto [start, count, label, weights, divisor] = compute(phase);
    for (int64_t at = phase, moves = 0; at < last; at += period, ++moves) {
      windows[at] = {start + moves * step, count, static_cast<int32_t>(label + moves * label_step),
                     weights, divisor};
    }
  }
  for (int64_t at = last; at < size; ++at) windows[at] = compute(at);
}

/// Result r reads from floor(r * sources / results) up to the next result's, rounded up. The
/// quotient is carried from one to the next.
void add_adaptive(const WindowProblem& problem, int axis_number, Range<int64_t> results,
                  Windows& windows) {
  const int64_t sources = problem.source_size(axis_number);
  const int64_t size = problem.result_size(axis_number);
  const int64_t step = sources / size;
  const int64_t excess = sources % size;
  const bool is_forward = !problem.is_backward();
  const int64_t radix = is_forward && is_flat(problem) ? label_radix(problem, axis_number) : 0;
  const bool divides_by_count =
      is_forward && problem.reduction == Reduction::Average && problem.divisor_override == 0;
  const float divisor = is_forward ? divisor_of(problem, axis_number, 0) : 1;
  int64_t start = results.first * sources / size;
  int64_t remainder = results.first * sources % size;
  for (AxisWindow& entry : windows) {
    const bool carries = remainder + excess >= size;
    remainder += carries ? excess - size : excess;
    const int64_t next = start + step + int64_t{carries};
    const auto count = static_cast<int32_t>(next - start + int64_t{remainder > 0});
    entry = {start, count, static_cast<int32_t>(start * radix), 0,
             divides_by_count ? static_cast<float>(count) : divisor};
    start = next;
  }
}

/// The readers of a resize, from one look at each output rather than a search for each input.
void add_readers(const Axis& axis, Range<int64_t> inputs, Windows& windows) {
  const int64_t end = readers(axis, inputs.last - 1).last;
  int64_t unstarted = inputs.first;
  int64_t unended = inputs.first;
  const auto advance = [&](int64_t o, int64_t first_tap, int64_t past_taps) {
    for (; unstarted < std::min(past_taps, inputs.last); ++unstarted) {
      windows[unstarted - inputs.first].start = o;
    }
    for (; unended < std::min(first_tap, inputs.last); ++unended) {
      AxisWindow& entry = windows[unended - inputs.first];
      entry.count = static_cast<int32_t>(o - entry.start);
    }
  };
  for (int64_t o = readers(axis, inputs.first).first; o < end; ++o) {
    const auto [start, count, skipped] = window(axis, o);
    advance(o, start, start + count);
  }
  advance(end, inputs.last, inputs.last);
}

template <class Weight>
void add_filters(const Axis& axis, Range<int64_t> outputs, Windows& windows,
                 std::vector<Weight>& weights) {
  weights.reserve(windows.size() * (axis.taps + (std::is_integral_v<Weight> ? axis.taps % 2 : 0)));
  for (int64_t o = outputs.first; o < outputs.last; ++o) {
    with_filter(axis, o, [&](const auto& filter) {
      const auto [start, count, skipped] = filter.window();
      windows[o - outputs.first] = {.start = start,
                                    .count = static_cast<int32_t>(count),
                                    .weights = static_cast<int32_t>(weights.size())};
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

template <class Weight>
TRANSOM_INLINE void add_resize(const Axis axis, bool is_gradient, Range<int64_t> results,
                               Windows& windows, std::vector<Weight>& weights) {
  if (!is_gradient) return add_filters(axis, results, windows, weights);
  add_readers(axis, results, windows);
  weigh_readers(axis, results.first, windows, weights);
}

#ifdef __x86_64__
/// Otherwise every fused multiply-add, and every rounding down, is a call into the C library.
template <class Weight>
[[gnu::target("fma"), gnu::flatten]] void add_resize_with_fma(const Axis& axis, bool is_gradient,
                                                              Range<int64_t> results,
                                                              Windows& windows,
                                                              std::vector<Weight>& weights) {
  add_resize(axis, is_gradient, results, windows, weights);
}
#endif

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
    : windows(results.last - results.first), step(tap_step(problem, axis_number)) {
  const Axis& axis = problem.axes[axis_number];
  if (axis.pools()) {
    (axis.sampling == Sampling::Sliding ? add_sliding : add_adaptive)(problem, axis_number, results,
                                                                      windows);
    return;
  }
  if (problem.dtype == DType::Float64) weights = std::vector<double>();
  if (problem.dtype == DType::UInt8) weights = std::vector<std::int16_t>();
  std::visit(
      [&](auto& list) {
#ifdef __x86_64__
        if (__builtin_cpu_supports("fma")) {
          return add_resize_with_fma(axis, problem.is_backward(), results, windows, list);
        }
#endif
        add_resize(axis, problem.is_backward(), results, windows, list);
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
