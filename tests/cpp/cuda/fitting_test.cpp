// When a problem changes from its flexible kernel to its fitted one, on the emulator. Each test has
// a window of its own, so that no other has compiled its kernels.
#include "cuda/fitting.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "core/background.hpp"
#include "core/planned.hpp"
#include "emulator/state.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using emulator::compiler_state;
using emulator::driver_state;

/// Pools a rising signal, checks the result, and gives the kernel that did it.
const void* kernel_that_pools(int window, int length, emulator::Stream* stream = nullptr) {
  const Plan plan = Plan::forward(MaxPool{.rank = 1, .kernel_size = {window}},
                                  contiguous(DType::Int32, {1, length}, {DeviceType::Cuda}));
  std::vector<int> source(length);
  std::iota(source.begin(), source.end(), 1);
  std::vector<int> result(length / window);
  plan.run({source.data(), result.data()}, {stream});
  for (int at = 0; at < std::ssize(result); ++at) EXPECT_EQ(result[at], (at + 1) * window);
  return driver_state().last_kernel;
}

/// Gives the flexible kernel, once the background thread has done what it can for the fitted one.
const void* repeat_until_fetched(int window, int length) {
  const void* const flexible = kernel_that_pools(window, length);
  for (int run = 1; run < cuda::kRunsBeforeFitting; ++run) {
    EXPECT_EQ(kernel_that_pools(window, length), flexible);
  }
  core::finish_background_work();
  return flexible;
}

class Fitting : public testing::Test {
 protected:
  void SetUp() override {
    core::finish_background_work();
    before_ = compiler_state().attempts;
  }
  [[nodiscard]] int compilations() const { return compiler_state().attempts - before_; }

 private:
  int before_ = 0;
};

TEST_F(Fitting, NewSizesShareOneKernel) {
  for (int length = 100; length < 140; ++length) kernel_that_pools(3, length);
  core::finish_background_work();
  EXPECT_EQ(compilations(), 1);
}

TEST_F(Fitting, AProblemThatRepeatsGetsItsKernelFromTheBackground) {
  const void* const flexible = repeat_until_fetched(4, 128);
  EXPECT_EQ(compilations(), 2);
  EXPECT_NE(kernel_that_pools(4, 128), flexible);
  EXPECT_EQ(kernel_that_pools(4, 132), flexible);
  EXPECT_EQ(compilations(), 2);
}

TEST_F(Fitting, AnAnticipatedGradientCompilesNothingWhenItRuns) {
  const AvgPool op{.rank = 1, .kernel_size = {2}};
  const TensorSpec input = contiguous(DType::Float32, {1, 200}, {DeviceType::Cuda});
  const TensorSpec output = Plan::forward(op, input).result();
  core::anticipate_gradient(op, input, output);
  core::finish_background_work();
  EXPECT_EQ(compilations(), 1);
  const std::vector<float> ones(100, 1);
  std::vector<float> gradient(200);
  backward(op, {ones.data(), output}, {gradient.data(), input});
  EXPECT_EQ(gradient, std::vector<float>(200, 0.5));
  EXPECT_EQ(compilations(), 1);
}

TEST_F(Fitting, AGraphCapturesTheFittedKernel) {
  emulator::Graph graph;
  emulator::Stream stream{driver_state().primary.data(), &graph};
  const void* const flexible = kernel_that_pools(5, 160);
  const void* const captured = kernel_that_pools(5, 160, &stream);
  EXPECT_NE(captured, flexible);
  EXPECT_EQ(kernel_that_pools(5, 160), captured);
}

TEST_F(Fitting, TheFlexibleKernelStaysIfTheOtherDoesNotCompile) {
  compiler_state().failing_attempt = compiler_state().attempts + 2;
  const void* const flexible = repeat_until_fetched(6, 192);
  EXPECT_EQ(kernel_that_pools(6, 192), flexible);
  EXPECT_EQ(compilations(), 2);
}

TEST_F(Fitting, TheFlexibleKernelStaysIfTheOtherDoesNotLoad) {
  const void* const flexible = repeat_until_fetched(7, 224);
  driver_state().is_out_of_memory = true;
  EXPECT_EQ(kernel_that_pools(7, 224), flexible);
  driver_state().is_out_of_memory = false;
}

}  // namespace
}  // namespace transom::test
