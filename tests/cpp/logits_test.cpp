// The fused operators on the CPU.
#include "support/logits.hpp"

#include "support/checks.hpp"

namespace transom::test {
namespace {

using Logits = KernelTest;

TEST_F(Logits, MatchTheTwoSteps) {
  for (int seed = 0; seed < rounds(150) && !HasFailure(); ++seed) {
    check_logits(random_logit_case(seed), {});
  }
}

TEST_F(Logits, ManyTilesManyClassesAndLongSums) {
  const auto check = [](const Dims& shape, const Dims& size, Mode mode) {
    check_logits({channels_last(DType::Float32, shape), size, {.mode = mode, .ignore_index = 1}},
                 {});
  };
  check({1, 5, 40, 70}, {97, 290}, Mode::Bicubic);
  check({1, 2, 20, 18, 40}, {30, 25, 170}, Mode::Trilinear);
  check({1, 3, 60, 900}, {7, 11}, Mode::Bilinear);
  check({1, 3000, 2, 3}, {5, 18}, Mode::Bilinear);
  check({1, 2, 1, 2}, {400, 500}, Mode::Bilinear);
}

TEST_F(Logits, ABadLabelIsRefusedBeforeAnythingIsWritten) {
  Array input(contiguous(DType::Float32, {1, 2, 1, 1}));
  Array target(contiguous(DType::Int64, {1, 1, 3}));
  const Array loss(contiguous(DType::Float32, {1, 1, 3}));
  input.assign({0, 0});
  for (const double label : {2, -1}) {
    target.assign({0, -100, label});
    EXPECT_THROW(interpolate_cross_entropy({.reduction = LossReduction::None}, input.view(),
                                           target.view(), nullptr, loss.view()),
                 ArgumentError);
    EXPECT_TRUE(loss.is_untouched());
  }
}

TEST_F(Logits, OneShotArgmax) {
  Array input(contiguous(DType::Float32, {1, 2, 2}));
  const Array labels(contiguous(DType::UInt8, {1, 4}));
  input.assign({1, 0, 0, 1});
  interpolate_argmax({.scale_factor = {2}, .mode = Mode::Linear, .dtype = DType::UInt8},
                     input.view(), labels.view());
  EXPECT_EQ(labels.values(), (Values{0, 0, 1, 1}));
}

}  // namespace
}  // namespace transom::test
