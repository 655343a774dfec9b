#include "cpu/pooling/row_plan.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>

#include "cpu/box.hpp"
#include "cpu/route.hpp"

namespace transom::cpu {
namespace {

using core::Axis;
using core::ceil_div;
using core::kWidth;
using core::Problem;
using simd::Rule;
using simd::Tap;
using std::int32_t;
using std::int64_t;

// A strip is this many times as wide as its overlap with the next, which both must read.
constexpr double kWidthPerOverlap = 8;
// Writing a level and starting on the next costs about as much as this many taps.
constexpr int64_t kLevelCost = 2;

bool slides(const Axis& axis) { return axis.sampling == core::Sampling::Sliding; }

/// Whether all windows of a padded row are alike. Otherwise rows are not padded.
bool has_regular_windows(const Problem& problem) {
  const Axis& axis = problem.axes[kWidth];
  return slides(axis) && (!problem.is_backward() || axis.stride == 1);
}

/// The source pixels of a result's window, padding included.
Range padded_window(const Problem& problem, int64_t result) {
  const Axis& axis = problem.axes[kWidth];
  if (!has_regular_windows(problem)) {
    const Window window = window_of(problem, kWidth, result);
    return {window.start, window.start + window.count};
  }
  const int64_t before = problem.is_backward() ? axis.taps - 1 - axis.pad_before : axis.pad_before;
  return {result * axis.stride - before, result * axis.stride - before + axis.span()};
}

int64_t taps_of(const Problem& problem, int64_t result) {
  return has_regular_windows(problem) ? problem.axes[kWidth].taps
                                      : window_of(problem, kWidth, result).count;
}

/// A window as runs of taps whose lengths are powers of `radix`, up to the power `levels`.
struct Split {
  struct Run {
    int64_t level;
    int64_t first;
  };

  int64_t radix = 1;
  int64_t levels = 0;
  std::vector<Run> runs;

  Split(int64_t taps, int64_t base, int64_t depth, bool may_overlap) : radix(base), levels(depth) {
    auto length = static_cast<int64_t>(std::pow(radix, levels));
    int64_t first = 0;
    for (int64_t level = levels; first < taps; --level, length /= radix) {
      for (; first + length <= taps; first += length) runs.push_back({level, first});
      if (may_overlap && first < taps) {
        runs.push_back({level, taps - length});
        break;
      }
    }
  }

