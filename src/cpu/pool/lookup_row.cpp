// Builds the lane permutations, labels and divisors with which `lookup` pools one row.
#include "cpu/pool/lookup_row.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/pool/windows.hpp"

namespace transom::cpu {
namespace {

using simd::Lookup;
using simd::Reducer;

constexpr int64_t kStripResults = 4096;

/// The source pixels from the first tap of some results to their last.
Range pixels_under(const WindowProblem& problem, Range results) {
  Range under{INT64_MAX, 0};
  for (int64_t x = results.first; x < results.last; ++x) {
    const auto [start, count, skipped] = core::window(problem.axes[kWidth], x);
    under = {std::min(under.first, start),
             std::max(under.last, start + (count - 1) * problem.axes[kWidth].dilation + 1)};
  }
  return under;
}

/// As many results from `first` on as fit in one vector, and their taps in two.
Range longest_lookup(const WindowProblem& problem, int64_t first) {
  const int64_t lanes = float_lanes();
  Range results{first, std::min(first + lanes / problem.inner, problem.axes[kWidth].out)};
  for (;; --results.last) {
    const Range under = pixels_under(problem, results);
    if ((under.last - under.first) * problem.inner <= 2 * lanes) return results;
  }
}

/// A lookup can move along a sliding axis for as long as it meets neither end of the row.
int64_t repeats_of(const WindowProblem& problem, Range results, const Lookup& lookup) {
  const Axis& axis = problem.axes[kWidth];
  const int64_t room = (axis.in - origin_of(axis, results.first)) * problem.inner;
  if (!slides(axis) || origin_of(axis, results.first) < 0 || room < 2 * float_lanes()) return 1;
  return 1 + std::min((room - 2 * float_lanes()) / lookup.source_step,
                      (axis.out - results.last) / (results.last - results.first));
}

}  // namespace

LookupRow::LookupRow(const WindowProblem& problem) {
  for (int64_t x = 0; x < problem.axes[kWidth].out;) {
    const Range results = longest_lookup(problem, x);
    const Lookup lookup = tabulate(problem, results);
    const int64_t repeats = repeats_of(problem, results, lookup);
    append(lookup, repeats);
    x += repeats * (results.last - results.first);
  }
  cuts_.push_back(std::ssize(lookups_));
}

Lookup LookupRow::tabulate(const WindowProblem& problem, Range pixels) {
  const int64_t lanes = float_lanes();
  const int64_t channels = problem.inner;
  const int64_t count = pixels.last - pixels.first;
  const Axis& axis = problem.axes[kWidth];
  const int64_t last_start = axis.in * channels - lanes;
  const int64_t low = std::min(pixels_under(problem, pixels).first * channels, last_start);
  const int64_t high = std::min(low + lanes, last_start);
  const int64_t origin = index_origin(problem, kWidth, pixels.first);
  Lookup lookup{
      .sources = {static_cast<int32_t>(low), static_cast<int32_t>(high)},
      .result = static_cast<int32_t>(pixels.first * channels),
      .label = static_cast<int32_t>(origin),
      .table = static_cast<int32_t>(tables_.size()),
      .source_step = static_cast<int32_t>(count * std::min(axis.stride, axis.in) * channels),
      .result_step = static_cast<int32_t>(count * channels),
      .label_step = static_cast<int32_t>(index_origin(problem, kWidth, pixels.last) - origin)};

  // Spare lanes repeat the last pixel.
  std::vector<AxisWindow> windows;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const int64_t x = std::min(pixels.first + lane / channels, pixels.last - 1);
    const AxisWindow& window = windows.emplace_back(window_of(problem, kWidth, x));
    lookup.taps = std::max(lookup.taps, window.count);
    tables_.push_back(std::bit_cast<int32_t>(window.divisor));
  }
  const Reducer reducer = reducer_of(problem);
  const simd::Tap step = tap_step(problem, kWidth);
  for (int32_t t = 0; t < lookup.taps; ++t) {
    const auto tap_of = [&](const AxisWindow& window) { return std::min(t, window.count - 1); };
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const AxisWindow& window = windows[lane];
      const int64_t at = (window.start + tap_of(window) * step.offset) * channels + lane % channels;
      tables_.push_back(reducer == Reducer::Sum && t >= window.count
                            ? Lookup::kNoLane
                            : static_cast<int32_t>(at < high ? at - low : lanes + at - high));
    }
    if (reducer != Reducer::ArgMax) continue;
    for (const AxisWindow& window : windows) {
      tables_.push_back(window.label + tap_of(window) * step.label - lookup.label);
    }
  }
  return lookup;
}

void LookupRow::append(Lookup lookup, int64_t repeats) {
  const int64_t most = core::even_share(repeats, kStripResults / lookup.result_step);
  for (;;) {
    const bool is_full =
        !lookups_.empty() && lookup.result - lookups_[cuts_.back()].result >= kStripResults / 2;
    if (is_full) cuts_.push_back(std::ssize(lookups_));
    lookup.repeats = static_cast<int32_t>(std::min(repeats, most));
    lookups_.push_back(lookup);
    repeats -= lookup.repeats;
    if (repeats == 0) return;
    for (int32_t& source : lookup.sources) source += lookup.repeats * lookup.source_step;
    lookup.result += lookup.repeats * lookup.result_step;
    lookup.label += lookup.repeats * lookup.label_step;
  }
}

double lookups_per_row(const WindowProblem& problem) {
  const AxisShape shape = shape_of(problem, kWidth);
  const double pixels = real(float_lanes()) / real(problem.inner);
  const double fitting = (std::floor(2 * pixels) - shape.span) / shape.step + 1;
  const double results = std::max(std::floor(std::min(fitting, pixels)), 1.0);
  return std::ceil(real(problem.axes[kWidth].out) / results);
}

}  // namespace transom::cpu
