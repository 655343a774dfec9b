// Problems that random ones seldom reach.
#include <cmath>

#include "core/check.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using std::int64_t;
using Extremes = KernelTest;

void expect_forward(const Operator& op, const Array& input) {
  const Reference reference(op, input.spec().shape, input.spec().dtype);
  expect_from_every_kernel(Plan::forward(op, input.spec()), {.source = input.data()},
                           reference.forward(input.values()));
}

TEST_F(Extremes, AxesTooLongForAStoredTable) {
  Random random(0);
  const Array input = random.filled(contiguous(DType::Float32, {1, 3, 20'011}));
  for (const Operator& op : std::initializer_list<Operator>{
           AvgPool{.rank = 1, .kernel_size = {3}, .stride = {2}, .padding = Padding::same()},
           AvgPool{.rank = 1, .kernel_size = {40}, .stride = {3}},
           AdaptiveAvgPool{.rank = 1, .output_size = {3}}, Interpolate{.scale_factor = {1.3}},
           Interpolate{.scale_factor = {1.3}, .mode = Mode::Linear},
           Interpolate{.size = {37}, .mode = Mode::Linear, .antialias = true}}) {
    SCOPED_TRACE(name_of(op));
    expect_forward(op, input);
    const Reference reference(op, input.spec().shape, DType::Float32);
    const Array upstream = random.filled(contiguous(DType::Float32, reference.output_shape()));
    expect_from_every_kernel(Plan::backward(op, input.spec(), upstream.spec()),
                             {.source = upstream.data()},
                             reference.backward({}, upstream.values()));
  }
}

TEST_F(Extremes, EveryHalfPrecisionValueIsReadAndRoundedAsIeeeSays) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    // The mean of neighbouring values is a tie, which must go to the even one.
    const Array input(contiguous(dtype, {1, 1, 1 << 16}));
    auto* bits = static_cast<std::uint16_t*>(input.data());
    for (int at = 0; at < 1 << 16; ++at) bits[at] = static_cast<std::uint16_t>(at);
    const Values values = input.values();
    Values means;
    for (std::size_t at = 0; at + 1 < values.size(); ++at) {
      const double sum = static_cast<float>(values[at]) + static_cast<float>(values[at + 1]);
      means.push_back(std::isfinite(sum) ? values[at + at % 2] : sum);
    }
    const AvgPool op{.rank = 1, .kernel_size = {2}, .stride = {1}};
    const Plan plan = Plan::forward(op, input.spec());
    const Array output(plan.result());
    plan.run({.source = input.data(), .result = output.data()});
    EXPECT_TRUE(matches(output, {means, {}})) << dtype;
    expect_forward(MaxPool{.rank = 1, .kernel_size = {2}, .stride = {1}}, input);
  }
}

TEST_F(Extremes, ANanReachesOnlyTheResizeWindowsThatHoldIt) {
  for (int seed = 0; seed < rounds(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(core::concat("seed ", seed));
    Random random(seed);
    const Dims shape{1, random.choose({1, 3, 20}), random.between(2, 12), random.between(2, 70)};
    const Interpolate op{.size = {random.between(1, 12), random.between(1, 90)},
                         .mode = random.choose({Mode::Bilinear, Mode::Bicubic}),
                         .antialias = random.one_in(2)};
    Array input =
        random.filled((random.one_in(2) ? contiguous : channels_last)(DType::Float32, shape, {}));
    Values values = input.values();
    values[random.between(0, element_count(shape) - 1)] = NAN;
    input.assign(values);
    const Plan plan = Plan::forward(op, input.spec());
    const Array output(plan.result());
    plan.run({.source = input.data(), .result = output.data()});
    const Values allowed = Reference(op, shape, DType::Float32).forward(values).values;
    const Values actual = output.values();
    for (std::size_t at = 0; at < actual.size(); ++at) {
      ASSERT_TRUE(!std::isnan(actual[at]) || std::isnan(allowed[at])) << "element " << at;
    }
  }
}

TEST_F(Extremes, WildIndicesWriteNothingOutsideTheGradient) {
  for (int seed = 0; seed < rounds(60); ++seed) {
    Random random(seed);
    const MaxPool op{.kernel_size = {random.choose({2, 3, 17})},
                     .stride = {random.between(1, 3)},
                     .indices = random.choose({Indices::Flat, Indices::Offsets})};
    const TensorSpec input = random.layout(random.floating_dtype(), {2, 3, 20, 23}, true);
    const Plan forward = Plan::forward(op, input);
    const Array upstream = random.filled(forward.result());
    Array indices = random.filled(*forward.indices());
    Values values = indices.values();
    for (double& index : values)
      index = random.one_in(2) ? index : static_cast<double>(random.between(-600, 600));
    indices.assign(values);
    const Plan chosen = Plan::backward(op, input, upstream.spec(), {.result = &input});
    for (const std::string_view kernel : chosen.candidates()) {
      const Array gradient = random.array(input);
      Plan::backward(op, input, upstream.spec(), {.result = &input, .kernel = kernel})
          .run({upstream.data(), gradient.data(), indices.data()});
      EXPECT_TRUE(gradient.has_intact_gaps()) << kernel << ", seed " << seed;
    }
    const Array tangent = random.filled(input);
    const Array selected = random.array(forward.result());
    Plan::select(op, input).run({tangent.data(), selected.data(), indices.data()});
    EXPECT_TRUE(selected.has_intact_gaps()) << "seed " << seed;
  }
}

TEST_F(Extremes, AWindowWhollyInPaddingGivesTheLowestValue) {
  const MaxPool op{.kernel_size = {3},
                   .stride = {6},
                   .padding = Padding::symmetric({1}),
                   .dilation = {2},
                   .ceil_mode = true,
                   .indices = Indices::Flat};
  const Array input = Random(0).filled(contiguous(DType::Float32, {1, 2, 1, 8}));
  const Values nowhere(4, -1);
  expect_from_every_kernel(Plan::forward(op, input.spec()), {.source = input.data()},
                           {Values(4, -HUGE_VAL), {}}, &nowhere);
}

}  // namespace
}  // namespace transom::test
