// How the core chooses among kernels.
#include <gtest/gtest.h>

#include <array>

#include "core/call.hpp"
#include "core/planned.hpp"
#include "cuda/planner.hpp"

namespace transom::test {
namespace {

using core::Estimate;
using core::Reduction;
using core::WindowProblem;

/// Kernels whose estimates are given to them in place of a machine.
using Answers = std::array<Estimate, 3>;
using Kernel = core::BasicKernel<int, Answers>;

template <int kAt>
Estimate answer(const WindowProblem& /*problem*/, const Answers& answers) {
  return answers[kAt];
}

int build(const WindowProblem& /*problem*/, const Answers& /*answers*/, int variant) {
  return variant;
}

constexpr std::array kKernels{Kernel::for_windows<answer<0>, build>("first", {Reduction::Max}),
                              Kernel::for_windows<answer<1>, build>("second", {Reduction::Max}),
                              Kernel::for_windows<answer<2>, build>("third", {Reduction::Max})};

std::string_view chosen(const Answers& answers, const core::Problem& problem = WindowProblem{}) {
  const Kernel* kernel = core::choose(std::span<const Kernel>(kKernels), problem, answers);
  return kernel != nullptr ? kernel->name : "none";
}

TEST(Choice, TakesTheLeastEstimateAndTheFirstOfEquals) {
  const Estimate suited = Estimate::suited();
  const Estimate slow = Estimate::slow("why");
  const Estimate declined = Estimate::declined("why");
  EXPECT_EQ(chosen({Estimate::timed(1), suited, suited}), "second");
  EXPECT_EQ(chosen({Estimate::timed(2), Estimate::timed(1), Estimate::timed(1)}), "second");
  EXPECT_EQ(chosen({slow, declined, Estimate::timed(1e30)}), "third");
  EXPECT_EQ(chosen({declined, slow, slow}), "second");
  EXPECT_EQ(chosen({declined, declined, declined}), "none");
}

TEST(Choice, AsksAKernelOnlyAboutWhatItTakes) {
  const Answers willing{Estimate::suited(), Estimate::suited(), Estimate::suited()};
  EXPECT_EQ(chosen(willing, core::Product{}), "none");
  WindowProblem average;
  average.reduction = Reduction::Average;
  EXPECT_EQ(chosen(willing, average), "none");
}

TEST(Choice, LeavesANewReductionToTheGeneralKernels) {
  const MaxPool op{.kernel_size = {3}, .stride = {1}};
  const TensorSpec input = contiguous(DType::Float32, {2, 3, 64, 64});
  core::Problem problem = core::window_call(op, core::Pass::Forward, input, nullptr, {}).problem;
  std::get<WindowProblem>(problem).reduction = Reduction{31};
  for (const auto& [kernel, estimate] : core::candidates_for(problem)) {
    EXPECT_EQ(estimate.can_run(), kernel->name == "general") << kernel->name;
  }
  for (const cuda::Planner& planner : cuda::planners()) {
    EXPECT_EQ(planner.estimate(problem, {90, 132}).can_run(), planner.name == "general")
        << planner.name;
  }
}

}  // namespace
}  // namespace transom::test