  /// Levels are folded at every position, but runs only once a stride.
  [[nodiscard]] int64_t cost(int64_t stride) const {
    return levels * (radix + kLevelCost) * stride + std::ssize(runs) * std::min<int64_t>(stride, 2);
  }
};

/// The cheapest. Irregular windows, of up to `most_taps`, are taken tap by tap.
Split split_of(const Problem& problem, int64_t most_taps) {
  if (!has_regular_windows(problem)) return {most_taps, 1, 0, false};
  const Axis& axis = problem.axes[kWidth];
  const bool may_overlap = problem.family == core::Family::Max;
  Split best(axis.taps, 1, 0, may_overlap);
  for (int64_t radix = 2; radix <= 8 && axis.stride <= 2; ++radix) {
    for (int64_t levels = 1, length = radix; length < axis.taps; ++levels, length *= radix) {
      Split split(axis.taps, radix, levels, may_overlap);
      if (split.cost(axis.stride) < best.cost(axis.stride)) best = std::move(split);
    }
  }
  return best;
}

bool can_read_in_place(const Problem& problem, const Split& split) {
  const Axis& axis = problem.axes[kWidth];
  // At a stride of 1, every tap converts half precision again.
  const bool converts_often =
      slides(axis) && axis.stride == 1 && axis.taps > 3 && problem.dtype != DType::Float32;
  return !problem.is_backward() && split.levels == 0 && !converts_often;
}

/// Repeats each pixel's value for its channels. All alike and `usual` give an empty table.
template <class T, class Value>
std::vector<T> column_table(Range pixels, int64_t channels, T usual, const Value& value) {
  std::vector<T> table;
  for (int64_t x = pixels.first; x < pixels.last; ++x) {
    table.insert(table.end(), channels, static_cast<T>(value(x)));
  }
  if (std::ranges::count(table, usual) == std::ssize(table)) return {};
  table.insert(table.end(), float_lanes(), usual);
  return table;
}

void add_picks(const Problem& problem, Range results, int64_t origin, StripTables& tables) {
  const int64_t lanes = float_lanes();
  std::vector<std::array<int32_t, simd::Pick::kTableSize>> elements;
  for (int64_t x = results.first; x < results.last; ++x) {
    const int64_t start = (padded_window(problem, x).first - origin) * problem.inner;
    const auto taps = static_cast<int32_t>(taps_of(problem, x));
    const int32_t label = problem.is_backward() ? window_of(problem, kWidth, x).label : 0;
    for (int64_t channel = 0; channel < problem.inner; ++channel) {
      elements.push_back({static_cast<int32_t>(start + channel), taps, label});
    }
  }
  for (int64_t first = 0, last = 0; first < std::ssize(elements); first = last) {
    int32_t low = elements[first][simd::Pick::kStarts];
    for (int32_t high = low; last < std::min(first + lanes, std::ssize(elements)); ++last) {
      const int32_t start = elements[last][simd::Pick::kStarts];
      if (std::max(high, start) - std::min(low, start) >= lanes) break;
      low = std::min(low, start);
      high = std::max(high, start);
    }
    tables.picks.push_back({low, static_cast<int32_t>(first)});
    for (int table = 0; table < simd::Pick::kTableSize; ++table) {
      for (int64_t at = first; at < first + lanes; ++at) {
        const int32_t entry = elements[std::min(at, last - 1)][table];
        tables.pick_tables.push_back(table == simd::Pick::kStarts ? entry - low : entry);
      }
    }
  }
}

StripTables tables_of(const Problem& problem, Way way, Range results, Range padded, Range sources) {
  const int64_t channels = problem.inner;
  StripTables tables{.results = (results.last - results.first) * channels,
                     .sources = (sources.last - sources.first) * channels,
                     .before = (sources.first - padded.first) * channels,
                     .after = (padded.last - sources.last) * channels};
  const Range outputs = problem.is_backward() ? sources : results;
  if (outputs.first < outputs.last) tables.divisor = divisor_of(problem, kWidth, outputs.first);
  tables.divisors = column_table(outputs, channels, tables.divisor,
                                 [&](int64_t o) { return divisor_of(problem, kWidth, o); });
  if (!tables.divisors.empty()) tables.divisor = 1;
  if (problem.index_form == Indices::Flat) {
    // Counted from the first output's, since strips share tables.
    tables.origins = column_table(outputs, channels, INT32_MIN, [&](int64_t o) {
      return index_origin(problem, kWidth, o) - index_origin(problem, kWidth, outputs.first);
    });
  }
  if (rule_of(problem) == Rule::ArgMax) {
    tables.skipped = column_table(outputs, channels, 0, [&](int64_t o) {
      return core::window(problem.axes[kWidth], o).skipped * tap_step(problem, kWidth).label;
    });
  }
  if (way == Way::Pick) add_picks(problem, results, padded.first, tables);
  return tables;
}

int64_t pixels_per_strip(const Problem& problem, int64_t budget) {
  const Axis& axis = problem.axes[kWidth];
  const AxisShape shape = shape_of(problem, kWidth);
  const double fitting =
      static_cast<double>(budget / problem.inner) / std::max(shape.step / 2, 1.0);
  // Little is done with the overlap of few taps but to read it.
  const double least =
      std::min(kWidthPerOverlap, shape.taps - 1) * (shape.span - shape.step) / shape.step;
  const int64_t results = problem.result_size(kWidth);
  // Strips are whole vectors, and start at the same phase of a gradient's stride.
  const int64_t unit = float_lanes() / std::gcd(float_lanes(), problem.inner) *
                       (problem.is_backward() ? axis.stride : 1);
  const int64_t wanted = std::max(static_cast<int64_t>(std::max(fitting, least)), unit);
  return round_up(ceil_div(results, std::max<int64_t>((results + wanted / 2) / wanted, 1)), unit);
}

void cut_strips(const Problem& problem, int64_t budget, RowPlan& plan) {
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
      if (is_interior) interior = std::ssize(plan.tables);
      plan.tables.push_back(tables_of(problem, plan.way, results, padded, sources));
    }
    plan.strips.push_back(
        {results.first, sources.first, is_interior ? *interior : std::ssize(plan.tables) - 1});
  }
}

/// The least and the most taps that any result of a row has.
Range tap_counts(const Problem& problem) {
  const Axis& axis = problem.axes[kWidth];
  if (has_regular_windows(problem)) return {axis.taps, axis.taps};
  // A sliding gradient repeats itself between the ends of its row.
  const int64_t size = problem.result_size(kWidth);
  const int64_t end = slides(axis) ? axis.span() + 2 * axis.stride : size;
  Range counts{INT32_MAX, 1};
  for (int64_t x = 0; x < size; x = x == end ? std::max(x + 1, size - end) : x + 1) {
    const int64_t taps = taps_of(problem, x);
    counts = {std::min(counts.first, taps), std::max(counts.last, taps)};
  }
  return counts;
}

void plan_folds(const Problem& problem, const Split& split, RowPlan& plan) {
  const Tap step = tap_step(problem, kWidth);
  const auto tap = [&](int64_t t, int64_t level) {
    return Tap{
        t * step.offset * problem.inner + (level > 0 ? level * plan.row_pitch - plan.origin : 0),
        static_cast<int32_t>(t * step.label)};
  };
  for (int64_t level = 0, length = 1; level < split.levels; ++level, length *= split.radix) {
    Level& next = plan.levels.emplace_back();
    for (int64_t t = 0; t < split.radix; ++t) next.taps.push_back(tap(t * length, level));
    next.span = tap(length * split.radix - 1, 0).offset;
  }
  for (const auto& [level, first] : split.runs) plan.taps.push_back(tap(first, level));
}

}  // namespace

