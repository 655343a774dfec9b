// The general kernels, which run any window problem or product: one element at a time, straight
// from the geometry, with sums in float64.
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/check.hpp"
#include "core/filter.hpp"
#include "cpu/element.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/wide_sum.hpp"

namespace transom::cpu {
namespace {

using Point = std::array<int64_t, 3>;

// A scalar step takes as long as this many elements take in a SIMD loop.
constexpr int64_t kScalarCost = 32;

/// One plane of one channel of a tensor.
template <class T>
struct Volume {
  T* origin;
  Point strides;

  T& operator[](const Point& at) const {
    return origin[at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2]];
  }
};

struct Site {
  int64_t batch;
  int64_t plane;
  int64_t channel;
  Point at;

  template <class T>
  Volume<T> in(T* data, const core::Strides& strides) const {
    return {data + batch * strides.batch + plane * strides.plane + channel * strides.inner,
            strides.axis};
  }
};

Site site_of(const WindowProblem& problem, int64_t element) {
  const auto take = [&](int64_t size) { return std::exchange(element, element / size) % size; };
  Site site{};
  site.channel = take(problem.inner);
  for (int axis = kWidth; axis >= kDepth; --axis) site.at[axis] = take(problem.result_size(axis));
  site.plane = take(problem.planes);
  site.batch = element;
  return site;
}

/// Calls `visit(point)` for the points below `counts`, in row-major order.
template <class Visit>
void for_each_point(const Point& counts, const Visit& visit) {
  for (int64_t z = 0; z < counts[kDepth]; ++z) {
    for (int64_t y = 0; y < counts[kHeight]; ++y) {
      for (int64_t x = 0; x < counts[kWidth]; ++x) visit(Point{z, y, x});
    }
  }
}

/// The point whose coordinate on each axis is `coordinate(axis)`.
template <class Coordinate>
Point point(const Coordinate& coordinate) {
  return {coordinate(kDepth), coordinate(kHeight), coordinate(kWidth)};
}

/// The terms of one sum along an axis: positions `start`, `start + 1`, ..., one for each weight.
struct Terms {
  int64_t start = 0;
  std::vector<double> weights;

  /// The inputs of output o. An average's weights are 1; `fixed_point` makes weights integers.
  void find_inputs(const Axis& axis, int64_t o, bool fixed_point) {
    weights.clear();
    core::with_filter(axis, o, [&](const auto& filter) {
      start = filter.window().start;
      for (int64_t t = 0; t < filter.window().count; ++t) {
        const double weight = filter.weight(t);
        weights.push_back(fixed_point ? core::fixed_point_weight(weight, fraction_bits(axis))
                                      : weight);
      }
    });
  }

  /// The outputs that read input i.
  void find_readers(const Axis& axis, int64_t i) {
    const auto [first, last] = core::readers(axis, i);
    start = first;
    weights.clear();
    for (int64_t o = first; o < last; ++o) {
      core::with_filter(axis, o, [&](const auto& filter) {
        weights.push_back(filter.weight(i - filter.window().start));
      });
    }
  }
};

/// Computes single elements of a window problem's result.
class Evaluator {
 public:
  Evaluator(const WindowProblem& problem, const Buffers& buffers)
      : problem_(problem), axes_(problem.axes), buffers_(buffers) {}

  template <class T>
  void evaluate(const Site& site) {
    const auto source = site.in(static_cast<const T*>(buffers_.source), problem_.source);
    site.in(static_cast<T*>(buffers_.result), problem_.result)[site.at] = value(source, site);
  }

 private:
  template <class T>
  T value(const Volume<const T>& source, const Site& site) {
    if (problem_.pass == core::Pass::Select) {
      const std::optional<Point> named = winner(site, site.at);
      return named ? source[*named] : T{};
    }
    const bool selects = core::selects(problem_.reduction);
    if (!problem_.is_backward()) {
      if (selects) return selected(source, site);
      if (axes_[kWidth].picks()) {
        return source[point([&](int axis) { return core::nearest(axes_[axis], site.at[axis]); })];
      }
    }
    if constexpr (std::is_same_v<T, std::uint8_t>) {
      return static_cast<T>(problem_.is_fixed_point() ? fixed_point_sum(source, site.at)
                                                      : std::nearbyint(sum(source, site.at)));
    } else if constexpr (std::is_floating_point_v<Builtin<T>>) {
      return element_of<T>(selects ? routed_gradient(source, site) : sum(source, site.at));
    } else {
      throw std::logic_error("transom: sums need a floating or uint8 dtype");
    }
  }

