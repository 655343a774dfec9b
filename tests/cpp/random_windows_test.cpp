// Seeded pooling and resize problems, forward and backward, against the reference.
#include <array>
#include <optional>

#include "core/check.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace transom::test {
namespace {

Indices index_form_of(const Operator& op) {
  if (const auto* pool = std::get_if<MaxPool>(&op)) return pool->indices;
  const auto* pool = std::get_if<AdaptiveMaxPool>(&op);
  return pool != nullptr ? pool->indices : Indices::None;
}

/// A valid problem that the reference can afford.
Case draw(Random& random, Kind kind) {
  for (;;) {
    const Case drawn = random.problem(kind);
    try {
      const Plan plan = Plan::forward(drawn.op, contiguous(drawn.dtype, drawn.shape));
      const std::int64_t outputs = element_count(plan.result().shape);
      if (outputs > 0 && outputs < 100'000 && plan.flops() < 1'500'000) return drawn;
    } catch (const ArgumentError&) {
      continue;
    }
  }
}

class Trial {
 public:
  /// Draws the problem too, unless one is given.
  Trial(Kind kind, int seed, const std::optional<Case>& given = {})
      : random_(seed),
        is_max_(kind == Kind::MaxPool || kind == Kind::AdaptiveMaxPool),
        case_(given ? *given : draw(random_, kind)),
        reference_(case_.op, case_.shape, case_.dtype),
        // Resizing may spread an infinity through a tap of zero weight, or may not.
        input_(random_.filled(random_.layout(case_.dtype, case_.shape, false),
                              kind != Kind::Filter && random_.one_in(2))) {}

  void run() {
    SCOPED_TRACE(core::concat(name_of(case_.op), ' ', case_.dtype, ' ', case_.shape,
                              " with strides ", input_.spec().strides, " to ",
                              reference_.output_shape()));
    ASSERT_EQ(output_shape(case_.op, case_.shape), reference_.output_shape());
    const Plan standard = Plan::forward(case_.op, input_.spec());
    if (standard.indices()) indices_ = sometimes_other(*standard.indices());
    forward(sometimes_other(standard.result()));
    if (!is_floating(case_.dtype) || (is_max_ && !indices_)) return;

    std::optional<Array> winners;
    if (indices_) winners.emplace(*indices_).assign(expected_indices());
    backward(standard.result(), winners ? winners->data() : nullptr);
    if (winners) select(winners->data());
  }

 private:
  TensorSpec sometimes_other(const TensorSpec& spec) {
    return random_.one_in(4) ? random_.layout(spec.dtype, spec.shape, true) : spec;
  }

  [[nodiscard]] PlanOptions options(const TensorSpec* result) const {
    return {result, indices_ ? &*indices_ : nullptr};
  }

  [[nodiscard]] Values expected_indices() const {
    return reference_.indices(input_.values(), index_form_of(case_.op));
  }

  void forward(const TensorSpec& result) {
    const Values indices = indices_ ? expected_indices() : Values{};
    expect_from_every_kernel(Plan::forward(case_.op, input_.spec(), options(&result)),
                             {.source = input_.data()}, reference_.forward(input_.values()),
                             indices_ ? &indices : nullptr);
  }

  void backward(const TensorSpec& output, void* indices) {
    SCOPED_TRACE("in the gradient");
    const Array upstream = random_.filled(
        random_.one_in(3) ? random_.layout(case_.dtype, output.shape, false) : output);
    const TensorSpec result =
        sometimes_other(Plan::backward(case_.op, input_.spec(), upstream.spec()).result());
    expect_from_every_kernel(
        Plan::backward(case_.op, input_.spec(), upstream.spec(), options(&result)),
        {.source = upstream.data(), .indices = indices},
        reference_.backward(input_.values(), upstream.values()));
  }

  void select(void* indices) {
    SCOPED_TRACE("in the selection");
    const Array tangent = random_.filled(input_.spec());
    expect_from_every_kernel(Plan::select(case_.op, tangent.spec(), options(nullptr)),
                             {.source = tangent.data(), .indices = indices},
                             {reference_.select(input_.values(), tangent.values(), 0), {}});
  }

  Random random_;
  bool is_max_;
  Case case_;
  Reference reference_;
  Array input_;
  std::optional<TensorSpec> indices_;
};

class RandomWindows : public KernelTest {
 protected:
  static void run(Kind kind, int usual_rounds) {
    for (int seed = 0; seed < rounds(usual_rounds) && !HasFailure(); ++seed) {
      SCOPED_TRACE(core::concat("seed ", seed));
      Trial(kind, seed).run();
    }
  }

  /// Both kinds of pooling by one window, with drawn dtypes, layouts and values.
  static void run_window(const Dims& shape, const Dims& kernel, const Dims& stride,
                         const Dims& padding, std::optional<Indices> indices = {}) {
    const int rank = kernel.size();
    for (int seed = 0; seed < rounds(8) && !HasFailure(); ++seed) {
      SCOPED_TRACE(core::concat("seed ", seed));
      Random random(seed);
      const DType dtype = random.choose({DType::Float32, DType::Float16, DType::BFloat16});
      MaxPool max{.rank = rank,
                  .kernel_size = kernel,
                  .stride = stride,
                  .padding = Padding::symmetric(padding)};
      max.indices =
          indices.value_or(std::array{Indices::Flat, Indices::Offsets, Indices::None}[seed % 3]);
      Trial(Kind::MaxPool, seed, Case{max, dtype, shape}).run();
      AvgPool mean{.rank = rank, .kernel_size = kernel, .stride = stride, .padding = max.padding};
      mean.count_include_pad = seed % 2 == 0;
      Trial(Kind::AvgPool, seed, Case{mean, dtype, shape}).run();
    }
  }
};

TEST_F(RandomWindows, MaxPool) { run(Kind::MaxPool, 600); }
TEST_F(RandomWindows, AvgPool) { run(Kind::AvgPool, 300); }
TEST_F(RandomWindows, AdaptiveMaxPool) { run(Kind::AdaptiveMaxPool, 200); }
TEST_F(RandomWindows, AdaptiveAvgPool) { run(Kind::AdaptiveAvgPool, 200); }
TEST_F(RandomWindows, Nearest) { run(Kind::Nearest, 200); }
TEST_F(RandomWindows, Filter) { run(Kind::Filter, 400); }

// Paths that drawn problems seldom reach.
TEST_F(RandomWindows, TallWindowsShareTheirFolds) {
  run_window({1, 2, 150, 37}, {27, 2}, {1, 1}, {13, 1});
}
TEST_F(RandomWindows, SmallWindowsSlideInOnePass) {
  run_window({1, 2, 23, 53}, {3, 3}, {1, 1}, {1, 1});
  run_window({1, 70, 13, 9}, {4, 2}, {1, 1}, {2, 0});
  run_window({1, 32, 11, 270}, {5, 4}, {1, 1}, {1, 2});
}
TEST_F(RandomWindows, TapsAreLookedUpInTwoVectors) {
  run_window({2, 3, 9, 57}, {3, 5}, {2, 2}, {1, 2});
  run_window({1, 5, 4, 5, 23}, {2, 3, 3}, {1, 2, 3}, {1, 1, 0});
  run_window({1, 2, 3, 1999}, {2, 4}, {1, 3}, {0, 2});
  run_window({1, 5, 21001}, {3}, {2}, {1});
}
TEST_F(RandomWindows, InputsClaimTheirGradients) {
  run_window({2, 3, 9, 131}, {3, 3}, {2, 2}, {0, 0}, Indices::Offsets);
  run_window({1, 2, 70, 66}, {2, 5}, {1, 2}, {1, 2}, Indices::Offsets);
  run_window({2, 64, 7, 11}, {3, 2}, {2, 3}, {1, 0}, Indices::Offsets);
  run_window({1, 150, 4, 3, 5}, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, Indices::Offsets);
}
TEST_F(RandomWindows, GradientsAreSummedInStreaks) {
  run_window({1, 2, 270, 37}, {17, 16}, {1, 1}, {8, 3}, Indices::Flat);
  run_window({1, 19, 30, 9}, {21, 5}, {2, 2}, {10, 2}, Indices::Flat);
  run_window({1, 1, 5, 20, 35}, {3, 7, 2}, {1, 1, 1}, {1, 3, 0}, Indices::Flat);
}
TEST_F(RandomWindows, LongWindowsAreFoldedByDoubling) {
  for (const std::int64_t taps : {10, 16, 31, 48, 101}) {
    run_window({1, 3, 900}, {taps}, {1}, {taps / 2});
  }
}
TEST_F(RandomWindows, LongWindowsAreFoldedInLevels) { run_window({1, 2, 1500}, {301}, {1}, {50}); }
TEST_F(RandomWindows, LongRowsAreHalvedInPieces) {
  run_window({1, 1, 2, 16502}, {2, 2}, {2, 2}, {0, 0});
}
TEST_F(RandomWindows, WindowsTileTheInput) {
  run_window({2, 19, 4, 42}, {2, 2}, {2, 2}, {0, 0});
  run_window({1, 70, 6, 20}, {3, 20}, {3, 20}, {0, 0});
}
TEST_F(RandomWindows, PixelsOfManyVectors) { run_window({1, 256, 5, 7}, {3, 3}, {2, 2}, {1, 1}); }
TEST_F(RandomWindows, SheetsAreKeptBetweenSteps) {
  run_window({1, 1, 14, 30, 40}, {3, 3, 2}, {1, 2, 1}, {1, 1, 0});
}

TEST_F(RandomWindows, ADilatedWindowWithATapPerInputIsNotGlobal) {
  const MaxPool op{
      .kernel_size = {3}, .dilation = {2}, .ceil_mode = true, .indices = Indices::Offsets};
  for (int seed = 0; seed < 8 && !HasFailure(); ++seed) {
    Trial(Kind::MaxPool, seed, Case{op, DType::Float32, {1, 64, 3, 3}}).run();
  }
}

}  // namespace
}  // namespace transom::test
