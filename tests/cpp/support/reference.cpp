#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/reference_axes.hpp"

namespace transom::test {
namespace {

using std::int64_t;

/// The bound on a sum's error, for each of its terms and each unit of their magnitudes.
double error_per_tap(DType dtype) { return 4 * (dtype == DType::Float64 ? 0x1p-53 : 0x1p-24); }

/// The same for the whole of a window's sum, which stops growing with its terms.
double error_of_sum(double taps, DType dtype) {
  return std::min(taps, 64.0) * error_per_tap(dtype);
}

/// Neumaier's sums, which are about as good as exact ones rounded to float64.
class Sums {
 public:
  explicit Sums(std::size_t count) : sums_(count), errors_(count) {}

  void add(int64_t at, double term) {
    const double before = std::exchange(sums_[at], sums_[at] + term);
    errors_[at] += std::abs(before) >= std::abs(term) ? (before - sums_[at]) + term
                                                      : (term - sums_[at]) + before;
  }

  Values totals() && {
    for (std::size_t at = 0; at < sums_.size(); ++at) {
      if (std::isfinite(sums_[at])) sums_[at] += errors_[at];
    }
    return std::move(sums_);
  }

 private:
  Values sums_;
  Values errors_;
};

double lowest_of(DType dtype) {
  if (is_floating(dtype)) return -HUGE_VAL;
  return dtype < DType::Int8 ? 0 : -std::ldexp(1, 8 * size_of(dtype) - 1);
}

/// Applies an axis, or its transpose, to values that have `inner` elements per position.
template <class Weigh>
Values apply(const ReferenceAxis& axis, bool transposed, int64_t inner, const Values& source,
             const Weigh& weigh) {
  const int64_t out = std::ssize(axis.windows);
  const int64_t lines = std::ssize(source) / inner / (transposed ? out : axis.in);
  Sums result(lines * inner * (transposed ? axis.in : out));
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t o = 0; o < out; ++o) {
      for (const Term& term : axis.windows[o]) {
        const int64_t input = (line * axis.in + term.position) * inner;
        const int64_t output = (line * out + o) * inner;
        const double* from = &source[transposed ? output : input];
        const int64_t to = transposed ? input : output;
        for (int64_t at = 0; at < inner; ++at) result.add(to + at, weigh(term.weight) * from[at]);
      }
    }
  }
  return std::move(result).totals();
}

struct Winner {
  double value = 0;
  int64_t flat = -1;
  int64_t offset = -1;
};

/// Visits the taps of the window at `output` in row-major order.
// NOLINTNEXTLINE(misc-no-recursion): once per axis.
void scan(const std::vector<ReferenceAxis>& axes, const std::vector<int64_t>& output,
          std::size_t axis, Winner place, const double* plane, Winner& best) {
  if (axis == axes.size()) {
    place.value = plane[place.flat];
    if (best.flat < 0 || place.value > best.value || std::isnan(place.value)) best = place;
    return;
  }
  for (const Term& term : axes[axis].windows[output[axis]]) {
    scan(axes, output, axis + 1,
         {0, place.flat * axes[axis].in + term.position, place.offset * axes[axis].taps + term.tap},
         plane, best);
  }
}

}  // namespace

Reference::Reference(const Operator& op, const Dims& input_shape, DType dtype)
    : dtype_(dtype),
      is_max_(std::holds_alternative<MaxPool>(op) || std::holds_alternative<AdaptiveMaxPool>(op)),
      axes_(reference_axes(op, input_shape, dtype)),
      output_shape_(input_shape) {
  if (const auto* resize = std::get_if<Interpolate>(&op)) {
    picks_ = resize->mode == Mode::Nearest || resize->mode == Mode::NearestExact;
    rounds_each_axis_ = dtype == DType::UInt8 && resize->mode != Mode::Area;
  }
  int dim = input_shape.size() - static_cast<int>(axes_.size());
  for (const ReferenceAxis& axis : axes_) output_shape_[dim++] = std::ssize(axis.windows);
}

int64_t Reference::plane_size(bool of_output) const {
  int64_t size = 1;
  for (const ReferenceAxis& axis : axes_) size *= of_output ? std::ssize(axis.windows) : axis.in;
  return size;
}

