#include "cuda/planner.hpp"

#include <algorithm>

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

std::optional<Schedule> schedule_of(const Planner& planner, const core::Problem& problem,
                                    const Hardware& hardware, int variant) {
  const std::int64_t results = problem.result_elements();
  if (results <= kMostResults || problem.family == core::Family::Linear || &planner == &kGeneral) {
    return planner.plan(problem, hardware, variant);
  }
  const bool batched = problem.batch > 1;
  const std::int64_t items = batched ? problem.batch : problem.planes;
  const std::int64_t most = kMostResults / (results / items);
  // Slices of 16 items start as well aligned as the buffers do.
  const std::int64_t unit = most >= 16 ? 16 : 1;
  const std::int64_t per_slice = even_share(ceil_div(items, unit), most / unit) * unit;
  std::optional<Schedule> whole;
  for (std::int64_t first = 0; first < items; first += per_slice) {
    core::Problem slice = problem;
    (batched ? slice.batch : slice.planes) = std::min(per_slice, items - first);
    std::optional<Schedule> part = planner.plan(slice, hardware, variant);
    if (!part) return std::nullopt;
    if (!whole) whole = Schedule{{}, part->label};
    const auto offset = [&](const core::Strides& strides, DType dtype) {
      return first * (batched ? strides.batch : strides.plane) * size_of(dtype);
    };
    for (Launch& launch : part->launches) {
      launch.source_offset = offset(problem.source, problem.dtype);
      launch.result_offset = offset(problem.result, problem.dtype);
      launch.indices_offset = offset(problem.indices, problem.index_dtype);
      whole->launches.push_back(std::move(launch));
    }
    whole->workspace_bytes = std::max(whole->workspace_bytes, part->workspace_bytes);
  }
  return whole;
}

}  // namespace transom::cuda
