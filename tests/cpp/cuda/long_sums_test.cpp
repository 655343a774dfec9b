// Sums of many terms of one sign, on the emulator. The data is a constant plus small integers, so
// the exact result follows from two sums of integers, which the CPU makes in float64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "core/planned.hpp"
#include "samples.hpp"

namespace transom::test {
namespace {

using core::Planned;

constexpr Device kGpu{DeviceType::Cuda};

template <class T>
std::vector<T> run(const Plan& plan, const std::vector<T>& source, void* indices = nullptr) {
  std::vector<T> result(element_count(plan.result().shape));
  std::vector<std::byte> workspace(plan.workspace_bytes());
  plan.run({source.data(), result.data(), indices}, {nullptr, workspace.data(), workspace.size()});
  return result;
}

Plan plan_of(const Sample& sample, Device device, std::string_view kernel) {
  return Planned::wrap(Planned::make(sample.call(device), kernel));
}

/// The indices of max pooling whose windows all hold the input's middle, which wins.
std::vector<std::int64_t> indices_for(const Sample& sample) {
  if (!sample.call({}).tensors[core::kIndices]) return {};
  const Plan forward = plan_of({"", sample.op, sample.input}, {}, "general");
  std::vector<double> input(element_count(sample.input.shape));
  input[input.size() / 2] = 1;
  std::vector<std::int64_t> indices(element_count(forward.result().shape));
  run(forward, input, indices.data());
  return indices;
}

template <class T>
void check(const Sample& sample) {
  Sample wide = sample;
  wide.input.dtype = DType::Float64;
  std::vector<std::int64_t> indices = indices_for(wide);
  const Plan exact = plan_of(wide, {}, "general");
  const std::size_t size = element_count(exact.source().shape);
  const std::vector<double> taps = run(exact, std::vector<double>(size, 1), indices.data());
  const Plan flexible = plan_of(sample, kGpu, sample.kernel);
  const std::vector<Plan> variants = Planned::of(flexible).variants();

  constexpr auto kConstant = static_cast<T>(288.4);
  for (const unsigned spread : {1, 4}) {
    std::mt19937 engine(spread);
    std::vector<double> steps(size);
    std::ranges::generate(steps, [&] { return engine() % spread; });
    std::vector<T> source(size);
    std::ranges::transform(steps, source.begin(), [](double step) { return kConstant + T(step); });
    const std::vector<double> summed_steps = run(exact, steps, indices.data());
    const std::vector<T> result = run(flexible, source, indices.data());
    for (std::size_t at = 0; at < result.size(); ++at) {
      const double wanted = std::fma(double{kConstant}, taps[at], summed_steps[at]);
      const double bound = 256 * (std::numeric_limits<T>::epsilon() / 2) * wanted;
      ASSERT_LE(std::abs(result[at] - wanted), bound) << "element " << at << " of " << wanted;
    }
    EXPECT_EQ(run(variants.back(), source, indices.data()), result);
  }
}

class LongSums : public testing::TestWithParam<Sample> {};

TEST_P(LongSums, StayWithinTheBound) {
  (GetParam().input.dtype == DType::Float64 ? check<double> : check<float>)(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Emulated, LongSums, testing::ValuesIn(long_sums()));

TEST(ManyBytes, AreAveragedExactlyByInterpolateAndPreprocess) {
  const TensorSpec image = contiguous(DType::UInt8, {1, 600, 600}, kGpu);
  const Interpolate area{.size = {1}, .mode = Mode::Area};
  const Sample sample{"", area, contiguous(DType::UInt8, {1, 1, 600, 600})};
  const Preprocess op{.size = {1, 1}, .mode = Mode::Area, .dtype = DType::UInt8};
  // Means just below, at and just above 200.5 and 201.5.
  for (const int low : {200, 201}) {
    for (const int excess : {-1, 0, 1}) {
      std::vector<std::uint8_t> pixels(element_count(image.shape), low);
      std::fill_n(pixels.begin(), std::ssize(pixels) / 2 + excess, low + 1);
      const int wanted = low + (excess == 0 ? low % 2 : excess > 0 ? 1 : 0);
      for (const auto kernel : plan_of(sample, kGpu, {}).candidates()) {
        EXPECT_EQ(run(plan_of(sample, kGpu, kernel), pixels).front(), wanted) << kernel;
      }
      const std::vector<ConstTensorView> images{{pixels.data(), image}};
      std::vector<std::byte> workspace(preprocess_workspace_bytes(images));
      std::uint8_t mean = 0;
      preprocess(op, images, {&mean, preprocess_output(op, images)},
                 {nullptr, workspace.data(), workspace.size()});
      EXPECT_EQ(mean, wanted);
    }
  }
}

}  // namespace
}  // namespace transom::test
