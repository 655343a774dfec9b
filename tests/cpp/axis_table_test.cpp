// An axis's table: its entries are those of the geometry, whichever results it starts at.
#include "core/axis_table.hpp"

#include <gtest/gtest.h>

#include <map>
#include <tuple>
#include <utility>

#include "core/call.hpp"
#include "support/random.hpp"
#include "transom/error.hpp"

namespace transom::core {
namespace {

using std::int64_t;

WindowProblem problem_of(Reduction reduction, const Axis& width) {
  WindowProblem problem;
  problem.reduction = reduction;
  problem.axes[kWidth] = width;
  return problem;
}

void expect_each_window(const WindowProblem& problem) {
  const int64_t results = problem.result_size(kWidth);
  for (int64_t first = 0; first < results; ++first) {
    const AxisTable table(problem, kWidth, {first, results});
    ASSERT_EQ(std::ssize(table.windows), results - first);
    for (int64_t at = first; at < results; ++at) {
      const AxisWindow& found = table.windows[at - first];
      const AxisWindow wanted = window_of(problem, kWidth, at);
      EXPECT_EQ(std::tie(found.start, found.count, found.label, found.divisor),
                std::tie(wanted.start, wanted.count, wanted.label, wanted.divisor))
          << "result " << at << " from " << first;
    }
  }
}

/// By the positions in the source and in the result.
std::map<std::pair<int64_t, int64_t>, float> weights_of(const WindowProblem& problem) {
  const AxisTable table(problem, kWidth);
  std::map<std::pair<int64_t, int64_t>, float> weights;
  for (int64_t at = 0; at < std::ssize(table.windows); ++at) {
    const AxisWindow& window = table.windows[at];
    for (int64_t t = 0; t < window.count; ++t) {
      weights[{window.start + t, at}] =
          std::get<std::vector<float>>(table.weights)[window.weights + t];
    }
  }
  return weights;
}

TEST(AxisTable, SlidingWindowsAreTheSameFromAnyFirstResult) {
  const Axis padded{.in = 23, .out = 12, .taps = 5, .stride = 2, .pad_before = 2, .pad_after = 2};
  expect_each_window(problem_of(Reduction::Average, padded));
  for (const Indices form : {Indices::Flat, Indices::Offsets}) {
    WindowProblem maximum = problem_of(Reduction::Max, padded);
    maximum.index_form = form;
    expect_each_window(maximum);
  }
}

TEST(AxisTable, WindowsAndReadersAreThoseOfTheGeometry) {
  test::Random random(0);
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    using test::Kind;
    const test::Case drawn =
        random.problem(random.choose({Kind::MaxPool, Kind::AvgPool, Kind::AdaptiveMaxPool,
                                      Kind::AdaptiveAvgPool, Kind::Nearest, Kind::Filter}));
    WindowProblem problem;
    try {
      const TensorSpec input = contiguous(DType::Float32, drawn.shape);
      problem =
          std::get<WindowProblem>(window_call(drawn.op, Pass::Forward, input, nullptr, {}).problem);
    } catch (const ArgumentError&) {
      continue;
    }
    if (problem.result_elements() == 0 ||
        std::max(problem.axes[kWidth].in, problem.axes[kWidth].out) > 100)
      continue;
    SCOPED_TRACE(round);
    expect_each_window(problem);
    problem.pass = Pass::Backward;
    expect_each_window(problem);
  }
}

TEST(AxisTable, AGradientHasTheForwardWeightsTransposed) {
  WindowProblem problem =
      problem_of(Reduction::Resize,
                 {.sampling = Sampling::Cubic, .in = 7, .out = 16, .taps = 4, .scale = 7.0 / 16});
  const auto forward = weights_of(problem);
  problem.pass = Pass::Backward;
  const auto backward = weights_of(problem);
  ASSERT_EQ(backward.size(), forward.size());
  for (const auto& [place, weight] : forward) {
    EXPECT_EQ(backward.at({place.second, place.first}), weight);
  }
}

}  // namespace
}  // namespace transom::core
