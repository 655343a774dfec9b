// At a stride of 1 and with one divisor, the gradient of an average is itself an average, whose
// padding makes up the rest of each window. So a forward kernel can run it.
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

Problem mirrored(const Problem& gradient) {
  Problem problem = gradient;
  problem.pass = Pass::Forward;
  problem.divisor_override = Arrangement(gradient).divisor_override;
  for (Axis& axis : problem.axes) {
    axis.stride = 1;
    axis.pad_after = axis.in + axis.pad_before - axis.out;
    axis.pad_before = axis.taps - 1 - axis.pad_before;
    std::swap(axis.in, axis.out);
  }
  return problem;
}

/// Whether the windows are a step apart, and reach the input's end.
bool slides_by_one(const Axis& axis) {
  return (axis.stride == 1 || axis.out == 1) && axis.in + axis.pad_before - axis.out < axis.taps;
}

Verdict judge(const Problem& problem, const Hardware& /*hardware*/) {
  if (problem.family != Family::Average || !problem.is_backward() || !is_sliding(problem) ||
      !std::ranges::all_of(problem.axes, slides_by_one)) {
    return Verdict::declined("it runs gradients of averages at a stride of 1");
  }
  if (!fits_32_bits(problem)) return Verdict::declined(kTooLarge);
  if (Arrangement(problem).divisor_override == 0) {
    return Verdict::declined("the windows have different divisors");
  }
  return overlap(problem) > 100 ? Verdict::preferred()
                                : Verdict::capable("the windows overlap too little");
}

std::optional<Schedule> plan(const Problem& problem, const Hardware& hardware, int variant) {
  return delegated(mirrored(problem), hardware, variant);
}

}  // namespace

constinit const Planner kMirror{"mirror", judge, plan};

}  // namespace transom::cuda
