#include "cuda/planners/sums.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

Verdict judge(const Problem& problem, const Hardware& /*hardware*/) {
  if (problem.family == Family::Linear) return Verdict::declined("it runs window operators");
  return Verdict::capable("it is the slowest");
}

bool has_long_sums(const Problem& problem) {
  if (problem.family == Family::Max && !problem.is_backward()) return false;
  const auto [depth, height, width] = most_taps(problem);
  // Only a forward filter sums axis by axis.
  const bool nests = problem.family == Family::Resize && !problem.is_backward();
  return (nests ? real(depth) + real(height) + real(width)
                : real(depth) * real(height) * real(width)) > real(kMostAdditions);
}

std::optional<Schedule> plan(const Problem& original, const Hardware& hardware, int variant) {
  constexpr int kThreads = 128;
  if (variant > 0) return std::nullopt;
  const Arrangement problem(original);
  const GeneralArguments arguments{problem.shape<Long>(), problem.planes,
                                   problem.result_elements()};
  Stub stub = problem.stub("general.cuh", "General", "GeneralArguments", kThreads);
  stub.flag("kSelects", problem.pass == Pass::Select).flag("kLongSums", has_long_sums(problem));
  const Size blocks =
      std::min(ceil_div<Size>(arguments.results, kThreads), Size{hardware.multiprocessors} * 1024);
  return Schedule{{Launch(stub, arguments, blocks)}, ""};
}

}  // namespace

constinit const Planner kGeneral{"general", judge, plan};

}  // namespace transom::cuda
