// Views that are large enough for the CPU to repack in several slabs, which few random ones are.
#include <utility>

#include "support/checks.hpp"
#include "support/passes.hpp"

namespace transom::test {
namespace {

using std::int64_t;

TensorSpec transposed(DType dtype, Dims shape) {
  const int last = shape.size() - 1;
  std::swap(shape[last - 1], shape[last]);
  TensorSpec spec = contiguous(dtype, shape);
  std::swap(spec.shape[last - 1], spec.shape[last]);
  std::swap(spec.strides[last - 1], spec.strides[last]);
  return spec;
}

/// Every `step`th column. A step of -1 flips the rows, and one of 0 expands a column.
Layout stepped(int64_t step, bool is_channels_last = false) {
  return [=](DType dtype, const Dims& shape) {
    const int last = shape.size() - 1;
    Dims wide = shape;
    wide[last] *= std::max<int64_t>(step, 1);
    TensorSpec spec = (is_channels_last ? channels_last : contiguous)(dtype, wide, {});
    spec.shape = shape;
    spec.strides[last] *= step;
    return spec;
  };
}

TensorSpec one_value(DType dtype, const Dims& shape) {
  TensorSpec spec = contiguous(dtype, shape);
  for (int axis = 0; axis < shape.size(); ++axis) spec.strides[axis] = 0;
  return spec;
}

class Views : public KernelTest {
 protected:
  void check_each_operator(const Layout& layout, const Dims& shape = {3, 13, 30, 33}) {
    for (const Operator& op : std::initializer_list<Operator>{
             MaxPool{.kernel_size = {2, 3}, .stride = {1, 2}, .indices = Indices::Flat},
             AvgPool{.kernel_size = {2, 1}, .stride = {1}}, AdaptiveAvgPool{2, {1, 1}},
             Interpolate{.size = {25, 41}},
             Interpolate{.size = {33, 21}, .mode = Mode::Bilinear}}) {
      const DType dtype = random_.choose({DType::Float32, DType::Float64, DType::BFloat16});
      expect_both_passes({op, dtype, shape}, layout, random_);
    }
  }

  Random random_{0};
};

TEST_F(Views, Transposed) { check_each_operator(transposed); }
TEST_F(Views, Stepped) { check_each_operator(stepped(2)); }
TEST_F(Views, SteppedPixels) { check_each_operator(stepped(2, true), {13, 3, 30, 33}); }
TEST_F(Views, Flipped) { check_each_operator(stepped(-1)); }
TEST_F(Views, Expanded) { check_each_operator(one_value); }

// The result is planar, so the channels are transposed in slabs of their own.
TEST_F(Views, SignalsWhoseChannelsAreAdjacent) {
  for (const int64_t size : {700, 1300}) {
    expect_both_passes(
        {Interpolate{.size = {size}, .mode = Mode::Linear}, DType::Float64, {2, 37, 900}},
        transposed, random_);
  }
}

TEST_F(Views, EveryStepOfEverySizeOfElementIsCopied) {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Int64}) {
    for (int64_t step = -1; step <= 5; ++step) {
      const Case same_size{Interpolate{.size = {3, 150}}, dtype, {2, 2, 3, 150}};
      expect_both_passes(same_size, stepped(step), random_);
    }
  }
}

TEST_F(Views, PixelsOfEverySizeAreCopied) {
  for (int64_t bytes = 2; bytes <= 65; ++bytes) {
    expect_both_passes({Interpolate{.size = {2, 3}}, DType::UInt8, {1, bytes, 2, 3}},
                       stepped(2, true), random_);
  }
}

TEST_F(Views, AResizeToTheSameSizeIsACopy) {
  const TensorSpec input = channels_last(DType::Float32, {2, 40, 30, 31});
  const Interpolate op{.size = {30, 31}, .mode = Mode::Bicubic};
  EXPECT_EQ(Plan::forward(op, input).kernel(), "copy");
  EXPECT_EQ(Plan::backward(op, input, input).kernel(), "copy");
  expect_both_passes({op, input.dtype, input.shape}, stepped(1, true), random_);
}

}  // namespace
}  // namespace transom::test
