#include "cpu/separable/stage_table.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/pool/windows.hpp"
#include "cpu/taps.hpp"

namespace transom::cpu {
namespace {

using core::Axis;
using simd::Span;
using std::int32_t;
using std::int64_t;

Span span_of(int64_t start, int64_t count, int64_t label = 0) {
  return {start, static_cast<int32_t>(count), 0, 0, static_cast<int32_t>(label)};
}

template <class Weight>
void add_filters(const Axis& axis, Range results, std::vector<Span>& spans,
                 std::vector<Weight>& weights) {
  constexpr bool kIsFixed = std::is_integral_v<Weight>;
  Taps taps;
  for (int64_t o = results.first; o < results.last; ++o) {
    find_taps(axis, o, kIsFixed, taps);
    spans.push_back(span_of(taps.start, std::ssize(taps.weights)));
    spans.back().weights = static_cast<int32_t>(weights.size());
    for (const double weight : taps.weights) weights.push_back(static_cast<Weight>(weight));
    if (kIsFixed && weights.size() % 2 != 0) weights.push_back(0);
  }
}

/// Gives each span of readers the weights with which they read its input.
template <class Weight>
void transpose_filters(const Axis& axis, int64_t first_input, Range outputs,
                       std::vector<Span>& spans, std::vector<Weight>& weights) {
  int32_t total = 0;
  for (Span& span : spans) span.weights = std::exchange(total, total + span.count);
  weights.resize(total);
  Taps taps;
  for (int64_t o = outputs.first; o < outputs.last; ++o) {
    find_taps(axis, o, false, taps);
    for (int64_t t = 0; t < std::ssize(taps.weights); ++t) {
      const int64_t at = taps.start + t - first_input;
      if (at < 0 || at >= std::ssize(spans)) continue;
      const int64_t reader = o - spans[at].start;
      if (reader < 0 || reader >= spans[at].count) continue;
      weights[spans[at].weights + reader] = static_cast<Weight>(taps.weights[t]);
    }
  }
}

}  // namespace

AxisTable::AxisTable(const Route& route, int stage, Range results)
    : axis_(route.problem.axes[route.stages[stage].axis]), first_(results.first) {
  const core::WindowProblem& problem = route.problem;
  const int axis = route.stages[stage].axis;
  folding_.reducer = route.reducer;
  folding_.method = route.stages[stage].method;
  folding_.dilation = axis_.dilation;
  folding_.in_blocks = route.sums_in_blocks(axis);
  folding_.shift = fraction_bits(axis_);
  if (stage == route.stages.size() - 1 && route.divisor != 0) folding_.divisor = route.divisor;
  folding_.divides = folding_.divisor != 1;

  spans_.reserve(results.last - results.first);
  if (problem.is_backward()) {
    add_readers(results);
  } else if (axis_.pools()) {
    add_pooling_windows(route, axis, results);
  }
  if (route.reducer == simd::Reducer::FixedPoint) {
    weigh(route, stage, results, weights_.emplace<std::vector<std::int16_t>>());
  } else if (route.lanes == DType::Float64) {
    weigh(route, stage, results, weights_.emplace<std::vector<double>>());
  } else {
    weigh(route, stage, results, weights_.emplace<std::vector<float>>());
  }

  const AxisShape shape = shape_of(problem, axis);
  longest_ = static_cast<int64_t>(shape.taps);
  has_gaps_ = !problem.is_backward() && (shape.step > shape.taps || axis_.dilation > 1);
  if (folding_.method == simd::Method::Scan) place_pivots();
}

Range AxisTable::reach(Range results) const {
  if (axis_.dilation > 1) {
    // Padding makes the first real tap of a dilated window go back and forth.
    const int64_t origin = results.first * axis_.stride - axis_.pad_before;
    const int64_t end = (results.last - 1) * axis_.stride - axis_.pad_before + axis_.span();
    return {std::max<int64_t>(origin, 0), std::min(end, axis_.in)};
  }
  const Span& last = spans_[results.last - 1 - first_];
  return {spans_[results.first - first_].start, last.start + last.count};
}

void AxisTable::add_pooling_windows(const Route& route, int axis, Range results) {
  const bool is_flat = route.problem.index_form == Indices::Flat;
  const int64_t radix = label_radix(route.problem, axis);
  folding_.label_step = static_cast<int32_t>(is_flat ? radix * axis_.dilation : radix);
  const bool slides = axis_.sampling == core::Sampling::Sliding;
  for (int64_t o = results.first; o < results.last; ++o) {
    // Most windows are whole, and need none of the divisions in core::window.
    const int64_t origin = o * axis_.stride - axis_.pad_before;
    const bool is_whole = slides && origin >= 0 && origin + axis_.span() <= axis_.in;
    const auto window =
        is_whole ? core::Window<int64_t>{origin, axis_.taps, 0} : core::window(axis_, o);
    spans_.push_back(
        span_of(window.start, window.count, radix * (is_flat ? window.start : window.skipped)));
  }
}

void AxisTable::add_readers(Range results) {
  for (int64_t i = results.first; i < results.last; ++i) {
    const Range readers = core::readers(axis_, i);
    spans_.push_back(span_of(readers.first, readers.last - readers.first));
  }
}

template <class Weight>
void AxisTable::weigh(const Route& route, int stage, Range results, std::vector<Weight>& weights) {
  const core::WindowProblem& problem = route.problem;
  if (!axis_.pools()) {
    problem.is_backward() ? transpose_filters(axis_, first_, reach(results), spans_, weights)
                          : add_filters(axis_, results, spans_, weights);
  } else if (problem.is_backward() && problem.divisor_override == 0) {
    // A weight belongs to an output, whichever input it goes to, which is what a scan needs.
    const Range outputs = reach(results);
    for (int64_t o = outputs.first; o < outputs.last; ++o) {
      weights.push_back(static_cast<Weight>(1 / static_cast<double>(core::divisor(axis_, o))));
    }
    for (Span& span : spans_) span.weights = static_cast<int32_t>(span.start - outputs.first);
  } else {
    const bool divides = problem.is_backward() && stage == 0;
    weights = {
        static_cast<Weight>(divides ? 1 / static_cast<double>(problem.divisor_override) : 1)};
    folding_.weight_step = 0;
  }
  folding_.weights = weights.data();
}

/// Every `longest` taps along a lattice there is a pivot, so no window holds two. They are counted
/// from the axis's start, which makes a sum's order the same in any tile.
void AxisTable::place_pivots() {
  folding_.period = axis_.dilation / std::gcd(axis_.dilation, axis_.stride);
  for (Span& span : spans_) {
    const int64_t tap = span.start / axis_.dilation;
    span.head = static_cast<int32_t>(std::min<int64_t>(round_up(tap, longest_) - tap, span.count));
  }
}

}  // namespace transom::cpu
