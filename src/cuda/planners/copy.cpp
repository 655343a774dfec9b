// Plans kernels/copy.cuh: resizing a dense tensor to its own size.
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 256;

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  if (problem.resizes == 0 || !std::ranges::all_of(problem.axes, &Axis::copies) ||
      problem.source != problem.result || !has_flat_result(problem)) {
    return Estimate::declined("it runs resizing that copies one run of memory");
  }
  return fits_32_bits(problem) ? Estimate::suited() : Estimate::declined(kTooLarge);
}

std::optional<Schedule> plan(const WindowProblem& problem, const Hardware& /*hardware*/,
                             int variant) {
  if (variant > 0) return std::nullopt;
  const Size element = size_of(problem.dtype);
  Stub stub("copy.cuh", "Copy", "CopyArguments", kThreads);
  stub.alias("Element", "Bits", {element});
  const Size blocks = ceil_div(problem.result_elements() * element, Size{16} * kThreads);
  return Schedule{{Launch(std::move(stub), CopyArguments{problem.result_elements()}, blocks)}, {}};
}

}  // namespace

constinit const Planner kCopy =
    Planner::for_windows<estimate, plan>("copy", {Reduction::Average, Reduction::Resize});

}  // namespace transom::cuda
