#include "support/logits.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.hpp"
#include "core/planned.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace transom::test {
namespace {

using std::int64_t;

struct TwoSteps {
  Values losses;
  Values gradient;  // Of the resized logits.
};

/// The classes of each pixel of resized logits.
class Logits {
 public:
  Logits(Values values, const Dims& shape)
      : values_(std::move(values)),
        classes_(shape[1]),
        plane_(element_count(Dims(shape.begin() + 2, shape.end()))) {}

  [[nodiscard]] Values at(int64_t pixel) const {
    Values logits;
    for (int64_t c = 0; c < classes_; ++c) logits.push_back(values_[place(pixel, c)]);
    return logits;
  }

  [[nodiscard]] TwoSteps cross_entropy(const InterpolateCrossEntropy& op, const Values& labels,
                                       const Values& weights, const Values& incoming) const {
    const auto is_ignored = [&](double label) {
      return label == static_cast<double>(op.ignore_index);
    };
    double total = 0;
    for (const double label : labels) {
      total += is_ignored(label) ? 0 : weights[static_cast<std::size_t>(label)];
    }
    const double divisor = op.reduction == LossReduction::Mean ? total : 1;
    TwoSteps result{Values(labels.size()), Values(values_.size())};
    for (int64_t pixel = 0; pixel < std::ssize(labels); ++pixel) {
      if (is_ignored(labels[pixel])) continue;
      const Values logs = log_softmax(at(pixel));
      Values shares;
      for (int64_t c = 0; c < classes_; ++c) {
        const double own = static_cast<double>(c) == labels[pixel] ? 1 - op.label_smoothing : 0;
        shares.push_back(weights[c] * (own + op.label_smoothing / static_cast<double>(classes_)));
        result.losses[pixel] -= shares[c] * logs[c];
      }
      const double all = std::reduce(shares.begin(), shares.end());
      const double scale = incoming[incoming.size() == 1 ? 0 : pixel] / divisor;
      for (int64_t c = 0; c < classes_; ++c) {
        result.gradient[place(pixel, c)] = scale * (all * std::exp(logs[c]) - shares[c]);
      }
    }
    if (op.reduction != LossReduction::None) {
      result.losses = {std::reduce(result.losses.begin(), result.losses.end()) / divisor};
    }
    return result;
  }

 private:
  [[nodiscard]] int64_t place(int64_t pixel, int64_t c) const {
    return (pixel / plane_ * classes_ + c) * plane_ + pixel % plane_;
  }

  static Values log_softmax(Values logits) {
    const double largest = std::ranges::max(logits);
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit - largest);
    for (double& logit : logits) logit = logit - largest - std::log(sum);
    return logits;
  }

  Values values_;
  int64_t classes_;
  int64_t plane_;
};

Expected within(Values values, double share, double least) {
  double largest = least;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  Values slack(values.size(), share * largest);
  return {std::move(values), std::move(slack)};
}

Array run(const Plan& plan, Buffers buffers, bool repeats) {
  const auto once = [&](const Plan& variant, Context context) {
    const Array result(plan.result());
    const auto doubles = static_cast<int64_t>(variant.workspace_bytes() + 15) / 16 * 2;
    const Array workspace(contiguous(DType::Float64, {doubles}));
    context.workspace = workspace.data();
    context.workspace_bytes = variant.workspace_bytes();
    buffers.result = result.data();
    variant.run(buffers, context);
    return result;
  };
  const Array result = once(plan, {});
  for (const Plan& variant : repeats ? core::Planned::of(plan).variants() : std::vector<Plan>{}) {
    EXPECT_TRUE(matches(once(variant, pretend_threads(5)), {result.values(), {}}));
  }
  return result;
}

void check_argmax(const Array& labels, const Logits& logits, double tolerance) {
  ASSERT_TRUE(labels.has_intact_gaps());
  const Values classes = labels.values();
  for (int64_t pixel = 0; pixel < std::ssize(classes); ++pixel) {
    const Values all = logits.at(pixel);
    ASSERT_GE(all.at(static_cast<std::size_t>(classes[pixel])), std::ranges::max(all) - tolerance)
        << "at pixel " << pixel;
  }
}

}  // namespace

