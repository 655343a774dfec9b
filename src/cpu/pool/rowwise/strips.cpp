// Sizes the strips of `rowwise`, and fills their tables of divisors, origins and permutations.
#include "cpu/pool/rowwise/strips.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "core/rewrite.hpp"
#include "cpu/pool/windows.hpp"

namespace transom::cpu {
namespace {

using simd::Reducer;

// A strip is this many times as wide as its overlap with the next, which both must read.
constexpr double kWidthPerOverlap = 8;

/// The source pixels of a result's window, padding included.
Range padded_window(const WindowProblem& problem, int64_t result) {
  const Axis& axis = problem.axes[kWidth];
  if (!has_regular_windows(problem)) {
    const AxisWindow window = window_of(problem, kWidth, result);
    return {window.start, window.start + window.count};
  }
  const int64_t before = problem.is_backward() ? axis.taps - 1 - axis.pad_before : axis.pad_before;
  return {result * axis.stride - before, result * axis.stride - before + axis.span()};
}

int64_t tap_count(const WindowProblem& problem, int64_t result) {
  return has_regular_windows(problem) ? problem.axes[kWidth].taps
                                      : window_of(problem, kWidth, result).count;
}

/// Repeats each pixel's value for its channels. All alike and `usual` give an empty table.
template <class T, class Value>
std::vector<T> column_table(Range pixels, int64_t channels, T usual, const Value& value) {
  int64_t unusual = pixels.first;
  while (unusual < pixels.last && static_cast<T>(value(unusual)) == usual) ++unusual;
  if (unusual >= pixels.last) return {};
  std::vector<T> table((pixels.last - pixels.first) * channels + float_lanes(), usual);
  for (int64_t x = unusual; x < pixels.last; ++x) {
    std::fill_n(table.begin() + (x - pixels.first) * channels, channels, static_cast<T>(value(x)));
  }
  return table;
}

void add_permutations(const WindowProblem& problem, Range results, int64_t origin,
                      StripTables& tables) {
  const int64_t lanes = float_lanes();
  std::vector<std::array<int32_t, simd::Permutation::kTableSize>> elements;
  elements.reserve((results.last - results.first) * problem.inner);
  const bool is_regular = has_regular_windows(problem);
  const AxisTable irregular = is_regular ? AxisTable() : AxisTable(problem, kWidth, results);
  for (int64_t x = results.first; x < results.last; ++x) {
    const AxisWindow window = is_regular
                                  ? AxisWindow{padded_window(problem, x).first,
                                               static_cast<int32_t>(problem.axes[kWidth].taps)}
                                  : irregular.windows[x - results.first];
    const int64_t start = (window.start - origin) * problem.inner;
    for (int64_t channel = 0; channel < problem.inner; ++channel) {
      elements.push_back({static_cast<int32_t>(start + channel), window.count});
    }
  }
  for (int64_t first = 0, last = 0; first < std::ssize(elements); first = last) {
    int32_t low = elements[first][simd::Permutation::kStarts];
    for (int32_t high = low; last < std::min<int64_t>(first + lanes, std::ssize(elements));
         ++last) {
      const int32_t start = elements[last][simd::Permutation::kStarts];
      if (std::max(high, start) - std::min(low, start) >= lanes) break;
      low = std::min(low, start);
      high = std::max(high, start);
    }
    tables.permutations.push_back({low, static_cast<int32_t>(first)});
    for (int table = 0; table < simd::Permutation::kTableSize; ++table) {
      for (int64_t at = first; at < first + lanes; ++at) {
        const int32_t entry = elements[std::min(at, last - 1)][table];
        tables.permutation_tables.push_back(table == simd::Permutation::kStarts ? entry - low
                                                                                : entry);
      }
    }
  }
}

StripTables tables_of(const WindowProblem& problem, bool permutes, Range results, Range padded,
                      Range sources) {
  const Axis& axis = problem.axes[kWidth];
  const int64_t channels = problem.inner;
  StripTables tables{.results = (results.last - results.first) * channels,
                     .sources = (sources.last - sources.first) * channels,
                     .before = (sources.first - padded.first) * channels,
                     .after = (padded.last - sources.last) * channels};
  const Range outputs = problem.is_backward() ? sources : results;
  if (problem.reduction == Reduction::Average && outputs.first < outputs.last) {
    const AxisTable forward(forward_of(problem), kWidth, outputs);
    tables.divisor = forward.windows[0].divisor;
    tables.divisors = column_table(outputs, channels, tables.divisor, [&](int64_t o) {
      return forward.windows[o - outputs.first].divisor;
    });
    if (!tables.divisors.empty()) tables.divisor = 1;
  }
  if (problem.index_form == Indices::Flat) {
    // Counted from the first output's, since strips share tables.
    const int64_t first = origin_of(axis, outputs.first);
    tables.origins = column_table(outputs, channels, INT32_MIN,
                                  [&](int64_t o) { return origin_of(axis, o) - first; });
  }
  if (reducer_of(problem) == Reducer::ArgMax) {
    tables.skipped = column_table(outputs, channels, 0, [&](int64_t o) {
      const bool is_padded = o * axis.stride < axis.pad_before;
      return is_padded ? core::window(axis, o).skipped * tap_step(problem, kWidth).label : 0;
    });
  }
  if (permutes) add_permutations(problem, results, padded.first, tables);
  return tables;
}

}  // namespace

int64_t pixels_per_strip(const WindowProblem& problem, int64_t budget) {
  const Axis& axis = problem.axes[kWidth];
  const AxisShape shape = shape_of(problem, kWidth);
  const double fitting = real(budget) / real(problem.inner) / std::max(shape.step / 2, 1.0);
  // Little is done with the overlap of few taps but to read it.
  const double least =
      std::min(kWidthPerOverlap, shape.taps - 1) * (shape.span - shape.step) / shape.step;
  const int64_t results = problem.result_size(kWidth);
  // Strips are whole vectors, and start at the same phase of a gradient's stride.
  const int64_t unit = float_lanes() / std::gcd(float_lanes(), problem.inner) *
                       (problem.is_backward() ? axis.stride : 1);
  const int64_t wanted = std::max(core::saturating_size(std::max(fitting, least)), unit);
  return round_up(ceil_div(results, std::max<int64_t>((results + wanted / 2) / wanted, 1)), unit);
}

bool has_regular_windows(const WindowProblem& problem) {
  const Axis& axis = problem.axes[kWidth];
  return slides(axis) && (!problem.is_backward() || axis.stride == 1);
}

simd::Columns StripTables::columns() const {
  const auto or_null = [](const auto& table) { return table.empty() ? nullptr : table.data(); };
  return {or_null(divisors), or_null(origins), or_null(skipped)};
}

Strips::Strips(const WindowProblem& problem, int64_t budget, bool permutes) {
  const Axis& axis = problem.axes[kWidth];
  const int64_t size = problem.result_size(kWidth);
  const int64_t pixels = pixels_per_strip(problem, budget);
  std::optional<int64_t> interior;
  for (Range results{0, 0}; results.last < size;) {
    // What would be left is too little for a strip of its own.
    const bool is_last = size - results.last < pixels + ceil_div(float_lanes(), problem.inner);
    results = {results.last, is_last ? size : results.last + pixels};
    const Range padded{padded_window(problem, results.first).first,
                       padded_window(problem, results.last - 1).last};
    const Range sources{std::max<int64_t>(padded.first, 0),
                        std::min(padded.last, problem.source_size(kWidth))};
    const Range inputs = problem.is_backward() ? results : padded;
    const bool is_interior = slides(axis) && !is_last && inputs.first >= axis.span() &&
                             inputs.last + axis.span() <= axis.in;
    if (!is_interior || !interior) {
      if (is_interior) interior = std::ssize(tables);
      tables.push_back(tables_of(problem, permutes, results, padded, sources));
    }
    strips.push_back(
        {results.first, sources.first, is_interior ? *interior : std::ssize(tables) - 1});
  }
}

Range tap_counts(const WindowProblem& problem) {
  const Axis& axis = problem.axes[kWidth];
  if (has_regular_windows(problem)) return {axis.taps, axis.taps};
  // A sliding gradient repeats itself between the ends of its row.
  const int64_t size = problem.result_size(kWidth);
  const int64_t end = slides(axis) ? axis.span() + 2 * axis.stride : size;
  Range counts{INT32_MAX, 1};
  for (int64_t x = 0; x < size; x = x == end ? std::max(x + 1, size - end) : x + 1) {
    const int64_t taps = tap_count(problem, x);
    counts = {std::min(counts.first, taps), std::max(counts.last, taps)};
  }
  return counts;
}

}  // namespace transom::cpu
