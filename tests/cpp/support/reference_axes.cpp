#include "support/reference_axes.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

namespace transom::test {
namespace {

using std::int64_t;

template <class T>
T entry(const SmallList<T>& list, int axis) {
  return list[list.size() == 1 ? 0 : axis];
}

template <class Pool>
ReferenceAxis sliding_axis(const Pool& op, int axis, int64_t in) {
  const int64_t kernel = entry(op.kernel_size, axis);
  const int64_t stride = op.stride.empty() ? kernel : entry(op.stride, axis);
  int64_t dilation = 1;
  if constexpr (std::is_same_v<Pool, MaxPool>) dilation = entry(op.dilation, axis);
  const int64_t span = (kernel - 1) * dilation + 1;
  int64_t before = entry(op.padding.before, axis);
  int64_t after = entry(op.padding.after, axis);
  int64_t out = (in + before + after - span + (op.ceil_mode ? stride - 1 : 0)) / stride + 1;
  if (op.ceil_mode && (out - 1) * stride >= in + before) --out;
  if (op.padding.form == Padding::Form::Same) {
    out = (in + stride - 1) / stride;
    const int64_t total = std::max<int64_t>((out - 1) * stride + span - in, 0);
    before = total / 2;
    after = total - before;
  }

  ReferenceAxis result{in, kernel, std::vector<std::vector<Term>>(out)};
  for (int64_t o = 0; o < out; ++o) {
    std::vector<Term>& window = result.windows[o];
    const int64_t origin = o * stride - before;
    for (int64_t tap = 0; tap < kernel; ++tap) {
      const int64_t position = origin + tap * dilation;
      if (position >= 0 && position < in) window.push_back({position, 1, tap});
    }
    if constexpr (std::is_same_v<Pool, AvgPool>) {
      int64_t divisor =
          op.count_include_pad ? std::min(kernel, in + after - origin) : std::ssize(window);
      if (op.divisor_override) divisor = axis == 0 ? *op.divisor_override : 1;
      for (Term& term : window) term.weight = 1 / static_cast<double>(divisor);
    }
  }
  return result;
}

ReferenceAxis adaptive_axis(int64_t in, int64_t out) {
  ReferenceAxis result{in, 1, std::vector<std::vector<Term>>(out)};
  for (int64_t o = 0; o < out; ++o) {
    const int64_t first = o * in / out;
    const int64_t count = ((o + 1) * in + out - 1) / out - first;
    for (int64_t tap = 0; tap < count; ++tap) {
      result.windows[o].push_back({first + tap, 1 / static_cast<double>(count), tap});
    }
    result.taps = std::max(result.taps, count);
  }
  return result;
}

template <class Real>
Real cubic(Real x, Real a) {
  if (x <= 1) return std::fma(std::fma(a + 2, x, -(a + 3)) * x, x, Real(1));
  return x < 2 ? std::fma(std::fma(std::fma(a, x, -5 * a), x, 8 * a), x, -4 * a) : 0;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

template <class Real>
std::vector<Term> smoothing_window(Mode mode, Real step, int64_t in, int64_t o) {
  const Real stretch = std::max<Real>(step, 1);
  const Real reach = stretch * Real(mode == Mode::Lanczos ? 3 : mode == Mode::Bicubic ? 2 : 1);
  const Real centre = step * (Real(o) + Real(0.5));
  const int64_t first = std::max<int64_t>(static_cast<int64_t>(centre - reach + Real(0.5)), 0);
  const int64_t last = std::min(static_cast<int64_t>(centre + reach + Real(0.5)), in);
  std::vector<Term> window;
  Real total = 0;  // As in PyTorch, tap by tap and in the weights' own precision.
  for (int64_t at = first; at < last; ++at) {
    const Real x = std::abs((Real(at) - centre + Real(0.5)) * (1 / stretch));
    double weight = std::max<Real>(1 - x, 0);
    if (mode == Mode::Bicubic) weight = cubic(x, Real(-0.5));
    if (mode == Mode::Lanczos) weight = x < 3 ? sinc(x) * sinc(x / 3) : 0;
    window.push_back({at, weight, at - first});
    total += static_cast<Real>(weight);
  }
  for (Term& term : window) term.weight /= total;
  return window;
}

template <class Real>
std::vector<Term> plain_window(const Interpolate& op, Real step, int64_t in, int64_t o) {
  Real u = op.align_corners.value_or(false) ? step * Real(o)
                                            : std::fma(step, Real(o) + Real(0.5), Real(-0.5));
  if (op.mode != Mode::Bicubic) u = std::max<Real>(u, 0);
  const auto cell = static_cast<int64_t>(std::floor(u));
  const Real t = u - Real(cell);
  const auto term = [&](int64_t tap, Real weight) {
    return Term{std::clamp<int64_t>(cell + tap, 0, in - 1), weight, tap};
  };
  if (op.mode != Mode::Bicubic) return {term(0, 1 - t), term(1, t)};
  const auto weight = [](Real x) { return cubic(x, Real(-0.75)); };
  return {term(-1, weight(t + 1)), term(0, weight(t)), term(1, weight(1 - t)),
          term(2, weight(1 - t + 1))};
}

/// Merges the taps that were clamped to one place, and rounds weights to fit in 16 bits.
void quantise(ReferenceAxis& axis) {
  double largest = 0;
  for (std::vector<Term>& window : axis.windows) {
    std::vector<Term> merged;
    for (const Term& term : window) {
      if (merged.empty() || merged.back().position != term.position) {
        merged.push_back({term.position, 0, 0});
      }
      merged.back().weight += term.weight;
      largest = std::max(largest, merged.back().weight);
    }
    window = merged;
  }
  int bits = 22;
  while (std::round(std::ldexp(largest, bits)) >= 1 << 15) --bits;
  for (std::vector<Term>& window : axis.windows) {
    for (Term& term : window)
      term.weight = std::ldexp(std::round(std::ldexp(term.weight, bits)), -bits);
  }
}

template <class Real>
ReferenceAxis resize_axis(const Interpolate& op, int axis, int64_t in, bool is_bytes) {
  const double factor = op.size.empty() ? entry(op.scale_factor, axis) : 0;
  const int64_t out = op.size.empty() ? static_cast<int64_t>(static_cast<double>(in) * factor)
                                      : entry(op.size, axis);
  if (op.mode == Mode::Area || in == out) return adaptive_axis(in, out);
  if constexpr (std::is_same_v<Real, float>) {
    if (op.antialias && in / out > 2048) return resize_axis<double>(op, axis, in, is_bytes);
  }
  Real step = factor > 0 && !op.recompute_scale_factor ? Real(1 / factor) : Real(in) / Real(out);
  if (op.align_corners.value_or(false)) step = out == 1 ? 0 : Real(in - 1) / Real(out - 1);

  ReferenceAxis result{in, 1, {}};
  for (int64_t o = 0; o < out; ++o) {
    if (op.mode == Mode::Nearest || op.mode == Mode::NearestExact) {
      const Real u = (Real(o) + Real(op.mode == Mode::Nearest ? 0 : 0.5)) * step;
      result.windows.push_back({{std::min(static_cast<int64_t>(u), in - 1), 1, 0}});
    } else {
      result.windows.push_back(op.antialias ? smoothing_window(op.mode, step, in, o)
                                            : plain_window(op, step, in, o));
    }
    result.taps = std::max<int64_t>(result.taps, std::ssize(result.windows.back()));
  }
  if (is_bytes) quantise(result);
  return result;
}

}  // namespace

std::vector<ReferenceAxis> reference_axes(const Operator& op, const Dims& shape, DType dtype) {
  std::vector<ReferenceAxis> axes;
  std::visit(
      [&]<class Op>(const Op& arguments) {
        int rank = shape.size() - 2;
        if constexpr (!std::is_same_v<Op, Interpolate>) rank = arguments.rank;
        for (int axis = 0; axis < rank; ++axis) {
          const int64_t in = shape[shape.size() - rank + axis];
          if constexpr (std::is_same_v<Op, Interpolate>) {
            const bool is_bytes = dtype == DType::UInt8;
            const bool picks =
                arguments.mode == Mode::Nearest || arguments.mode == Mode::NearestExact;
            axes.push_back(!picks && (is_bytes || dtype == DType::Float64)
                               ? resize_axis<double>(arguments, axis, in, is_bytes)
                               : resize_axis<float>(arguments, axis, in, false));
          } else if constexpr (std::is_same_v<Op, MaxPool> || std::is_same_v<Op, AvgPool>) {
            axes.push_back(sliding_axis(arguments, axis, in));
          } else {
            axes.push_back(adaptive_axis(in, entry(arguments.output_size, axis).value_or(in)));
          }
        }
      },
      op);
  return axes;
}

}  // namespace transom::test
