// Runs a window problem that is too large for one launch in slices of its batch.
#include <algorithm>

#include "cuda/planner.hpp"
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

/// Cuts the batch, or else the planes, into parts whose results can be numbered in 32 bits.
struct Slices {
  explicit Slices(const WindowProblem& problem)
      : whole(problem), items(problem.batch > 1 ? problem.batch : problem.planes) {
    const std::int64_t most = kMostResults / (problem.result_elements() / items);
    // Slices of 16 items start as well aligned as the buffers do.
    const std::int64_t unit = most >= 16 ? 16 : 1;
    size = even_share(ceil_div(items, unit), most / unit) * unit;
  }

  [[nodiscard]] WindowProblem from(std::int64_t first) const {
    WindowProblem slice = whole;
    (whole.batch > 1 ? slice.batch : slice.planes) = std::min(size, items - first);
    return slice;
  }

  const WindowProblem& whole;
  std::int64_t items;
  std::int64_t size = 0;
};

}  // namespace

Estimate sliced_estimate(const Planner& planner, const core::Problem& problem,
                         const Hardware& hardware) {
  const auto& window = std::get<WindowProblem>(problem);
  const Estimate whole = planner.estimate(problem, hardware);
  if (!whole.can_run() || window.result_elements() <= kMostResults) return whole;
  // A slice may be arranged differently from the whole, and the last from the others.
  const Slices slices(window);
  for (const std::int64_t first :
       {std::int64_t{0}, (slices.items - 1) / slices.size * slices.size}) {
    const Estimate part = planner.estimate(slices.from(first), hardware);
    if (!part.can_run()) return part;
  }
  return whole;
}

std::optional<Schedule> sliced_schedule(const Planner& planner, const core::Problem& problem,
                                        const Hardware& hardware, int variant) {
  const auto& window = std::get<WindowProblem>(problem);
  if (window.result_elements() <= kMostResults) return planner.build(problem, hardware, variant);
  const Slices slices(window);
  std::optional<Schedule> whole;
  for (std::int64_t first = 0; first < slices.items; first += slices.size) {
    std::optional<Schedule> part = planner.build(slices.from(first), hardware, variant);
    if (!part) return std::nullopt;
    if (!whole) whole = Schedule{{}, part->label};
    const auto offset = [&](const core::Strides& strides, DType dtype) {
      return first * (window.batch > 1 ? strides.batch : strides.plane) * size_of(dtype);
    };
    for (Launch& launch : part->launches) {
      launch.source_offset = offset(window.source, window.dtype);
      launch.result_offset = offset(window.result, window.dtype);
      launch.indices_offset = offset(window.indices, window.index_dtype);
      whole->launches.push_back(std::move(launch));
    }
    whole->workspace_bytes = std::max(whole->workspace_bytes, part->workspace_bytes);
  }
  return whole;
}

}  // namespace transom::cuda
