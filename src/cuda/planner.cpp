#include "cuda/planner.hpp"

#include <algorithm>

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

/// Cuts the batch, or else the planes, into parts whose results can be numbered in 32 bits.
struct Slices {
  explicit Slices(const core::Problem& problem)
      : whole(problem), items(problem.batch > 1 ? problem.batch : problem.planes) {
    const std::int64_t most = kMostResults / (problem.result_elements() / items);
    // Slices of 16 items start as well aligned as the buffers do.
    const std::int64_t unit = most >= 16 ? 16 : 1;
    size = even_share(ceil_div(items, unit), most / unit) * unit;
  }

  [[nodiscard]] core::Problem from(std::int64_t first) const {
    core::Problem slice = whole;
    (whole.batch > 1 ? slice.batch : slice.planes) = std::min(size, items - first);
    return slice;
  }

  const core::Problem& whole;
  std::int64_t items;
  std::int64_t size = 0;
};

bool is_sliced(const Planner& planner, const core::Problem& problem) {
  return problem.result_elements() > kMostResults && problem.family != core::Family::Linear &&
         &planner != &kGeneral;
}

}  // namespace

core::Verdict verdict_of(const Planner& planner, const core::Problem& problem,
                         const Hardware& hardware) {
  using Fit = core::Verdict::Fit;
  const core::Verdict verdict = planner.judge(problem, hardware);
  if (verdict.fit == Fit::Declined || !is_sliced(planner, problem)) return verdict;
  // A slice may be arranged differently from the whole, and the last from the others.
  const Slices slices(problem);
  for (const std::int64_t first :
       {std::int64_t{0}, (slices.items - 1) / slices.size * slices.size}) {
    const core::Verdict part = planner.judge(slices.from(first), hardware);
    if (part.fit == Fit::Declined) return part;
  }
  return verdict;
}

const Planner& choice_for(const core::Problem& problem, const Hardware& hardware) {
  return **core::best_fit(
      kPlanners, [&](const Planner* planner) { return verdict_of(*planner, problem, hardware); });
}

std::optional<Schedule> delegated(const core::Problem& problem, const Hardware& hardware,
                                  int variant) {
  const Planner& planner = choice_for(problem, hardware);
  std::optional<Schedule> schedule = planner.plan(problem, hardware, variant);
  if (schedule) schedule->label = concat("with '", planner.name, "' ", schedule->label);
  return schedule;
}

std::optional<Schedule> schedule_of(const Planner& planner, const core::Problem& problem,
                                    const Hardware& hardware, int variant) {
  if (!is_sliced(planner, problem)) return planner.plan(problem, hardware, variant);
  const Slices slices(problem);
  std::optional<Schedule> whole;
  for (std::int64_t first = 0; first < slices.items; first += slices.size) {
    std::optional<Schedule> part = planner.plan(slices.from(first), hardware, variant);
    if (!part) return std::nullopt;
    if (!whole) whole = Schedule{{}, part->label};
    const auto offset = [&](const core::Strides& strides, DType dtype) {
      return first * (problem.batch > 1 ? strides.batch : strides.plane) * size_of(dtype);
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
