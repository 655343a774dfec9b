// Bad arguments and buffers are refused with a message, before any memory is touched.
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "support/array.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

constexpr std::int64_t kHuge = std::int64_t{1} << 62;

template <class Call>
testing::AssertionResult is_refused(const Call& call, const std::string& words) {
  try {
    call();
  } catch (const ArgumentError& error) {
    if (std::string(error.what()).find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "'" << words << "' is not in: " << error.what();
  }
  return testing::AssertionFailure() << "accepted, though '" << words << "' is wrong";
}

TEST(Errors, NameTheOperatorTheArgumentItsValueAndTheRule) {
  const MaxPool op{.kernel_size = {2}, .stride = {1, 0}};
  EXPECT_TRUE(is_refused(
      [&] {
        output_shape(op, {1, 1, 4, 4});
      },
      "max_pool2d: stride must be greater than zero, got (1, 0)"));
}

TEST(Errors, BadArguments) {
  struct Mistake {
    Operator op;
    std::string words;
    DType dtype = DType::Float32;
  };
  const std::vector<Mistake> mistakes{
      {MaxPool{.kernel_size = {0}}, "kernel_size"},
      {MaxPool{.kernel_size = {2, 2, 2}}, "kernel_size"},
      {MaxPool{.kernel_size = {9}}, "max_pool2d"},
      {MaxPool{.kernel_size = {3}, .padding = Padding::symmetric({2})}, "padding"},
      {MaxPool{.kernel_size = {3}, .padding = Padding::per_side({0}, {3})}, "padding"},
      {MaxPool{.kernel_size = {3}, .padding = {static_cast<Padding::Form>(3)}}, "forms"},
      {MaxPool{.kernel_size = {2}, .dilation = {-1}}, "dilation"},
      {MaxPool{.kernel_size = {kHuge}, .dilation = {kHuge}, .ceil_mode = true}, "max_pool2d"},
      {MaxPool{.rank = 1, .kernel_size = {2}}, "axes"},
      {AvgPool{.kernel_size = {2}, .divisor_override = 0}, "divisor_override"},
      {AvgPool{.kernel_size = {2}}, "int32", DType::Int32},
      {AdaptiveAvgPool{.output_size = {-1}}, "output_size"},
      {AdaptiveMaxPool{.output_size = {kHuge}}, "adaptive_max_pool2d"},
      {Interpolate{}, "exactly one"},
      {Interpolate{.size = {4}, .scale_factor = {2}}, "exactly one"},
      {Interpolate{.size = {-1}}, "size"},
      {Interpolate{.size = {kHuge}}, "interpolate"},
      {Interpolate{.scale_factor = {NAN}}, "scale_factor"},
      {Interpolate{.scale_factor = {1e20}}, "scale_factor"},
      {Interpolate{.size = {4}, .align_corners = true}, "align_corners"},
      {Interpolate{.size = {4}, .antialias = true}, "antialias"},
      {Interpolate{.size = {4}, .mode = Mode::Lanczos}, "antialias"},
      {Interpolate{.size = {4}, .mode = Mode::Trilinear}, "trilinear"},
      {Interpolate{.size = {4}, .mode = Mode::Bilinear}, "int16", DType::Int16},
  };
  for (const Mistake& mistake : mistakes) {
    EXPECT_TRUE(is_refused(
        [&] {
          Plan::forward(mistake.op, contiguous(mistake.dtype, {2, 3, 8, 8}));
        },
        mistake.words));
  }
}

class BadBuffers : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(input_.is_untouched());
    EXPECT_TRUE(output_.is_untouched());
  }

  [[nodiscard]] testing::AssertionResult refuses(const TensorView& output,
                                                 const std::string& words) const {
    return is_refused([&] { forward(op_, input_.view(), output); }, words);
  }

  MaxPool op_{.kernel_size = {2}};
  Array input_{contiguous(DType::Float32, {1, 2, 4, 4})};
  Array output_{contiguous(DType::Float32, {1, 2, 2, 2})};
};

TEST_F(BadBuffers, OutputOfAnotherShapeOrDtype) {
  EXPECT_TRUE(refuses({output_.data(), contiguous(DType::Float32, {1, 2, 2, 1})}, "shape"));
  EXPECT_TRUE(refuses({output_.data(), contiguous(DType::Float16, {1, 2, 2, 2})}, "float16"));
}

TEST_F(BadBuffers, OutputThatOverlapsItselfOrTheInput) {
  TensorSpec repeating = output_.spec();
  repeating.strides[1] = 0;
  EXPECT_TRUE(refuses({output_.data(), repeating}, "out"));
  EXPECT_TRUE(refuses({input_.data(), output_.spec()}, "overlap"));
}

TEST_F(BadBuffers, NullOrMisalignedAddress) {
  EXPECT_TRUE(refuses({nullptr, output_.spec()}, "null"));
  EXPECT_TRUE(refuses({static_cast<char*>(output_.data()) - 1, output_.spec()}, "aligned"));
}

TEST_F(BadBuffers, GradientWithoutIndicesOrOfAnotherShape) {
  EXPECT_TRUE(is_refused([&] { backward(op_, output_.view(), input_.view()); }, "indices"));
  EXPECT_TRUE(
      is_refused([&] { backward(AvgPool{.kernel_size = {3}}, output_.view(), input_.view()); },
                 "grad_output"));
}

TEST_F(BadBuffers, LinearWithMismatchedFeatures) {
  const ConstTensorView weight{input_.data(), contiguous(DType::Float32, {2, 3})};
  EXPECT_TRUE(
      is_refused([&] { linear(input_.view(), weight, nullptr, output_.view()); }, "weight"));
}

TEST_F(BadBuffers, UnknownOrUnsuitableKernel) {
  EXPECT_TRUE(
      is_refused([&] { Plan::forward(op_, input_.spec(), {.kernel = "fastest"}); }, "'general'"));
  EXPECT_TRUE(
      is_refused([&] { Plan::forward(op_, input_.spec(), {.kernel = "nearest"}); }, "cannot run"));
}

}  // namespace
}  // namespace transom::test
