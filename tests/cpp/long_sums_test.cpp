// Long sums of constant and of offset data. Their roundings do not cancel, as they do around zero.
#include <algorithm>
#include <optional>

#include "core/call.hpp"
#include "core/check.hpp"
#include "cpu/long_sums.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace transom::test {
namespace {

using std::int64_t;

enum class Data { Constant, Offset };

struct Setting {
  DType dtype;
  Data data;
  bool is_channels_last;
};

Array filled(const Dims& shape, Setting setting) {
  Values values(element_count(shape), 0.1);
  if (setting.data == Data::Offset) {
    Random random(0);
    for (double& value : values) value = 288.4 + static_cast<double>(random.between(0, 999)) / 4e4;
  }
  Array array((setting.is_channels_last ? channels_last : contiguous)(setting.dtype, shape, {}));
  array.assign(values);
  return array;
}

std::string describe(const Operator& op, const Dims& shape, Setting setting) {
  return core::concat(name_of(op), ' ', setting.dtype, ' ', shape,
                      setting.data == Data::Offset ? " offset" : " constant",
                      setting.is_channels_last ? " channels-last" : "");
}

void expect_forward(const Operator& op, const Dims& shape, Setting setting) {
  SCOPED_TRACE(describe(op, shape, setting));
  const Array input = filled(shape, setting);
  expect_from_every_kernel(Plan::forward(op, input.spec()), {.source = input.data()},
                           Reference(op, shape, setting.dtype).forward(input.values()));
}

void expect_gradient(const Operator& op, const Dims& shape, Setting setting) {
  SCOPED_TRACE("the gradient of " + describe(op, shape, setting));
  // Every maximum is a tie, so the first input wins all the windows that hold it.
  const Array input = filled(shape, {setting.dtype, Data::Constant, setting.is_channels_last});
  const Plan forward = Plan::forward(op, input.spec());
  std::optional<Array> indices;
  if (forward.indices()) {
    forward.run(
        {input.data(), Array(forward.result()).data(), indices.emplace(*forward.indices()).data()});
  }
  const Array upstream = filled(forward.result().shape, setting);
  expect_from_every_kernel(
      Plan::backward(op, input.spec(), upstream.spec()),
      {.source = upstream.data(), .indices = indices ? indices->data() : nullptr},
      Reference(op, shape, setting.dtype).backward(input.values(), upstream.values()));
}

void in_every_setting(void (*expect)(const Operator&, const Dims&, Setting), const Operator& op,
                      const Dims& shape) {
  for (const bool is_channels_last : {false, true}) {
    if (is_channels_last && shape[1] == 1) continue;
    expect(op, shape, {DType::Float32, Data::Constant, is_channels_last});
    expect(op, shape, {DType::Float32, Data::Offset, is_channels_last});
    expect(op, shape, {DType::Float64, Data::Constant, is_channels_last});
    expect(op, shape, {DType::BFloat16, Data::Offset, is_channels_last});
  }
}

AvgPool average(const Dims& kernel, const Dims& stride) {
  return {.rank = kernel.size(), .kernel_size = kernel, .stride = stride};
}

/// At a stride of 1, with so much padding that every tap reaches every input.
template <class Pool>
Pool fully_padded(const Dims& kernel) {
  Dims margins = kernel;
  for (int axis = 0; axis < kernel.size(); ++axis) --margins[axis];
  return {.rank = kernel.size(),
          .kernel_size = kernel,
          .stride = {1},
          .padding = Padding::per_side(margins, margins)};
}

using LongSums = KernelTest;

TEST_F(LongSums, GlobalAverages) {
  in_every_setting(expect_forward, AdaptiveAvgPool{2, {1}}, {1, 1, 300, 301});
  in_every_setting(expect_forward, AdaptiveAvgPool{2, {1}}, {1, 19, 70, 70});
  in_every_setting(expect_forward, AdaptiveAvgPool{3, {1}}, {1, 128, 11, 11, 11});
  in_every_setting(expect_forward, AdaptiveAvgPool{1, {3}}, {2, 3, 30'001});
}

TEST_F(LongSums, PixelsOfEveryWidthBelowAVector) {
  for (int64_t channels = 2; channels < 16; ++channels) {
    const Array input =
        Random(channels).filled(channels_last(DType::Float32, {2, channels, 1000 + channels}));
    const AdaptiveAvgPool op{1, {3}};
    expect_from_every_kernel(
        Plan::forward(op, input.spec()), {.source = input.data()},
        Reference(op, input.spec().shape, DType::Float32).forward(input.values()));
  }
}

TEST_F(LongSums, WideWindows) {
  in_every_setting(expect_forward, average({3000}, {1}), {1, 16, 3012});
  in_every_setting(expect_forward, average({3000}, {7}), {1, 2, 3200});
  in_every_setting(expect_forward, average({2, 3000}, {1, 1}), {1, 1, 3, 3020});
}

TEST_F(LongSums, TallWindows) {
  in_every_setting(expect_forward, average({3000, 3}, {1, 3}), {1, 1, 3001, 48});
  in_every_setting(expect_forward, average({3000, 2}, {3000, 2}), {1, 1, 3000, 32});
  in_every_setting(expect_forward, average({3000, 1}, {1, 1}), {1, 1, 3012, 16});
}

TEST_F(LongSums, LengthsAroundTheEndsOfBlocks) {
  for (const int64_t taps : {240, 241, 255, 256, 257, 320, 448, 512, 513}) {
    for (const int64_t stride : {int64_t{1}, taps}) {
      expect_forward(average({taps}, {stride}),
                     {1, 16, 2 * taps + 3 - (stride == 1 ? taps / 2 : 0)},
                     {DType::Float32, Data::Offset, true});
    }
    expect_forward(average({16 * taps}, {1}), {1, 5, 16 * taps + 1},
                   {DType::Float32, Data::Offset, false});
  }
}

TEST_F(LongSums, AntialiasedShrinking) {
  const Interpolate op{.size = {1, 16}, .mode = Mode::Bilinear, .antialias = true};
  in_every_setting(expect_forward, op, {1, 1, 8000, 16});
  in_every_setting(expect_forward, op, {1, 2, 1, 30'000});
}

TEST_F(LongSums, GradientsOfEnlarging) {
  for (const Mode mode : {Mode::Nearest, Mode::Bilinear, Mode::Bicubic, Mode::Area}) {
    in_every_setting(expect_gradient, Interpolate{.size = {3000, 16}, .mode = mode}, {1, 1, 1, 16});
    in_every_setting(expect_gradient, Interpolate{.size = {1, 3000}, .mode = mode}, {1, 16, 1, 1});
  }
  in_every_setting(
      expect_gradient,
      Interpolate{.size = {60, 60, 16}, .mode = Mode::Trilinear, .align_corners = true},
      {1, 1, 1, 2, 16});
}

TEST_F(LongSums, GradientsOfOverlappingAverages) {
  in_every_setting(expect_gradient, fully_padded<AvgPool>({3000}), {1, 2, 20});
  in_every_setting(expect_gradient, fully_padded<AvgPool>({2, 3000}), {1, 1, 2, 16});
  in_every_setting(expect_gradient, fully_padded<AvgPool>({3000, 1}), {1, 1, 12, 16});
}

TEST_F(LongSums, GradientsOfMaximaThatShareAWinner) {
  for (const Indices form : {Indices::Flat, Indices::Offsets}) {
    in_every_setting(expect_gradient, AdaptiveMaxPool{2, {60, 60}, form}, {1, 5, 1, 1});
    for (const int64_t side : {15, 22, 55}) {
      auto op = fully_padded<MaxPool>({side, side});
      op.indices = form;
      in_every_setting(expect_gradient, op, {1, 1, 2, 16});
    }
  }
}

TEST_F(LongSums, NoInputHasMoreReadersThanKernelsExpect) {
  Random random(0);
  for (int round = 0; round < rounds(3000); ++round) {
    const Case drawn = random.problem(
        random.choose({Kind::AvgPool, Kind::AdaptiveAvgPool, Kind::Nearest, Kind::Filter}));
    core::WindowProblem problem;
    try {
      problem = std::get<core::WindowProblem>(
          core::window_call(drawn.op, core::Pass::Forward, contiguous(DType::Float32, drawn.shape),
                            nullptr, {})
              .problem);
    } catch (const ArgumentError&) {
      continue;
    }
    problem.pass = core::Pass::Backward;
    for (int axis = 0; axis < 3; ++axis) {
      int64_t most = 0;
      for (int64_t i = 0; i < problem.axes[axis].in; ++i) {
        const auto [first, last] = core::readers(problem.axes[axis], i);
        most = std::max(most, last - first);
      }
      ASSERT_LE(most, cpu::most_terms(problem, axis)) << "round " << round;
    }
  }
}

TEST_F(LongSums, MillionsOfTaps) {
  expect_forward(AdaptiveAvgPool{2, {1}}, {1, 1, 1500, 1500},
                 {DType::Float32, Data::Offset, false});
  expect_forward(AdaptiveAvgPool{1, {1}}, {1, 2, 1'100'000},
                 {DType::Float32, Data::Constant, true});
  expect_gradient(Interpolate{.size = {8, 250'000}}, {1, 1, 1, 1},
                  {DType::Float32, Data::Constant, false});
  expect_gradient(AdaptiveMaxPool{2, {1100, 1000}, Indices::Flat}, {1, 1, 1, 1},
                  {DType::Float64, Data::Constant, false});
}

TEST_F(LongSums, AnInfinityStaysOne) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    Array values(channels_last(dtype, {1, 16, 1000}));
    Values terms(16'000, 1);
    std::fill_n(terms.begin() + 900, 200, HUGE_VAL);
    values.assign(terms);
    const AdaptiveAvgPool mean{1, {1}};
    expect_from_every_kernel(Plan::forward(mean, values.spec()), {.source = values.data()},
                             Reference(mean, {1, 16, 1000}, dtype).forward(terms));
    const AdaptiveMaxPool max{1, {1000}, Indices::Flat};
    const TensorSpec input = channels_last(dtype, {1, 16, 1});
    const Plan gradient = Plan::backward(max, input, values.spec());
    Array indices(*gradient.indices());
    indices.assign(Values(terms.size(), 0));
    expect_from_every_kernel(gradient, {.source = values.data(), .indices = indices.data()},
                             Reference(max, input.shape, dtype).backward(Values(16), terms));
  }
}

}  // namespace
}  // namespace transom::test