Values Reference::indices(const Values& input, Indices form) const {
  Values indices;
  std::vector<int64_t> output(axes_.size());
  for (int64_t plane = 0; plane < std::ssize(input); plane += plane_size(false)) {
    for (int64_t at = 0; at < plane_size(true); ++at) {
      int64_t rest = at;
      for (std::size_t axis = axes_.size(); axis-- > 0; rest /= std::ssize(axes_[axis].windows)) {
        output[axis] = rest % std::ssize(axes_[axis].windows);
      }
      Winner best;
      scan(axes_, output, 0, {0, 0, 0}, &input[plane], best);
      indices.push_back(static_cast<double>(form == Indices::Flat ? best.flat : best.offset));
    }
  }
  return indices;
}

Values Reference::select(const Values& input, const Values& values, double otherwise) const {
  Values result = indices(input, Indices::Flat);
  for (int64_t at = 0; at < std::ssize(result); ++at) {
    const int64_t plane = at / plane_size(true) * plane_size(false);
    result[at] = result[at] < 0 ? otherwise : values[plane + static_cast<int64_t>(result[at])];
  }
  return result;
}

Expected Reference::forward(const Values& input) const {
  // Nearest is the maximum of one element.
  if (is_max_ || picks_) return {select(input, input, lowest_of(dtype_)), {}};
  Expected result = sum(input, false);
  if (is_floating(dtype_)) return result;
  // A mean of bytes is a fraction with a small denominator, so this only undoes float64's error.
  for (double& value : result.values) value = std::nearbyint(std::round(value * 0x1p30) * 0x1p-30);
  return {result.values, {}};
}

Expected Reference::backward(const Values& input, const Values& grad_output) const {
  if (!is_max_) return sum(grad_output, true);
  const Values winners = indices(input, Indices::Flat);
  Sums sums(input.size());
  Values slack(input.size());
  Values terms(input.size());
  for (int64_t at = 0; at < std::ssize(winners); ++at) {
    if (winners[at] < 0) continue;
    const int64_t to =
        at / plane_size(true) * plane_size(false) + static_cast<int64_t>(winners[at]);
    sums.add(to, grad_output[at]);
    slack[to] += std::abs(grad_output[at]);
    ++terms[to];
  }
  for (std::size_t at = 0; at < terms.size(); ++at) slack[at] *= error_of_sum(terms[at], dtype_);
  return {std::move(sums).totals(), slack};
}

Expected Reference::sum(const Values& source, bool transposed) const {
  Expected result{source, source};
  for (double& value : result.slack) value = std::abs(value);
  Values terms(source.size(), 1);
  double taps = 1;
  int64_t inner = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    result.values = apply(*axis, transposed, inner, result.values, [](double w) { return w; });
    result.slack =
        apply(*axis, transposed, inner, result.slack, [](double w) { return std::abs(w); });
    terms = apply(*axis, transposed, inner, terms, [](double) { return 1.0; });
    if (rounds_each_axis_) {
      for (double& value : result.values) value = std::clamp(std::floor(value + 0.5), 0.0, 255.0);
    }
    taps *= static_cast<double>(axis->taps);
    inner *= transposed ? axis->in : std::ssize(axis->windows);
  }
  for (std::size_t at = 0; at < terms.size(); ++at) {
    result.slack[at] *= error_of_sum(std::max(terms[at], taps), dtype_);
  }
  return result;
}

Expected reference_linear(const Values& input, const Values& weight, const Values& bias,
                          int64_t rows, int64_t outputs, DType dtype) {
  const int64_t features = std::ssize(weight) / outputs;
  Expected result;
  for (int64_t at = 0; at < rows * outputs; ++at) {
    double sum = bias.empty() ? 0 : bias[at % outputs];
    double magnitude = std::abs(sum);
    for (int64_t k = 0; k < features; ++k) {
      const double term = input[at / outputs * features + k] * weight[at % outputs * features + k];
      sum += term;
      magnitude += std::abs(term);
    }
    result.values.push_back(sum);
    result.slack.push_back(magnitude * static_cast<double>(features + 1) * error_per_tap(dtype));
  }
  return result;
}

}  // namespace transom::test