  template <class T>
  T selected(const Volume<const T>& source, const Site& site) const {
    std::array<core::Window<int64_t>, 3> windows{};
    for (int axis = 0; axis < 3; ++axis) windows[axis] = core::window(axes_[axis], site.at[axis]);
    T best = element_of<T>(core::initial_value(problem_.reduction, value_of(lowest<T>())));
    int64_t index = -1;
    for_each_point(point([&](int axis) { return windows[axis].count; }), [&](const Point& tap) {
      const Point at =
          point([&](int axis) { return windows[axis].start + tap[axis] * axes_[axis].dilation; });
      if (index >= 0 &&
          !core::displaces(problem_.reduction, value_of(source[at]), value_of(best))) {
        return;
      }
      best = source[at];
      index = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const bool is_flat = problem_.index_form != Indices::Offsets;
        index = is_flat ? index * axes_[axis].in + at[axis]
                        : index * axes_[axis].taps + windows[axis].skipped + tap[axis];
      }
    });
    if (problem_.has_indices()) {
      dispatch_size(size_of(problem_.index_dtype), [&]<class Index>(Index) {
        site.in(static_cast<Index*>(buffers_.indices), problem_.indices)[site.at] =
            static_cast<Index>(index);
      });
    }
    return best;
  }

  /// The input that the index of `output` names, if it names one.
  [[nodiscard]] std::optional<Point> winner(const Site& site, const Point& output) const {
    auto index =
        dispatch_size(size_of(problem_.index_dtype), [&]<class Index>(Index) -> std::uint64_t {
          return site.in(static_cast<const Index*>(buffers_.indices), problem_.indices)[output];
        });
    const bool is_flat = problem_.index_form == Indices::Flat;
    Point at{};
    for (int axis = kWidth; axis >= kDepth; --axis) {
      const auto radix = static_cast<std::uint64_t>(is_flat ? axes_[axis].in : axes_[axis].taps);
      at[axis] = static_cast<int64_t>(std::exchange(index, index / radix) % radix);
      if (is_flat) continue;
      const auto window = core::window(axes_[axis], output[axis]);
      const int64_t tap = at[axis] - window.skipped;
      if (tap < 0 || tap >= window.count) return std::nullopt;
      at[axis] = window.start + tap * axes_[axis].dilation;
    }
    return index == 0 ? std::optional(at) : std::nullopt;
  }

  template <class T>
  [[nodiscard]] double routed_gradient(const Volume<const T>& source, const Site& site) const {
    std::array<core::Range<int64_t>, 3> readers{};
    for (int axis = 0; axis < 3; ++axis) readers[axis] = core::readers(axes_[axis], site.at[axis]);
    WideSum<T> total{};
    const Point counts = point([&](int axis) { return readers[axis].last - readers[axis].first; });
    for_each_point(counts, [&](const Point& step) {
      const Point output = point([&](int axis) { return readers[axis].first + step[axis]; });
      if (winner(site, output) == site.at) total += value_of(source[output]);
    });
    return static_cast<double>(total);
  }

  /// Returns the number of taps on each axis.
  Point move_taps_to(const Point& at) {
    return point([&](int axis) {
      if (std::exchange(taps_at_[axis], at[axis]) != at[axis]) {
        problem_.is_backward()
            ? taps_[axis].find_readers(axes_[axis], at[axis])
            : taps_[axis].find_inputs(axes_[axis], at[axis], problem_.is_fixed_point());
      }
      return std::ssize(taps_[axis].weights);
    });
  }

  [[nodiscard]] double divisor(const Point& output) const {
    if (problem_.reduction != Reduction::Average) return 1;
    if (problem_.divisor_override != 0) return static_cast<double>(problem_.divisor_override);
    double product = 1;
    for (int axis = 0; axis < 3; ++axis) {
      product *= static_cast<double>(core::divisor(axes_[axis], output[axis]));
    }
    return product;
  }

