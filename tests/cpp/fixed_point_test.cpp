// The short cuts in finding the precision of uint8 weights, against a look at every weight.
#include <gtest/gtest.h>

#include <algorithm>

#include "core/filter.hpp"
#include "core/geometry.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

int shift_from_every_weight(const core::Axis& axis) {
  int shift = 22;
  for (std::int64_t o = 0; o < axis.out; ++o) {
    const core::Filter<double, std::int64_t> filter(axis, o);
    for (std::int64_t t = 0; t < filter.window().count; ++t) {
      while (core::fixed_point_weight(filter.weight(t), shift) >= 1 << 15) --shift;
    }
  }
  return shift;
}

TEST(FixedPointShift, FitsTheLargestAntialiasedWeightOfTheWholeAxis) {
  for (const Mode mode : {Mode::Bilinear, Mode::Bicubic, Mode::Lanczos}) {
    for (const std::int64_t out : {1, 2, 5, 24, 37}) {
      for (std::int64_t in = 1; in < 17 * out + 40; ++in) {
        const Interpolate op{.size = {1, out}, .mode = mode, .antialias = true};
        const core::Axis axis =
            core::resize_geometry("test", op, {1, 1, 1, in}, true).axes[core::kWidth];
        ASSERT_EQ(core::fixed_point_shift("test", axis), shift_from_every_weight(axis))
            << name_of(mode) << " from " << in << " to " << out;
      }
    }
  }
}

TEST(FixedPointShift, IsRefusedForAnAxisThatWouldTakeHoursToScan) {
  const std::int64_t huge = std::int64_t{1} << 40;
  const Interpolate enlarging{.size = {huge}, .mode = Mode::Linear};
  const Interpolate shrinking{.size = {2}, .mode = Mode::Linear, .antialias = true};
  EXPECT_THROW(Plan::forward(enlarging, contiguous(DType::UInt8, {1, 1, 2})), ArgumentError);
  EXPECT_THROW(Plan::forward(shrinking, contiguous(DType::UInt8, {1, 1, huge})), ArgumentError);
}

}  // namespace
}  // namespace transom::test
