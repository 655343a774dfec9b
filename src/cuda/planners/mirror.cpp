// Plans the gradient of an average as a forward kernel.
// At a stride of 1 and with one divisor, it is itself an average.
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  if (!is_mirrored_average(problem)) {
    return Estimate::declined("it runs gradients of averages with one divisor at a stride of 1");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  return overlap(problem) > 100 ? Estimate::suited()
                                : Estimate::slow("the windows overlap too little");
}

std::optional<Schedule> plan(const WindowProblem& problem, const Hardware& hardware, int variant) {
  return delegated(mirrored(problem), hardware, variant);
}

}  // namespace

constinit const Planner kMirror =
    Planner::for_windows<estimate, plan>("mirror", {Reduction::Average});

}  // namespace transom::cuda
