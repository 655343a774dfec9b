// The fused operators on the emulator. TRANSOM_EMULATED_CASES sets the number of random problems.
#include "support/logits.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace transom::test {
namespace {

constexpr Device kGpu{DeviceType::Cuda};

TEST(EmulatedLogits, MatchTheTwoSteps) {
  const char* cases = std::getenv("TRANSOM_EMULATED_CASES");  // NOLINT(*-mt-unsafe)
  for (int seed = 0; seed < (cases != nullptr ? std::stoi(cases) : 5) && !HasFailure(); ++seed) {
    check_logits(random_logit_case(seed), kGpu, false);
  }
}

TEST(EmulatedLogits, VariantsHaveTheSameBits) {
  check_logits({contiguous(DType::Float32, {1, 37, 3, 5}), {40, 70}, {.ignore_index = 3}}, kGpu);
}

TEST(EmulatedLogits, ChannelsLastLogitsAreTransposed) {
  const LogitCase problem{
      channels_last(DType::BFloat16, {2, 33, 30, 34}), {31, 40}, {.ignore_index = 3}};
  TensorSpec input = problem.input;
  input.device = kGpu;
  EXPECT_GT(Plan::argmax({.size = problem.size}, input).workspace_bytes(), 0U);
  check_logits(problem, kGpu, false);
}

TEST(EmulatedLogits, AVolumeIsResizedAlongItsDepthFirst) {
  const LogitCase problem{channels_last(DType::BFloat16, {2, 21, 3, 7, 9}),
                          {7, 20, 27},
                          {.mode = Mode::Trilinear, .ignore_index = 3}};
  TensorSpec input = problem.input;
  input.device = kGpu;
  EXPECT_EQ(Plan::argmax({.size = problem.size, .mode = Mode::Trilinear}, input).workspace_bytes(),
            sizeof(float) * 2 * 21 * 7 * 7 * 9);
  check_logits(problem, kGpu, false);
}

}  // namespace
}  // namespace transom::test
