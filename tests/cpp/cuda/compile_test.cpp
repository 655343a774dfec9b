// Compiles a sample of every kernel with the real NVRTC, which needs no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>

#include "cuda/compiler.hpp"
#include "cuda/planner.hpp"
#include "samples.hpp"

namespace transom::test {
namespace {

TEST(Compiler, SaysWhatToInstall) {
  try {
    const cuda::Compiler compiler(12);
    GTEST_SKIP() << "NVRTC " << compiler.version() << " is installed";
  } catch (const DeviceError& error) {
    EXPECT_STREQ(error.what(),
                 "transom: NVRTC was not found (libnvrtc.so.12); install it with "
                 "`pip install nvidia-cuda-nvrtc-cu12`, or set CUDA_HOME");
  }
}

class Compile : public testing::TestWithParam<Sample> {};

TEST_P(Compile, ForAmpereAndHopperWithoutSpills) {
  static const auto compiler = []() -> std::optional<cuda::Compiler> {
    try {
      return cuda::Compiler(13);
    } catch (const DeviceError&) {
      return std::nullopt;
    }
  }();
  if (!compiler) GTEST_SKIP() << "NVRTC is not installed";

  EXPECT_NE(compiler->key("stub", 80), compiler->key("stub", 90));

  const Sample& sample = GetParam();
  const cuda::Planner& planner =
      **std::ranges::find(cuda::kPlanners, sample.kernel, &cuda::Planner::name);
  for (const int architecture : {80, 90}) {
    // With one multiprocessor, a small sample gets the large tiles that are the hardest to compile.
    const auto schedule =
        schedule_of(planner, sample.call({DeviceType::Cuda}).problem, {architecture, 1}, 0);
    for (const cuda::Launch& launch : schedule.value().launches) {
      std::string log;
      EXPECT_FALSE(compiler->compile(launch.stub.source(true, true), architecture, &log).empty());
      // The assembler spills a word or two by choice, to fit more threads; an array would be more.
      std::smatch frame;
      ASSERT_TRUE(std::regex_search(log, frame, std::regex("([0-9]+) bytes stack frame"))) << log;
      EXPECT_LE(std::stoi(frame[1]), 16) << log;
      EXPECT_EQ(log.find("warning"), std::string::npos) << log;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Samples, Compile, testing::ValuesIn(samples()));

}  // namespace
}  // namespace transom::test