simd::Columns StripTables::columns() const {
  const auto or_null = [](const auto& table) { return table.empty() ? nullptr : table.data(); };
  return {or_null(divisors), or_null(origins), or_null(skipped)};
}

Problem with_longest_rows(Problem problem) {
  const auto is_global = [](const Axis& axis) {
    return axis.out == 1 && axis.taps == axis.in && axis.pad_before == 0;
  };
  for (int outer = core::kHeight; outer >= core::kDepth && problem.is_backward(); --outer) {
    Axis& row = problem.axes[kWidth];
    if (!is_global(row) || !is_global(problem.axes[outer]) ||
        problem.result.axis[outer] != row.in * problem.result.axis[kWidth]) {
      break;
    }
    const int64_t size = row.in * problem.axes[outer].in;
    row = {.in = size, .taps = size, .stride = size};
    problem.axes[outer] = {};
  }
  return problem;
}

Way choose_way(const Problem& problem) {
  const Axis& axis = problem.axes[kWidth];
  const Rule rule = rule_of(problem);
  if (slides(axis) && axis.stride == 1) {
    const bool only_across = problem.window_taps() == axis.taps && axis.taps < 10;
    const bool shifts = rule != Rule::ArgMax && (axis.taps == 1 || only_across);
    return shifts || rule == Rule::Match ? Way::Shift : Way::Slide;
  }
  if (problem.is_backward()) return problem.inner >= 2 * float_lanes() ? Way::Pixel : Way::Pick;
  return slides(axis) && axis.stride == 2 && problem.inner == 1 ? Way::Slide : Way::Pick;
}

RowWork work_per_row(const Problem& problem) {
  const Axis& axis = problem.axes[kWidth];
  const Way way = choose_way(problem);
  const AxisShape shape = shape_of(problem, kWidth);
  const auto lanes = static_cast<double>(float_lanes());
  const int64_t run = problem.result_size(kWidth) * problem.inner;
  const double copy = std::ceil((shape.reach(static_cast<double>(problem.result_size(kWidth))) *
                                 static_cast<double>(problem.inner)) /
                                lanes);
  if (way > Way::Pick) return {copy, 0, 0, shape.taps, way == Way::Pixel ? problem.inner : run};

  // A pick takes the results that start within a vector, and never spans two wide pixels.
  const auto pixel = static_cast<double>(problem.inner);
  const double pixels = std::ceil(lanes / (shape.step * pixel));
  const double filled =
      way == Way::Slide ? lanes : std::min(lanes, pixels * pixel / std::ceil(pixel / lanes));
  const double vectors = std::ceil(static_cast<double>(run) / filled);
  if (rule_of(problem) == Rule::Match)
    return {copy, vectors * shape.taps, vectors * shape.taps, shape.taps, run};
  const Split split = split_of(problem, std::llround(shape.taps));
  const double levels = static_cast<double>(split.levels) * copy;
  const double shuffles = way == Way::Slide && axis.stride == 2 ? 1.5 : 1;
  return {can_read_in_place(problem, split) ? 0 : copy, way == Way::Pick ? vectors : 0,
          vectors * static_cast<double>(split.runs.size()) * shuffles +
              levels * static_cast<double>(split.radix),
          1, run};
}

RowPlan::RowPlan(const Problem& problem, int64_t budget) : way(choose_way(problem)) {
  const Axis& axis = problem.axes[kWidth];
  const int64_t lanes = float_lanes();
  cut_strips(problem, budget, *this);
  const Range counts = tap_counts(problem);
  int64_t results = 0;
  int64_t padded = 0;
  for (const StripTables& strip : tables) {
    results = std::max(results, strip.results);
    padded = std::max(padded, strip.before + strip.sources + strip.after);
  }
  origin = round_up(tables[0].before, lanes) - tables[0].before;
  const int64_t overshoot = way == Way::Pick ? (counts.last - counts.first) * problem.inner : 0;
  row_pitch = round_up(origin + padded + overshoot, lanes) + 2 * lanes;
  line_pitch = row_pitch;

  if (way == Way::Pixel) {
    gathered = windows_of(problem, kWidth);
    gathered_stride = problem.inner;
  } else if (way == Way::Shift) {
    // A gradient's first reader is the one whose last tap this is.
    const auto taps_count = static_cast<int32_t>(axis.taps);
    gathered = {{{0, taps_count, taps_count - 1}}, tap_step(problem, kWidth)};
    gathered_stride = problem.inner;
  } else {
    stride = way == Way::Slide ? static_cast<int>(axis.stride) : 0;
    const Split split = split_of(problem, counts.last);
    plan_folds(problem, split, *this);
    reads_in_place = can_read_in_place(problem, split);
    common_taps = has_regular_windows(problem) ? std::ssize(taps) : counts.first;
    line_pitch = layer_pitch = round_up(results, lanes) + (way == Way::Pick ? lanes : 0);
    if (rule_of(problem) == Rule::Match) {
      gathered = {{{0, static_cast<int32_t>(counts.last)}}, {1, 0}};
      gathered_stride = layer_pitch;
      line_pitch *= counts.last;
    }
  }
}

}  // namespace transom::cpu
