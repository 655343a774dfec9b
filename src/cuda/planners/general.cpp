// Plans kernels/general.cuh, which runs every window problem.
#include "cuda/planners/sums.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

Estimate estimate(const WindowProblem& /*problem*/, const Hardware& /*hardware*/) {
  return Estimate::slow("it is the slowest");
}

bool has_long_sums(const WindowProblem& problem) {
  if (selects(problem.reduction) && !problem.is_backward()) return false;
  const auto [depth, height, width] = most_taps(problem);
  // Only a forward filter sums axis by axis.
  const bool nests = problem.reduction == Reduction::Resize && !problem.is_backward();
  return (nests ? real(depth) + real(height) + real(width)
                : real(depth) * real(height) * real(width)) > real(kMostAdditions);
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  constexpr int kThreads = 128;
  if (variant > 0) return std::nullopt;
  const Arrangement problem(original);
  const GeneralArguments arguments{problem.shape<Long>(), problem.planes,
                                   problem.result_elements()};
  Stub stub = problem.stub("general.cuh", "General", "GeneralArguments", kThreads);
  stub.flag("kFollowsIndices", problem.pass == Pass::Select)
      .flag("kLongSums", has_long_sums(problem));
  const Size blocks =
      std::min(ceil_div<Size>(arguments.results, kThreads), Size{hardware.multiprocessors} * 1024);
  return Schedule{{Launch(std::move(stub), arguments, blocks)}, ""};
}

}  // namespace

constinit const Planner kGeneral =
    Planner::for_windows<estimate, plan>("general", core::ReductionSet::all());

}  // namespace transom::cuda