  template <class T>
  double sum(const Volume<const T>& source, const Point& at) {
    WideSum<T> total{};
    for_each_point(move_taps_to(at), [&](const Point& tap) {
      const Point from = point([&](int axis) { return taps_[axis].start + tap[axis]; });
      double term = value_of(source[from]);
      for (int axis = 0; axis < 3; ++axis) term *= taps_[axis].weights[tap[axis]];
      total += problem_.is_backward() ? term / divisor(from) : term;
    });
    return problem_.is_backward() ? static_cast<double>(total)
                                  : static_cast<double>(total) / divisor(at);
  }

  double fixed_point_sum(const Volume<const std::uint8_t>& source, const Point& at) {
    move_taps_to(at);
    const auto along = [&](int axis, const auto& pixel) {
      int total = 0;
      int64_t position = taps_[axis].start;
      for (double weight : taps_[axis].weights) {
        total += static_cast<int>(weight) * pixel(position++);
      }
      return core::fixed_point_pixel(total, fraction_bits(axes_[axis]));
    };
    return along(kDepth, [&](int64_t z) {
      return along(kHeight, [&](int64_t y) {
        return along(kWidth, [&](int64_t x) { return source[{z, y, x}]; });
      });
    });
  }

  const WindowProblem& problem_;
  const std::array<Axis, 3>& axes_;
  const Buffers& buffers_;
  std::array<Terms, 3> taps_;
  Point taps_at_{-1, -1, -1};
};

template <class T>
void evaluate_product(const core::Product& product, const Buffers& buffers, int64_t element) {
  const auto at = [](const void* data, core::Product::Matrix strides, int64_t row, int64_t column) {
    return double{
        value_of(static_cast<const T*>(data)[row * strides.row + column * strides.column])};
  };
  const int64_t m = element % product.rows;
  const int64_t n = element / product.rows;
  double total = product.has_bias != 0 ? at(buffers.bias, product.bias, m, n) : 0;
  for (int64_t k = 0; k < product.in_features; ++k) {
    total += at(buffers.source, product.source, m, k) * at(buffers.weight, product.weight, n, k);
  }
  static_cast<T*>(buffers.result)[m * product.result.row + n * product.result.column] =
      element_of<T>(total);
}

int64_t cost(int64_t elements, int64_t terms) {
  return core::saturating_product(core::saturating_product(elements, terms + 1), kScalarCost);
}

class GeneralProduct final : public core::Program {
 public:
  explicit GeneralProduct(const core::Product& product) : product_(product) {}

  void run(const Buffers& buffers, const Context& context) const override {
    const int64_t elements = product_.result_elements();
    share(context, elements, cost(elements, product_.in_features),
          [&](int64_t first, int64_t last) {
            dispatch_floating(product_.dtype, [&]<class T>(T) {
              for (int64_t at = first; at < last; ++at) evaluate_product<T>(product_, buffers, at);
            });
          });
  }

 private:
  core::Product product_;
};

class General final : public core::Program {
 public:
  explicit General(const WindowProblem& problem) : problem_(problem) {}

  void run(const Buffers& buffers, const Context& context) const override {
    const int64_t elements = problem_.result_elements();
    const auto evaluate =
        dispatch_dtype(problem_.dtype, []<class T>(T) { return &Evaluator::evaluate<T>; });
    share(context, elements, cost(elements, problem_.window_taps()),
          [&](int64_t first, int64_t last) {
            Evaluator evaluator(problem_, buffers);
            for (int64_t at = first; at < last; ++at) (evaluator.*evaluate)(site_of(problem_, at));
          });
  }

 private:
  WindowProblem problem_;
};

Estimate estimate(const WindowProblem& problem) {
  // Such a mean needs float64, and bytes are as quick to add to that as to convert.
  const bool sums_many_bytes = problem.reduction == Reduction::Average &&
                               problem.dtype == DType::UInt8 &&
                               problem.window_taps() >= kTooManyBytesForFloat32;
  return sums_many_bytes ? Estimate::suited() : Estimate::slow("it takes one element at a time");
}

}  // namespace

core::Kernel general_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<General>>("general",
                                                                         core::ReductionSet::all());
}

core::Kernel general_product_kernel() {
  using core::Product;
  return core::Kernel::for_kind<Product, always_suited<Product>,
                                build_one_variant<GeneralProduct, Product>>("general");
}

}  // namespace transom::cpu
