// Resizes that are large enough for the CPU to cut into strips and bands, which few random ones
// are.
#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace transom::test {
namespace {

class Resample : public KernelTest {
 protected:
  void check(const TensorSpec& spec, const Interpolate& op) {
    SCOPED_TRACE(core::concat(spec.dtype, ' ', spec.shape, " to ", op.size, " by ", op.mode));
    const Reference reference(op, spec.shape, spec.dtype);
    const Array input = random_.filled(spec);
    const Plan forward = Plan::forward(op, spec);
    expect_from_every_kernel(forward, {.source = input.data()}, reference.forward(input.values()));
    if (!is_floating(spec.dtype)) return;

    const Array upstream = random_.filled(forward.result());
    const Plan backward = Plan::backward(op, spec, upstream.spec());
    ASSERT_EQ(backward.kernel(), "resample");
    expect_from_every_kernel(backward, {.source = upstream.data()},
                             reference.backward({}, upstream.values()));
  }

  Random random_{0};
};

TEST_F(Resample, LongRows) {
  check(contiguous(DType::Float32, {1, 1, 7, 2101}), {.size = {19, 5003}, .mode = Mode::Bilinear});
  check(contiguous(DType::BFloat16, {1, 1, 21, 6007}), {.size = {5, 1001}, .mode = Mode::Bilinear});
  check(channels_last(DType::Float16, {1, 3, 13, 1999}),
        {.size = {6, 700}, .mode = Mode::Bicubic, .antialias = true});
  check(contiguous(DType::Float32, {1, 1, 2, 5, 4507}),
        {.size = {2, 9, 4099}, .mode = Mode::Trilinear});
}

TEST_F(Resample, LongRowsOfBytes) {
  check(contiguous(DType::UInt8, {1, 1, 17, 20011}), {.size = {4, 9001}, .mode = Mode::Bilinear});
  check(channels_last(DType::UInt8, {1, 3, 9, 4001}),
        {.size = {6, 3001}, .mode = Mode::Bicubic, .antialias = true});
}

// As pixels widen, a load serves two taps of a result and then only one.
TEST_F(Resample, NarrowPixelsOfEverySize) {
  for (std::int64_t channels = 2; channels < 16; ++channels) {
    const DType dtype = random_.choose({DType::Float32, DType::Float16, DType::BFloat16});
    for (const std::int64_t width : {17, 37, 72}) {
      check(channels_last(dtype, {1, channels, 6, 41}),
            {.size = {width / 5, width}, .mode = random_.choose({Mode::Bilinear, Mode::Bicubic})});
    }
  }
}

TEST_F(Resample, WidePixels) {
  check(channels_last(DType::Float32, {1, 133, 9, 23}), {.size = {22, 71}, .mode = Mode::Bilinear});
  // Most of this gradient's strips have no terms.
  check(channels_last(DType::BFloat16, {1, 133, 9, 200}), {.size = {4, 2}, .mode = Mode::Nearest});
}

// Lanes that a shuffle has no tap for hold other elements of the row.
TEST_F(Resample, NanStaysInsideItsWindows) {
  for (const std::int64_t width : {29, 67, 150}) {
    const TensorSpec spec = channels_last(DType::Float32, {1, 3, 8, 67});
    const Interpolate op{.size = {5, width}, .mode = Mode::Bilinear};
    Values values(element_count(spec.shape), 1);
    std::fill_n(values.begin(), 8 * 67, std::nan(""));  // The first channel.
    Array input(spec);
    input.assign(values);
    expect_from_every_kernel(Plan::forward(op, spec), {.source = input.data()},
                             Reference(op, spec.shape, spec.dtype).forward(values));
  }
}

// At an edge a result has one row of taps, where the others have two.
TEST_F(Resample, InfinityAtAnEdgeStaysInfinite) {
  const TensorSpec spec = contiguous(DType::Float32, {1, 1, 9, 64});
  const Interpolate op{.size = {5, 32}, .mode = Mode::Bilinear, .align_corners = true};
  Values values(element_count(spec.shape), 1);
  values.back() = HUGE_VAL;
  Array input(spec);
  input.assign(values);
  const Plan plan = Plan::forward(op, spec);
  const Array output(plan.result());
  plan.run({.source = input.data(), .result = output.data()});
  EXPECT_EQ(output.values().back(), HUGE_VAL);
}

}  // namespace
}  // namespace transom::test
