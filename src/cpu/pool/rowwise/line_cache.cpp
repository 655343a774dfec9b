// Sizes the line cache of `rowwise`, and cuts the depth and the height into bands that fit it.
#include "cpu/pool/rowwise/line_cache.hpp"

#include <algorithm>
#include <numeric>

namespace transom::cpu {
namespace {

// Sheets that are kept for later steps come from the second-level cache, so they may be this many
// budgets each.
constexpr int64_t kBudgetsPerSheet = 2;
// Shared lines move to the front of a full cache. It is long enough that this many are added first
// for each that moves.
constexpr int64_t kAddedPerMoved = 3;

/// How many results have `slots` slots between them, or one.
int64_t results_within(const CacheAxis& axis, int64_t slots) {
  return std::clamp<int64_t>(slots * axis.size() / std::max<int64_t>(std::ssize(axis.slots), 1), 1,
                             axis.size());
}

/// The same number of bands, as even as multiples of `unit` can be.
int64_t evened(int64_t band, int64_t size, int64_t unit) {
  return round_up(core::even_share(size, round_up(band, unit)), unit);
}

int64_t most_shared(const CacheAxis& axis) {
  int64_t most = 0;
  for (std::size_t at = 1; at < axis.bands.size(); ++at) {
    most = std::max(most, axis.bands[at - 1].last - axis.bands[at].first);
  }
  return most;
}

}  // namespace

CacheAxis::CacheAxis(const WindowProblem& problem, int axis_number)
    : in_slots(problem, axis_number) {
  const Axis& axis = problem.axes[axis_number];
  const auto add_slot = [&](int64_t position) {
    const float divisor = problem.is_backward() ? divisor_of(problem, axis_number, position) : 1;
    slots.push_back({position * problem.source.axis[axis_number], divisor});
  };
  const bool may_skip = slides(axis) && !problem.is_backward();
  if (may_skip && axis.stride >= axis.span()) {
    for (AxisWindow& window : in_slots.windows) {
      for (int t = 0; t < window.count; ++t) add_slot(window.start + t * axis.dilation);
      window.start = std::ssize(slots) - window.count;
    }
    in_slots.step.offset = 1;
  } else {
    const int64_t lattice = may_skip ? std::gcd(axis.stride, axis.dilation) : 1;
    const int64_t first = in_slots.windows[0].start % lattice;
    for (int64_t at = first; at < problem.source_size(axis_number); at += lattice) add_slot(at);
    for (AxisWindow& window : in_slots.windows) window.start /= lattice;
    in_slots.step.offset /= lattice;
  }
  cut(size());
}

void CacheAxis::cut(int64_t results) {
  band = results;
  bands.assign(ceil_div(size(), band), {INT64_MAX, 0});
  capacity = 1;
  for (int64_t at = 0; at < size(); ++at) {
    const AxisWindow& window = in_slots.windows[at];
    Range& range = bands[at / band];
    range.first = std::min(range.first, window.start);
    range.last = std::max(range.last, window.start + (window.count - 1) * in_slots.step.offset + 1);
    capacity = std::max(capacity, range.last - range.first);
  }
}

double cached_lines(const WindowProblem& problem, int64_t band) {
  const AxisShape depth = shape_of(problem, kDepth);
  const int step_axis = depth.span > depth.step ? kDepth : kHeight;
  const auto slots = [&](int axis, double results) {
    const AxisShape shape = shape_of(problem, axis);
    const double shared = axis == step_axis ? std::max(shape.span - shape.step, 0.0) : 0;
    return std::min(shape.used(results) + kAddedPerMoved * shared, real(problem.source_size(axis)));
  };
  return slots(kDepth, 1) * slots(kHeight, real(band));
}

LineCache::LineCache(const WindowProblem& problem, int64_t line, int64_t budget, int group)
    : axes{CacheAxis(problem, kDepth), CacheAxis(problem, kHeight)} {
  auto& [depth, height] = axes;
  const int64_t room = std::max<int64_t>(budget / line, simd::kBundle);
  // Results that outnumber their slots count too, so that there are steps to share out.
  const auto extent = [](const CacheAxis& axis) {
    return std::max(axis.capacity, axis.size() / 4);
  };
  if (extent(depth) * extent(height) <= room) {
    planes = room / (extent(depth) * extent(height));
    if (planes > simd::kBundle) planes -= planes % simd::kBundle;
    planes = std::min(planes, problem.planes);
    return;
  }

  const int64_t unit = std::lcm(group, simd::kBundle);
  depth.cut(1);
  if (most_shared(depth) > 0 || depth.capacity * extent(height) <= room) {
    step_axis = kDepth;
    const int64_t sheets = std::max<int64_t>(room / extent(height), 1);
    depth.cut(results_within(depth, sheets));
    height.cut(evened(results_within(height, kBudgetsPerSheet * room), height.size(), unit));
  } else {
    height.cut(evened(results_within(height, room / depth.capacity), height.size(), unit));
  }
  CacheAxis& axis = axes[step_axis];
  axis.capacity =
      std::min<int64_t>(axis.capacity + kAddedPerMoved * most_shared(axis), std::ssize(axis.slots));
}

}  // namespace transom::cpu
