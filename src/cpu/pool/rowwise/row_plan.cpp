// Chooses how `rowwise` takes a row to a line, and counts the work of doing so.
#include "cpu/pool/rowwise/row_plan.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/box.hpp"
#include "cpu/long_sums.hpp"

namespace transom::cpu {
namespace {

using simd::Tap;

// Writing a level and starting on the next costs about as much as this many taps.
constexpr int64_t kLevelCost = 2;
// Longer windows are quicker in levels.
constexpr int64_t kMostShiftedTaps = 9;
// Shorter windows are quicker tap by tap.
constexpr int64_t kFewestDoubledTaps = 6;

/// A window as runs of taps whose lengths are powers of `radix`, up to the power `levels`.
struct Split {
  /// Adjacent runs of one level. They are counted, not listed, since a window can have any length.
  struct Runs {
    int64_t level;
    int64_t first;
    int64_t length;
    int64_t count;
  };

  int64_t radix = 1;
  int64_t levels = 0;
  std::vector<Runs> runs;

  Split(int64_t taps, int64_t base, int64_t depth, bool may_overlap) : radix(base), levels(depth) {
    int64_t length = 1;
    for (int64_t level = 0; level < levels; ++level) length *= radix;
    int64_t first = 0;
    for (int64_t level = levels; first < taps; --level, length /= radix) {
      const int64_t count = (taps - first) / length;
      runs.push_back({level, first, length, count});
      first += count * length;
      if (may_overlap && first < taps) {
        runs.push_back({level, taps - length, length, 1});
        break;
      }
    }
  }

  [[nodiscard]] int64_t run_count() const {
    int64_t count = 0;
    for (const Runs& adjacent : runs) count += adjacent.count;
    return count;
  }