LogitCase random_logit_case(std::uint64_t seed) {
  Random random(seed);
  const auto rank = random.choose({1, 2, 2, 2, 3});
  Dims shape{random.between(1, 2), random.between(1, random.choose({3, 20, 70}))};
  LogitCase problem{.input = {}, .size = {}, .seed = seed};
  const int64_t most = rank == 1 ? 300 : rank == 2 ? 20 : 6;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t in = random.between(1, random.choose<int64_t>({3, most, most}));
    shape.push_back(in);
    problem.size.push_back(random.one_in(3) ? in * random.between(1, 4)
                                            : random.between(1, 3 * most));
  }
  problem.input = random.layout(random.floating_dtype(), shape, false);
  const Mode linear = rank == 1 ? Mode::Linear : rank == 2 ? Mode::Bilinear : Mode::Trilinear;
  InterpolateCrossEntropy& op = problem.op;
  op.mode = random.choose(
      {Mode::Nearest, Mode::NearestExact, linear, linear, rank == 2 ? Mode::Bicubic : linear});
  if (op.mode != Mode::Nearest && op.mode != Mode::NearestExact)
    op.align_corners = random.one_in(2);
  op.ignore_index = random.choose({0, 255});
  op.reduction = random.choose({LossReduction::None, LossReduction::Mean, LossReduction::Sum});
  op.label_smoothing = random.choose({0.0, 0.0, 0.25, 1.0});
  return problem;
}

void check_logits(const LogitCase& problem, Device device, bool repeats) {
  InterpolateCrossEntropy op = problem.op;
  op.keeps_statistics = true;
  const Dims& shape = problem.input.shape;
  const DType dtype = problem.input.dtype;
  SCOPED_TRACE(
      core::concat("seed ", problem.seed, ": ", dtype, shape, " to ", problem.size, op.mode));
  const DType real = dtype == DType::Float64 ? dtype : DType::Float32;
  const double tolerance = dtype == DType::Float64 ? 1e-12 : 1e-5;
  Random random(problem.seed);
  const auto placed = [&](TensorSpec spec) {
    spec.device = device;
    return spec;
  };
  const auto drawn = [&](const TensorSpec& spec, int64_t low, int64_t high, double step) {
    Array array = random.array(placed(spec));
    Values values(element_count(spec.shape));
    for (double& value : values) value = step * static_cast<double>(random.between(low, high));
    array.assign(values);
    return array;
  };
  Dims pixels{shape[0]};
  for (const int64_t size : problem.size) pixels.push_back(size);

  const Array input = drawn(problem.input, -4000, 4000, 1e-3);
  const Reference resize(
      Interpolate{.size = problem.size, .mode = op.mode, .align_corners = op.align_corners}, shape,
      real);
  const Logits logits(resize.forward(input.values()).values, resize.output_shape());

  const DType label =
      shape[1] > 255 ? DType::Int32 : random.choose({DType::Int64, DType::Int32, DType::UInt8});
  const TensorSpec classes = placed(random.layout(label, pixels, true));
  const InterpolateArgmax argmax{problem.size, {}, op.mode, op.align_corners, label};
  check_argmax(run(Plan::argmax(argmax, input.spec(), {&classes}), {input.data()}, repeats), logits,
               tolerance);

  Array target = drawn(random.layout(label, pixels, false), 0, shape[1] - 1, 1);
  Values labels = target.values();
  for (double& each : labels) each = random.one_in(9) ? static_cast<double>(op.ignore_index) : each;
  target.assign(labels);
  const bool has_weight = random.one_in(2);
  const Array weight = drawn(contiguous(real, {shape[1]}), has_weight ? 1 : 8, 8, 0.125);
  const Dims losses = op.reduction == LossReduction::None ? pixels : Dims{};
  const auto like_the_loss = [&](bool is_written) {
    return placed(losses.empty() ? contiguous(real, {}) : random.layout(real, losses, is_written));
  };
  const Array incoming = drawn(like_the_loss(false), 1, 8, -0.125);
  const TwoSteps expected =
      logits.cross_entropy(op, target.values(), weight.values(), incoming.values());

  const TensorSpec* weights = has_weight ? &weight.spec() : nullptr;
  const TensorSpec loss = like_the_loss(true);
  const Plan forward = Plan::cross_entropy(op, input.spec(), target.spec(), weights, {&loss});
  const Array statistics(forward.statistics().value());
  const Buffers buffers{.source = input.data(),
                        .weight = weight.data(),
                        .target = target.data(),
                        .statistics = statistics.data(),
                        .grad_output = incoming.data()};
  EXPECT_TRUE(matches(run(forward, buffers, repeats), within(expected.losses, tolerance, 1)));

  const TensorSpec gradient = placed(random.layout(dtype, shape, true));
  const Plan backward = Plan::cross_entropy_backward(op, input.spec(), target.spec(), weights,
                                                     incoming.spec(), {&gradient});
  // One class has a gradient of zero, from terms that cancel.
  EXPECT_TRUE(
      matches(run(backward, buffers, repeats), within(resize.backward({}, expected.gradient).values,
                                                      10 * tolerance, shape[1] == 1 ? 1 : 0)));
}

}  // namespace transom::test
