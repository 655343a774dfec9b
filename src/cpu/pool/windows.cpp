// Checks that a problem is float pooling, and lists the taps of each shape of window.
#include "cpu/pool/windows.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace transom::cpu {
namespace {

constexpr int64_t kMostListedTaps = 32768;

std::vector<int32_t> distinct_counts(const AxisTable& axis) {
  std::vector<int32_t> counts;
  for (const AxisWindow& window : axis.windows) {
    if (std::ranges::find(counts, window.count) == counts.end()) counts.push_back(window.count);
  }
  return counts;
}

}  // namespace

std::optional<Estimate> decline_unless_float_pooling(const WindowProblem& problem) {
  const bool pools = problem.reduction == Reduction::Max || problem.reduction == Reduction::Average;
  if (!pools || problem.pass == core::Pass::Select) return Estimate::declined("it is not pooling");
  if (!is_floating(problem.dtype) || problem.dtype == DType::Float64) {
    return Estimate::declined("its lanes are float32");
  }
  if (std::ranges::all_of(problem.axes, &Axis::copies) && !problem.has_indices() &&
      problem.divisor_override == 0) {
    return Estimate::declined("it is only a copy");
  }
  double padded_plane = 1;
  for (const Axis& axis : problem.axes) {
    if (axis.may_have_empty_window())
      return Estimate::declined("a window may lie wholly in padding");
    padded_plane *= static_cast<double>(axis.in) + 2 * static_cast<double>(axis.span() - 1) +
                    static_cast<double>(axis.stride - 1);
  }
  if (padded_plane >= 0x1p30) return Estimate::declined("positions are counted in 32 bits");
  return std::nullopt;
}

bool windows_tile_input(const WindowProblem& problem) {
  return std::ranges::all_of(problem.axes, [](const Axis& axis) {
    return axis.in % axis.out == 0 && axis.in / axis.out == axis.span() &&
           axis.span() == axis.taps && axis.pad_before == 0 &&
           (!slides(axis) || axis.out == 1 || axis.stride == axis.taps);
  });
}

int64_t bundle_ahead(const WindowProblem& problem) {
  if (!moves_more_than(problem, kCachedBytes)) return 0;
  // The same place in a later bundle of planes, unless they are long enough to be streams.
  const int64_t plane = std::clamp<int64_t>(problem.source.plane, 0, INT32_MAX);
  const int64_t bundle = simd::kBundle * plane * size_of(problem.dtype);
  const bool is_near = bundle > 0 && bundle <= 16 * kFetchAheadBytes;
  return is_near ? round_up(kFetchAheadBytes, bundle) : kFetchAheadBytes;
}

Shapes::Shapes(const std::array<AxisTable, 3>& axes, const std::array<int64_t, 3>& strides) {
  // From the width outwards, each axis multiplies the lists by the counts that it has.
  taps_.resize(1);
  lists_.emplace_back(taps_);
  for (int axis = kWidth; axis >= kDepth; --axis) {
    const std::vector<int32_t> counts = distinct_counts(axes[axis]);
    reaches_[axis].reserve(axes[axis].windows.size());
    for (const AxisWindow& window : axes[axis].windows) {
      const int64_t kind = std::ranges::find(counts, window.count) - counts.begin();
      reaches_[axis].push_back({window.start * strides[axis],
                                static_cast<int32_t>(kind * std::ssize(lists_)), window.label,
                                window.divisor});
    }
    const simd::Tap step = axes[axis].step;
    std::vector<simd::Tap> taps(taps_.size() *
                                std::reduce(counts.begin(), counts.end(), std::size_t{0}));
    decltype(lists_) lists;
    lists.reserve(counts.size() * lists_.size());
    simd::Tap* next = taps.data();
    for (const int32_t count : counts) {
      for (const auto& inner : lists_) {
        lists.emplace_back(next, count * inner.size());
        for (int32_t t = 0; t < count; ++t) {
          for (const simd::Tap& tap : inner) {
            *next++ = {t * step.offset * strides[axis] + tap.offset, t * step.label + tap.label};
          }
        }
      }
    }
    taps_ = std::move(taps);
    lists_ = std::move(lists);
  }
}

bool has_small_tables(const WindowProblem& problem, int axes) {
  int64_t listed = 1;
  for (int axis = 0; axis < axes; ++axis) {
    if (problem.result_size(axis) > kLongestStoredAxis ||
        problem.source_size(axis) > 8 * kLongestStoredAxis) {
      return false;
    }
    if (problem.axes[axis].copies()) continue;
    int64_t taps = 0;
    for (const int32_t count : distinct_counts(AxisTable(problem, axis))) taps += count;
    listed *= taps;
    if (listed > kMostListedTaps) return false;
  }
  return true;
}

}  // namespace transom::cpu
