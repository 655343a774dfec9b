// Compiles a sample of every kernel with the real NVRTC, which needs no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>
#include <tuple>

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

const std::optional<cuda::Compiler>& installed_compiler() {
  static const auto compiler = []() -> std::optional<cuda::Compiler> {
    try {
      return cuda::Compiler(13);
    } catch (const DeviceError&) {
      return std::nullopt;
    }
  }();
  return compiler;
}

// This stands in for running on each GPU. Only NVRTC 12 knows those before compute capability 7.5.
TEST(Compiler, CompilesTheIntrinsicsForEveryArchitectureThatItKnows) {
  const auto& compiler = installed_compiler();
  if (!compiler) GTEST_SKIP() << "NVRTC is not installed";

  const auto small = [](DType dtype) { return channels_last(dtype, {1, 4, 8, 8}); };
  const Interpolate shrinking{.size = {2}, .mode = Mode::Bicubic, .antialias = true};
  const std::array samples{
      Sample{"", {}, contiguous(DType::Float32, {1, 64}), false, 8},
      Sample{"", {}, contiguous(DType::Float16, {1, 64}), false, 8},
      Sample{"", MaxPool{.kernel_size = {2}, .stride = {1}}, small(DType::BFloat16)},
      Sample{"", MaxPool{.kernel_size = {2}, .indices = Indices::Offsets}, small(DType::Float16),
             true},
      Sample{"", shrinking, channels_last(DType::UInt8, {1, 1, 16, 16})}};
  for (const int architecture : compiler->architectures()) {
    for (const Sample& sample : samples) {
      const cuda::Hardware hardware{architecture, 132};
      const core::Problem problem = sample.call({DeviceType::Cuda}).problem;
      const auto schedule = choice_for(problem, hardware).build(problem, hardware, 0);
      const std::string source = schedule.value().launches.front().stub.source();
      EXPECT_NO_THROW(std::ignore = compiler->compile(source, architecture))
          << "sm_" << architecture;
    }
  }
}

// Left to itself, the assembler gives both comparisons the same code.
TEST(Compiler, TellsAClampThatMetItsBoundFromOneThatDidNot) {
  const auto& compiler = installed_compiler();
  if (!compiler) GTEST_SKIP() << "NVRTC is not installed";

  const std::string kernel = R"(
    extern "C" __global__ void clamp(int* data, int bound) {
      asm("{ .reg .pred p; min.s32 %0, %2, %3; max.s32 %0, %0, 0;"
          "  setp.eq.s32 p, %0, OPERAND; selp.s32 %1, 7, 9, p; }"
          : "=r"(data[0]), "=r"(data[1]) : "r"(data[2]), "r"(bound));
    })";
  const auto compared_with = [&](const char* operand) {
    return compiler->compile(std::regex_replace(kernel, std::regex("OPERAND"), operand), 90);
  };
  EXPECT_TRUE(compared_with("%2") != compared_with("%3"));
}

void expect_no_spills(const cuda::Schedule& schedule, int architecture) {
  for (const cuda::Launch& launch : schedule.launches) {
    std::string log;
    EXPECT_FALSE(installed_compiler()->compile(launch.stub.source(), architecture, &log).empty());
    // The assembler spills a word or two by choice, to fit more threads; an array would be more.
    std::smatch frame;
    ASSERT_TRUE(std::regex_search(log, frame, std::regex("([0-9]+) bytes stack frame"))) << log;
    EXPECT_LE(std::stoi(frame[1]), 16) << log;
    EXPECT_EQ(log.find("warning"), std::string::npos) << log;
  }
}

TEST(Compiler, CompilesTheFusedOperatorsWithoutSpills) {
  if (!installed_compiler()) GTEST_SKIP() << "NVRTC is not installed";
  constexpr Device kGpu{DeviceType::Cuda};
  const TensorSpec incoming = contiguous(DType::Float32, {}, kGpu);
  for (const Mode mode : {Mode::Bilinear, Mode::Bicubic}) {
    const TensorSpec input = contiguous(DType::BFloat16, {1, 19, 8, 8}, kGpu);
    const TensorSpec target = contiguous(DType::Int64, {1, 64, 64}, kGpu);
    const InterpolateCrossEntropy op{.mode = mode, .label_smoothing = 0.1};
    for (const core::Call& call :
         {core::argmax_call({.size = {64}, .mode = mode}, input, {}),
          core::cross_entropy_call(op, input, target, nullptr, nullptr, {}),
          core::cross_entropy_call(op, input, target, nullptr, &incoming, {})}) {
      expect_no_spills(cuda::kLogitColumns.build(call.problem, {90, 132}, 0).value(), 90);
    }
  }
}

TEST(Compiler, CompilesPreprocessWithoutSpills) {
  if (!installed_compiler()) GTEST_SKIP() << "NVRTC is not installed";
  using core::Sampling;
  for (const auto& [sampling, dtype] :
       {std::pair{Sampling::SmoothLinear, DType::Float32}, {Sampling::Nearest, DType::Int64}}) {
    const core::Axis axis{
        .sampling = sampling, .precise = 1, .in = 64, .out = 32, .taps = 5, .scale = 2};
    const core::Image image{nullptr, {0, 1, 2}, 192, 3, axis, axis, 0, 0, {0, 0, 32, 32}};
    const core::ImageBatch batch{
        {DeviceType::Cuda}, dtype, {1, 3, 32, 32}, {3072, 1024, 32, 1}, {image}};
    expect_no_spills(cuda::kPreprocess.build(batch, {90, 132}, 0).value(), 90);
  }
}

class Compile : public testing::TestWithParam<Sample> {};

TEST_P(Compile, ForAmpereAndHopperWithoutSpills) {
  const auto& compiler = installed_compiler();
  if (!compiler) GTEST_SKIP() << "NVRTC is not installed";

  EXPECT_NE(compiler->key("stub", 80), compiler->key("stub", 90));

  const Sample& sample = GetParam();
  const cuda::Planner& planner =
      *std::ranges::find(cuda::planners(), sample.kernel, &cuda::Planner::name);
  for (const auto& [architecture, variant] : {std::pair{80, 0}, {90, 0}, {90, cuda::kFlexible}}) {
    // With one multiprocessor, a small sample gets the large tiles that are the hardest to compile.
    const auto schedule =
        planner.build(sample.call({DeviceType::Cuda}).problem, {architecture, 1}, variant);
    expect_no_spills(schedule.value(), architecture);
  }
}

INSTANTIATE_TEST_SUITE_P(Samples, Compile, testing::ValuesIn(samples()));
INSTANTIATE_TEST_SUITE_P(LongSums, Compile, testing::ValuesIn(long_sums()));

}  // namespace
}  // namespace transom::test
