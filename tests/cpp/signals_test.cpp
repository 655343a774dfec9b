// Rows that are long enough for the CPU to cut into pieces, which few random ones are.
#include <cmath>

#include "support/checks.hpp"
#include "support/passes.hpp"

namespace transom::test {
namespace {

using std::int64_t;

class Signals : public KernelTest {
 protected:
  void check(const Operator& op, const Dims& shape) {
    const auto dense = [](DType dtype, const Dims& sizes) { return contiguous(dtype, sizes); };
    expect_both_passes({op, random_.floating_dtype(), shape}, dense, random_);
  }

  Random random_{0};
};

TEST_F(Signals, AreResizedByAnyRatio) {
  for (const int64_t size : {17, 400, 2100, 4500, 9001, 30'011}) {
    const Dims shape{1, 2, random_.between(4200, 4800)};
    check(Interpolate{.size = {size}, .mode = Mode::Linear, .align_corners = random_.one_in(2)},
          shape);
    check(Interpolate{.size = {size}, .mode = random_.choose({Mode::Nearest, Mode::NearestExact})},
          shape);
  }
  check(Interpolate{.scale_factor = {1.7}, .mode = Mode::Linear}, {1, 1, 3001});
}

TEST_F(Signals, MayBeTheRowsOfImages) {
  check(Interpolate{.size = {23, 190}, .mode = Mode::Bilinear}, {2, 3, 23, 70});
  check(Interpolate{.size = {5, 1, 90}, .mode = Mode::Trilinear}, {2, 7, 5, 1, 170});
}

TEST_F(Signals, NanStaysInsideItsWindows) {
  const TensorSpec spec = contiguous(DType::Float32, {1, 1, 40});
  const Interpolate op{.size = {80}, .mode = Mode::Linear};
  Values values(40, 1);
  // The last output has one tap, which is beside the second of these.
  values[2] = values[38] = std::nan("");
  Array input(spec);
  input.assign(values);
  expect_from_every_kernel(Plan::forward(op, spec), {.source = input.data()},
                           Reference(op, spec.shape, spec.dtype).forward(values));
}

TEST_F(Signals, ArePooledBySlidingWindows) {
  for (int round = 0; round < rounds(24) && !HasFailure(); ++round) {
    const int64_t taps = random_.choose({2, 3, 7, 40});
    const Dims stride{random_.choose<int64_t>({1, 2, 3, 4, taps, 50})};
    const Padding padding = Padding::symmetric({random_.between(0, taps / 2)});
    const Dims shape{1, 2, random_.between(2000, 6000)};
    check(MaxPool{.rank = 1,
                  .kernel_size = {taps},
                  .stride = stride,
                  .padding = padding,
                  .dilation = {random_.between(1, 2)},
                  .ceil_mode = random_.one_in(2),
                  .indices = random_.choose({Indices::None, Indices::Flat})},
          shape);
    check(AvgPool{.rank = 1,
                  .kernel_size = {taps},
                  .stride = stride,
                  .padding = padding,
                  .ceil_mode = random_.one_in(2),
                  .count_include_pad = random_.one_in(2)},
          shape);
  }
}

TEST_F(Signals, ArePooledByAdaptiveWindows) {
  for (const int64_t size : {37, 1234, 7001}) {
    check(AdaptiveAvgPool{1, {size}}, {2, 1, 5003});
    check(AdaptiveMaxPool{1, {size}, Indices::Flat}, {2, 1, 5003});
  }
}

}  // namespace
}  // namespace transom::test
