// Nearest resizes with enough rows or planes for the CPU to pick them by tables of shuffles.
#include "core/check.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace transom::test {
namespace {

using std::int64_t;

class Nearest : public KernelTest {
 protected:
  void check(const TensorSpec& spec, const Dims& size) {
    const Interpolate op{.size = size, .mode = random_.choose({Mode::Nearest, Mode::NearestExact})};
    SCOPED_TRACE(core::concat(spec.dtype, ' ', spec.shape, " with strides ", spec.strides, " to ",
                              size, " by ", op.mode));
    const Array input = random_.filled(spec);
    expect_from_every_kernel(Plan::forward(op, spec), {.source = input.data()},
                             Reference(op, spec.shape, spec.dtype).forward(input.values()));
  }

  Random random_{0};
};

// A block of the result takes from one shuffle to the most, and then more.
TEST_F(Nearest, ShrinksByEveryFactor) {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32}) {
    for (int64_t factor = 1; factor <= 10; ++factor) {
      check(contiguous(dtype, {1, 1, 2, 67 * factor - 3}), {400, 67});
    }
  }
}

// With few rows a pixel is copied as the next power of two, which at a row's end would overrun.
TEST_F(Nearest, PixelsOfEverySize) {
  for (int64_t bytes = 2; bytes <= 17; ++bytes) {
    for (const int64_t rows : {1, 200}) {
      for (const int64_t width : {1, 13, 29, 70}) {
        check(channels_last(DType::UInt8, {1, bytes, 3, 29}), {rows, width});
      }
    }
  }
}

TEST_F(Nearest, SmallPlanes) {
  for (int round = 0; round < rounds(150); ++round) {
    const DType dtype = random_.choose({DType::UInt8, DType::BFloat16, DType::Float32});
    Dims shape{random_.choose<int64_t>({16, 90}), random_.between(1, 3)};
    Dims size;
    for (int64_t axes = random_.between(1, 3); axes > 0; --axes) {
      shape.push_back(random_.between(1, 8));
      size.push_back(random_.between(1, 8));
    }
    check(random_.layout(dtype, shape, false), size);
  }
}

TEST_F(Nearest, RowsLongerThanATile) {
  check(contiguous(DType::UInt8, {1, 40, 20011}), {9001});
  check(channels_last(DType::UInt8, {1, 3, 2, 5003}), {3, 8209});
}

}  // namespace
}  // namespace transom::test
