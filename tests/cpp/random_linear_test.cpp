#include <optional>

#include "core/check.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"
#include "transom/calls.hpp"

namespace transom::test {
namespace {

using std::int64_t;
using Linear = KernelTest;

TensorSpec weight_of(DType dtype, int64_t outputs, int64_t features, bool is_transposed) {
  return {dtype, {}, {outputs, features}, is_transposed ? Dims{1, outputs} : Dims{features, 1}};
}

TEST_F(Linear, MatchesTheReference) {
  for (int seed = 0; seed < rounds(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(core::concat("seed ", seed));
    Random random(seed);
    const DType dtype = random.floating_dtype();
    const Dims shape{random.between(1, 3), random.between(1, 13),
                     random.between(0, random.choose({3, 40, 200, 2500}))};
    const int64_t outputs = random.between(1, random.choose({3, 30, 110}));
    const Array input = random.filled(random.layout(dtype, shape, false));
    const Array weight = random.filled(random.layout(dtype, {outputs, shape[2]}, false));
    const Array bias = random.filled(random.layout(dtype, {outputs}, false));
    const bool has_bias = random.one_in(2);
    const TensorSpec result = random.layout(dtype, {shape[0], shape[1], outputs}, true);
    expect_from_every_kernel(
        Plan::linear(input.spec(), weight.spec(), has_bias ? &bias.spec() : nullptr, {&result}),
        {.source = input.data(), .weight = weight.data(), .bias = has_bias ? bias.data() : nullptr},
        reference_linear(input.values(), weight.values(), has_bias ? bias.values() : Values{},
                         shape[0] * shape[1], outputs, dtype));
  }
}

// So many outputs are cut into several jobs.
TEST_F(Linear, TransposedWeightsAndShortRows) {
  for (int seed = 0; seed < rounds(16) && !HasFailure(); ++seed) {
    SCOPED_TRACE(core::concat("seed ", seed));
    Random random(seed);
    const DType dtype = random.floating_dtype();
    const int64_t rows = random.choose({1, 6, 19});
    const int64_t features = random.choose({1, 4, 16, 37});
    const int64_t outputs = random.between(1100, 2300);
    const Array input = random.filled(random.layout(dtype, {rows, features}, false));
    const Array weight = random.filled(weight_of(dtype, outputs, features, seed % 2 == 0));
    const Array bias = random.filled(contiguous(dtype, {outputs}));
    const Plan plan = Plan::linear(input.spec(), weight.spec(), &bias.spec());
    ASSERT_EQ(plan.kernel(), "columnwise");
    expect_from_every_kernel(
        plan, {.source = input.data(), .weight = weight.data(), .bias = bias.data()},
        reference_linear(input.values(), weight.values(), bias.values(), rows, outputs, dtype));
  }
}

TEST_F(Linear, WeightsThatAreStreamedFromMemory) {
  Random random(0);
  const Array weight = random.filled(contiguous(DType::Float32, {1031, 2050}));
  for (const int64_t rows : {1, 2}) {
    const Array input = random.filled(contiguous(DType::Float32, {rows, 2050}));
    const Array result(contiguous(DType::Float32, {rows, 1031}));
    linear(input.view(), weight.view(), nullptr, result.view());
    EXPECT_TRUE(matches(
        result, reference_linear(input.values(), weight.values(), {}, rows, 1031, DType::Float32)));
  }
}

/// A stand-in, except on a processor whose bfloat16 instructions take them for zero, as AMD's do.
TEST_F(Linear, BFloat16KeepsSubnormalNumbers) {
  constexpr int64_t kFeatures = 64;
  // An input, a weight, and then only their product is subnormal.
  for (const auto& [x, w] : {std::pair{0x1p-130, 0x1p20}, {0x1p20, 0x1p-130}, {0x1p-65, 0x1p-65}}) {
    Array input(contiguous(DType::BFloat16, {4, kFeatures}));
    Array weight(contiguous(DType::BFloat16, {12, kFeatures}));
    input.assign(Values(4 * kFeatures, x));
    weight.assign(Values(12 * kFeatures, w));
    expect_from_every_kernel(Plan::linear(input.spec(), weight.spec(), nullptr),
                             {.source = input.data(), .weight = weight.data()},
                             {Values(4 * 12, x * w * kFeatures), {}});
  }
}

TEST_F(Linear, ARowHasTheSameBitsAloneAsInABatch) {
  for (int seed = 0; seed < rounds(30) && !HasFailure(); ++seed) {
    Random random(seed);
    const DType dtype = random.floating_dtype();
    const int64_t rows = random.between(2, 20);
    const int64_t features = random.between(1, random.choose({70, 2500}));
    const int64_t outputs = random.between(1, 90);
    const Array batch = random.filled(contiguous(dtype, {rows, features}));
    const Array weight = random.filled(weight_of(dtype, outputs, features, seed % 2 == 0));
    const Array together(contiguous(dtype, {rows, outputs}));
    linear(batch.view(), weight.view(), nullptr, together.view());
    const Values all = together.values();

    for (int64_t row = 0; row < rows; ++row) {
      const void* start = static_cast<const char*>(batch.data()) + row * features * size_of(dtype);
      const Array alone(contiguous(dtype, {outputs}));
      linear({start, contiguous(dtype, {features})}, weight.view(), nullptr, alone.view());
      const auto first = all.begin() + row * outputs;
      EXPECT_TRUE(matches(alone, {{first, first + outputs}, {}}))
          << "seed " << seed << ", row " << row;
    }
  }
}

}  // namespace
}  // namespace transom::test
