// Contexts, captured uploads and kernels that cannot be built, on stand-ins for the driver and
// NVRTC.
#include "cuda/driver.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>

#include "core/backend.hpp"
#include "emulator/state.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using emulator::compiler_state;
using emulator::context_stack;
using emulator::driver_state;

constexpr Device kGpu{DeviceType::Cuda};

/// An upload and a launch.
void preprocess_a_pixel(emulator::Stream* stream) {
  const Preprocess op{.size = {1, 1}, .mode = Mode::Nearest, .dtype = DType::UInt8};
  const std::uint8_t pixel = 7;
  const std::vector<ConstTensorView> images{{&pixel, contiguous(DType::UInt8, {1, 1, 1}, kGpu)}};
  std::vector<std::byte> workspace(preprocess_workspace_bytes(images));
  std::uint8_t result = 0;
  preprocess(op, images, {&result, preprocess_output(op, images)},
             {stream, workspace.data(), workspace.size()});
  EXPECT_EQ(result, pixel);
}

void expect_work_in(const emulator::Context& wanted, const std::vector<emulator::Context*>& stack,
                    emulator::Stream* stream) {
  context_stack() = stack;
  driver_state().work.clear();
  preprocess_a_pixel(stream);
  cuda::Gpu::at(0).synchronize(stream);
  EXPECT_EQ(driver_state().work, std::vector(3, &wanted));
  EXPECT_EQ(context_stack(), stack);
  context_stack().clear();
}

TEST(Contexts, TheDefaultStreamIsTheCurrentContextsIfThatIsOnTheGpu) {
  auto& [primary, other_gpus] = driver_state().primary;
  emulator::Context own;
  expect_work_in(own, {&own}, nullptr);
  expect_work_in(primary, {&primary}, nullptr);
  expect_work_in(primary, {}, nullptr);
  expect_work_in(primary, {&other_gpus}, nullptr);
}

TEST(Contexts, AnotherStreamRunsInItsOwn) {
  auto& [primary, other_gpus] = driver_state().primary;
  emulator::Context own;
  emulator::Stream stream{&own};
  expect_work_in(own, {&own}, &stream);
  expect_work_in(own, {&primary}, &stream);
  expect_work_in(own, {}, &stream);
  expect_work_in(own, {&other_gpus}, &stream);
}

TEST(Capture, TheGraphOwnsTheCopyOfAnUpload) {
  emulator::Graph graph;
  emulator::Stream stream{driver_state().primary.data(), &graph};
  preprocess_a_pixel(&stream);
  EXPECT_EQ(graph.objects.size(), 1U);
}

// No other test may use the kernels of these two, which would then be loaded already.
TEST(Failures, AKernelThatDoesNotCompileIsTriedOnceAndNothingIsWritten) {
  const MaxPool op{.kernel_size = {37, 33}, .stride = {1}};
  const TensorSpec input = channels_last(DType::Int32, {1, 4, 40, 40}, kGpu);
  const Plan plan = Plan::forward(op, input, {.kernel = "two_pass"});
  const std::vector<int> source(element_count(input.shape));
  std::vector<int> result(element_count(plan.result().shape));
  std::vector<std::byte> workspace(plan.workspace_bytes());
  const int second_kernel = compiler_state().failing_attempt = compiler_state().attempts + 2;
  driver_state().work.clear();
  for (int call = 0; call < 3; ++call) {
    EXPECT_THROW(
        plan.run({source.data(), result.data()}, {nullptr, workspace.data(), workspace.size()}),
        DeviceError);
  }
  EXPECT_EQ(compiler_state().attempts, second_kernel);
  EXPECT_TRUE(driver_state().work.empty());
}

TEST(Failures, AKernelThatDoesNotLoadIsLoadedLaterWithoutCompilingAgain) {
  const Plan plan = Plan::forward(MaxPool{.rank = 1, .kernel_size = {2}},
                                  contiguous(DType::Int32, {1, 2}, kGpu), {.kernel = "general"});
  const std::array source{3, 5};
  int result = 0;
  const int before = compiler_state().attempts;
  driver_state().is_out_of_memory = true;
  EXPECT_THROW(plan.run({source.data(), &result}), DeviceError);
  driver_state().is_out_of_memory = false;
  plan.run({source.data(), &result});
  EXPECT_EQ(result, 5);
  EXPECT_EQ(compiler_state().attempts, before + 1);
}

std::map<std::string, std::string> facts() {
  const auto list = core::backend_for(DeviceType::Cuda).facts();
  return {list.begin(), list.end()};
}

TEST(OldGpus, AreRefusedAndLeaveTheOthersAvailable) {
  EXPECT_EQ(facts()["CUDA"], "available");
  EXPECT_EQ(facts()["GPU 1"],
            "Emulated (sm_70), unusable: NVRTC 13.0 cannot compile for sm_70; an older NVRTC may");
  const TensorSpec input = contiguous(DType::Float32, {1, 2}, {DeviceType::Cuda, 1});
  const std::array source{3.0F, 5.0F};
  float result = 0;
  EXPECT_THROW(
      Plan::forward(MaxPool{.rank = 1, .kernel_size = {2}}, input).run({source.data(), &result}),
      DeviceError);
  EXPECT_EQ(result, 0);
}

TEST(OldGpus, AloneMakeCudaUnavailable) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, which has not seen the GPUs.
  const auto print_status = [] {
    driver_state().architectures = {60, 60};
    std::cerr << facts()["CUDA"];
    std::_Exit(0);
  };
  EXPECT_EXIT(print_status(), testing::ExitedWithCode(0),
              "^unavailable: NVRTC 13.0 cannot compile for sm_60");
}

}  // namespace
}  // namespace transom::test