  /// Levels are folded at every position, but runs only once a stride.
  [[nodiscard]] int64_t cost(int64_t stride) const {
    return levels * (radix + kLevelCost) * stride + run_count() * std::min<int64_t>(stride, 2);
  }
};

/// The cheapest. Irregular windows, of up to `most_taps`, are taken tap by tap.
Split split_of(const WindowProblem& problem, int64_t most_taps) {
  if (!has_regular_windows(problem)) return {most_taps, 1, 0, false};
  const Axis& axis = problem.axes[kWidth];
  const bool may_overlap = problem.reduction == Reduction::Max;
  Split best(axis.taps, 1, 0, may_overlap);
  if (can_double(problem)) return best;
  for (int64_t radix = 2; radix <= 8 && axis.stride <= 2; ++radix) {
    for (int64_t levels = 1, length = radix; length < axis.taps; ++levels, length *= radix) {
      Split split(axis.taps, radix, levels, may_overlap);
      if (split.cost(axis.stride) < best.cost(axis.stride)) best = std::move(split);
    }
  }
  return best;
}

bool can_read_in_place(const WindowProblem& problem, const Split& split) {
  const Axis& axis = problem.axes[kWidth];
  // At a stride of 1, every tap converts half precision again.
  const bool converts_often =
      slides(axis) && axis.stride == 1 && axis.taps > 3 && problem.dtype != DType::Float32;
  return !problem.is_backward() && split.levels == 0 && (!converts_often || can_double(problem));
}

void plan_folds(const WindowProblem& problem, const Split& split, RowPlan& plan) {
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
  for (const auto& [level, first, length, count] : split.runs) {
    for (int64_t at = 0; at < count; ++at) plan.taps.push_back(tap(first + at * length, level));
  }
}

}  // namespace

bool can_double(const WindowProblem& problem) {
  const Axis& axis = problem.axes[kWidth];
  return choose_row_method(problem) == RowMethod::Load && axis.stride == 1 && axis.dilation == 1 &&
         problem.inner == 1 && !problem.has_indices() && axis.taps >= kFewestDoubledTaps &&
         axis.taps < simd::kDoubledVectors * float_lanes();
}

RowMethod choose_row_method(const WindowProblem& problem) {
  const Axis& axis = problem.axes[kWidth];
  if (slides(axis) && axis.stride == 1) {
    const bool only_across = problem.window_taps() == axis.taps && axis.taps <= kMostShiftedTaps;
    const bool shifts = !problem.has_indices() && (axis.taps == 1 || only_across);
    return shifts ? RowMethod::Shift : RowMethod::Load;
  }
  const bool halves = slides(axis) && axis.stride == 2 && problem.inner == 1;
  return halves && !problem.is_backward() ? RowMethod::Load : RowMethod::Permute;
}

RowWork work_per_row(const WindowProblem& problem) {
  const Axis& axis = problem.axes[kWidth];
  const RowMethod method = choose_row_method(problem);
  const AxisShape shape = shape_of(problem, kWidth);
  const double lanes = real(float_lanes());
  const int64_t run = problem.result_size(kWidth) * problem.inner;
  const double copy =
      std::ceil((shape.reach(real(problem.result_size(kWidth))) * real(problem.inner)) / lanes);
  if (method == RowMethod::Shift) return {.copied_vectors = copy, .gathered_taps = shape.taps};

  // A permutation takes the results that start within a vector, and never spans two wide pixels.
  const double pixel = real(problem.inner);
  const double pixels = std::ceil(lanes / (shape.step * pixel));
  const double filled = method == RowMethod::Load
                            ? lanes
                            : std::min(lanes, pixels * pixel / std::ceil(pixel / lanes));
  const double vectors = std::ceil(real(run) / filled);
  if (can_double(problem)) {
    // Starting on a row costs about as much as six of its vectors.
    return {problem.is_backward() ? copy : 0, 0, (copy + 6) * (3 + shape.taps / lanes / 2)};
  }
  const Split split = split_of(problem, std::llround(shape.taps));
  const double levels = real(split.levels) * copy;
  const double shuffles = method == RowMethod::Load && axis.stride == 2 ? 1.5 : 1;
  return {can_read_in_place(problem, split) ? 0 : copy, method == RowMethod::Permute ? vectors : 0,
          vectors * real(split.run_count()) * shuffles + levels * real(split.radix)};
}

int64_t longest_chain(const WindowProblem& problem) {
  if (choose_row_method(problem) == RowMethod::Shift || problem.reduction == Reduction::Max) {
    return most_terms(problem, kDepth, kWidth);
  }
  const int64_t down = most_terms(problem, kDepth, kHeight);
  // Doubling fills a vector in fewer additions than it has lanes, and then adds whole vectors.
  if (can_double(problem)) return float_lanes() + simd::kDoubledVectors + down;
  const Split split = split_of(problem, most_terms(problem, kWidth));
  return split.levels * split.radix + split.run_count() + down;
}

double line_floats(const WindowProblem& problem, int64_t budget) {
  const AxisShape shape = shape_of(problem, kWidth);
  const double results =
      real(std::min(pixels_per_strip(problem, budget), problem.result_size(kWidth)));
  const double pixels =
      choose_row_method(problem) == RowMethod::Shift ? shape.reach(results) : results;
  return pixels * real(problem.inner) + real(float_lanes());
}

RowPlan::RowPlan(const WindowProblem& problem, int64_t budget)
    : Strips(problem, budget, choose_row_method(problem) == RowMethod::Permute),
      method(choose_row_method(problem)) {
  const Axis& axis = problem.axes[kWidth];
  const int64_t lanes = float_lanes();
  const Range counts = tap_counts(problem);
  int64_t results = 0;
  int64_t padded = 0;
  for (const StripTables& strip : tables) {
    results = std::max(results, strip.results);
    padded = std::max(padded, strip.before + strip.sources + strip.after);
  }
  origin = round_up(tables[0].before, lanes) - tables[0].before;
  const int64_t overshoot =
      method == RowMethod::Permute ? (counts.last - counts.first) * problem.inner : 0;
  row_pitch = round_up(origin + padded + overshoot, lanes) + 2 * lanes;
  line_pitch = row_pitch;

  if (method == RowMethod::Shift) {
    gathered = AxisTable({0, static_cast<int32_t>(axis.taps)}, tap_step(problem, kWidth));
    return;
  }
  stride = method == RowMethod::Load ? static_cast<int>(axis.stride) : 0;
  const Split split = split_of(problem, counts.last);
  plan_folds(problem, split, *this);
  doubles = can_double(problem);
  reads_in_place = can_read_in_place(problem, split);
  common_taps = has_regular_windows(problem) ? std::ssize(taps) : counts.first;
  line_pitch = round_up(results, lanes) + (method == RowMethod::Permute ? lanes : 0);
}

}  // namespace transom::cpu
