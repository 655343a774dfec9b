#include <cmath>
#include <vector>

#include "core/check.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"
#include "transom/preprocess.hpp"

namespace transom::test {
namespace {

using std::int64_t;
using Preprocessing = KernelTest;

/// Appends one image's result: resized, cropped, and normalised.
void append_expected(const Preprocess& op, const Array& image, Expected& expected) {
  const Dims& shape = image.spec().shape;
  const int64_t shorter = std::min(shape[1], shape[2]);
  const Dims size = op.size.size() == 2
                        ? op.size
                        : Dims{op.size[0] * shape[1] / shorter, op.size[0] * shape[2] / shorter};
  const Interpolate resize{.size = size, .mode = op.mode, .antialias = *op.antialias};
  const Values pixels = Reference(resize, {1, shape[0], shape[1], shape[2]}, DType::UInt8)
                            .forward(image.values())
                            .values;
  const auto margin = [&](int axis) {
    return std::llrint(static_cast<double>(size[axis] - op.crop[axis]) / 2);
  };
  for (int64_t channel = 0; channel < shape[0]; ++channel) {
    for (int64_t y = margin(0); y < margin(0) + op.crop[0]; ++y) {
      for (int64_t x = margin(1); x < margin(1) + op.crop[1]; ++x) {
        double value = pixels[(channel * size[0] + y) * size[1] + x];
        if (op.dtype != DType::UInt8) {
          expected.slack.push_back((value / 255 + op.mean[channel]) / op.std[channel] * 0x1p-23);
          value = (value / 255 - op.mean[channel]) / op.std[channel];
        }
        expected.values.push_back(value);
      }
    }
  }
}

Preprocess draw(Random& random, int64_t channels) {
  Preprocess op;
  op.size = {random.between(1, random.one_in(6) ? 150 : 40)};
  op.crop = {random.between(1, op.size[0]), random.between(1, op.size[0])};
  if (random.one_in(2)) op.size.push_back(random.between(op.crop[1], 160));
  op.mode =
      random.choose({Mode::Bilinear, Mode::Bicubic, Mode::Lanczos, Mode::Nearest, Mode::Area});
  op.antialias = op.mode == Mode::Lanczos ||
                 ((op.mode == Mode::Bilinear || op.mode == Mode::Bicubic) && random.one_in(2));
  op.dtype = random.one_in(3) ? DType::UInt8 : random.floating_dtype();
  op.channels_last = random.one_in(2);
  for (int64_t channel = 0; channel < channels && op.dtype != DType::UInt8; ++channel) {
    op.mean.push_back(static_cast<double>(random.between(0, 100)) / 100);
    op.std.push_back(static_cast<double>(random.between(10, 100)) / 100);
  }
  return op;
}

TEST_F(Preprocessing, MatchesResizeThenCropThenNormalise) {
  for (int seed = 0; seed < rounds(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE(core::concat("seed ", seed));
    Random random(seed);
    const int64_t channels = random.between(1, 4);
    const Preprocess op = draw(random, channels);
    std::vector<Array> images;
    std::vector<ConstTensorView> views;
    Expected expected;
    for (int64_t left = random.between(1, 3); left > 0; --left) {
      const int64_t height = random.between(1, 150);
      const Dims shape{channels, height, random.between(height / 2 + 1, 2 * height)};
      TensorSpec spec = random.layout(DType::UInt8, shape, false);
      if (random.one_in(2)) spec.strides = {1, (shape[2] + 1) * channels, channels};
      images.push_back(random.filled(spec));
      views.emplace_back(images.back().view());
      append_expected(op, images.back(), expected);
    }
    for (const Context& context : {Context{}, pretend_threads(7)}) {
      const Array output = random.array(preprocess_output(op, views));
      preprocess(op, views, output.view(), context);
      EXPECT_TRUE(matches(output, expected));
    }
  }
}

TEST_F(Preprocessing, TheAreaOfManyPixelsIsRoundedExactly) {
  // Each channel's mean is one pixel's worth below a half, on it, or above it.
  const Dims shape{3, 600, 700};
  const int64_t pixels = shape[1] * shape[2];
  Values values;
  for (int64_t channel = 0; channel < 3; ++channel) {
    values.insert(values.end(), pixels / 2 + 1 - channel, 253);
    values.insert(values.end(), pixels / 2 - 1 + channel, 254);
  }
  const Expected means{{253, 254, 254}, {}};
  for (const Dims& strides : {Dims{pixels, shape[2], 1}, Dims{1, 3 * shape[2], 3}}) {
    Array image({DType::UInt8, {}, shape, strides});
    image.assign(values);
    const std::array<ConstTensorView, 1> views{image.view()};
    const Preprocess op{.size = {1, 1}, .mode = Mode::Area, .dtype = DType::UInt8};
    const Array output(preprocess_output(op, views));
    preprocess(op, views, output.view());
    EXPECT_TRUE(matches(output, means));
    const TensorSpec batch{DType::UInt8,
                           {},
                           {1, 3, shape[1], shape[2]},
                           {3 * pixels, strides[0], strides[1], strides[2]}};
    expect_from_every_kernel(Plan::forward(Interpolate{.size = {1}, .mode = Mode::Area}, batch),
                             {.source = image.data()}, means);
  }
}

}  // namespace
}  // namespace transom::test
