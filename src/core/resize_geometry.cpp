// The axes of interpolate.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/geometry.hpp"

namespace transom {

std::string_view name_of(Mode mode) {
  constexpr std::array<std::string_view, 8> kNames{
      "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area", "lanczos"};
  const auto at = static_cast<std::size_t>(mode);
  return at < kNames.size() ? kNames[at] : "unknown";
}

namespace core {
namespace {

// Past this size a float32 coordinate no longer holds the position between two elements.
constexpr std::int64_t kLongestFloatAxis = std::int64_t{1} << 22;
// Past this reduction the float32 total of an antialiased window's weights drifts, and a constant
// image would change its value.
constexpr std::int64_t kLargestFloatReduction = std::int64_t{1} << 11;

/// The number of spatial axes that a mode needs; zero for any.
int rank_of(Mode mode) {
  switch (mode) {
    case Mode::Linear:
      return 1;
    case Mode::Bilinear:
    case Mode::Bicubic:
    case Mode::Lanczos:
      return 2;
    case Mode::Trilinear:
      return 3;
    default:
      return 0;
  }
}

Sampling sampling_of(const Interpolate& op) {
  switch (op.mode) {
    case Mode::Nearest:
      return Sampling::Nearest;
    case Mode::NearestExact:
      return Sampling::NearestExact;
    case Mode::Bicubic:
      return op.antialias ? Sampling::SmoothCubic : Sampling::Cubic;
    case Mode::Lanczos:
      return Sampling::Lanczos;
    case Mode::Area:
      return Sampling::Adaptive;
    default:
      return op.antialias ? Sampling::SmoothLinear : Sampling::Linear;
  }
}

void check_arguments(std::string_view name, const Interpolate& op, const Dims& shape) {
  if (op.mode < Mode::Nearest || op.mode > Mode::Lanczos) refuse(name, "mode is unknown");
  const int needed = rank_of(op.mode);
  if (shape.size() < 3 || shape.size() > 5) {
    refuse(name, "input must have 3, 4 or 5 axes, got shape ", shape);
  }
  if (needed != 0 && shape.size() != needed + 2) {
    refuse(name, "mode ", op.mode, " needs an input of ", needed + 2, " axes, got shape ", shape);
  }
  if (std::find(shape.begin() + (op.mode == Mode::Area ? 2 : 1), shape.end(), 0) != shape.end()) {
    refuse(name, "only the batch axis of input may be empty, got shape ", shape);
  }
  if (op.size.empty() == op.scale_factor.empty()) {
    refuse(name, "exactly one of size and scale_factor must be given");
  }
  if (op.recompute_scale_factor && !op.size.empty()) {
    refuse(name, "recompute_scale_factor needs scale_factor, got size ", op.size);
  }
  if (needed == 0 && op.align_corners.has_value()) {
    refuse(name, "align_corners needs a linear or cubic mode, got ", op.mode);
  }
  if (needed == 0 && op.antialias) {
    refuse(name, "antialias needs a linear, cubic or lanczos mode, got ", op.mode);
  }
  if (op.mode == Mode::Lanczos && (!op.antialias || op.align_corners.value_or(false))) {
    refuse(name, "mode 'lanczos' needs antialias=True and no align_corners");
  }
}

Dims output_sizes(std::string_view name, const Interpolate& op, const Dims& shape) {
  const int rank = shape.size() - 2;
  const std::int64_t least = op.mode == Mode::Area ? 0 : 1;
  if (!op.size.empty()) {
    const Dims sizes = per_axis(name, "size", op.size, rank);
    if (*std::min_element(sizes.begin(), sizes.end()) < least) {
      refuse(name, "size must be greater than zero, got ", sizes);
    }
    return sizes;
  }
  Dims sizes;
  const SmallList<double> factors = per_axis(name, "scale_factor", op.scale_factor, rank);
  for (int at = 0; at < rank; ++at) {
    const double size = static_cast<double>(shape[2 + at]) * factors[at];
    const bool in_range =
        size >= static_cast<double>(least) && size < static_cast<double>(kSizeLimit);
    if (!in_range) {
      refuse(name, "scale_factor must give sizes from 1 to below 2^59, got ", factors,
             " for shape ", shape);
    }
    sizes.push_back(static_cast<std::int64_t>(size));
  }
  return sizes;
}

template <class Real>
double scale_of(const Axis& axis, double factor) {
  if (axis.align_corners != 0) {
    return axis.out == 1 ? Real(0) : Real(axis.in - 1) / Real(axis.out - 1);
  }
  return factor > 0 ? static_cast<Real>(1 / factor) : Real(axis.in) / Real(axis.out);
}

/// `factor` is the scale factor that sets the step, or zero if the sizes do.
Axis resize_axis(const Interpolate& op, std::int64_t in, std::int64_t out, double factor,
                 bool precise) {
  Axis axis;
  axis.sampling = sampling_of(op);
  axis.align_corners = op.align_corners.value_or(false) ? 1 : 0;
  axis.in = in;
  axis.out = out;
  const bool is_beyond_float = std::max(in, out) > kLongestFloatAxis ||
                               (axis.smooths() && in / out > kLargestFloatReduction);
  axis.precise = !axis.picks() && (precise || is_beyond_float) ? 1 : 0;
  if (axis.copies()) return axis;
  axis.scale = axis.precise != 0 ? scale_of<double>(axis, factor) : scale_of<float>(axis, factor);
  if (axis.picks()) return axis;
  const double reach = axis.radius() * (axis.smooths() ? std::max(axis.scale, 1.0) : 1.0);
  const double longest = 2 * std::ceil(reach) + (axis.smooths() ? 1 : 0);
  axis.taps = static_cast<std::int64_t>(std::min(longest, static_cast<double>(in)));
  return axis;
}

}  // namespace

Geometry resize_geometry(std::string_view name, const Interpolate& op, const Dims& shape,
                         bool precise) {
  check_arguments(name, op, shape);
  const Dims sizes = output_sizes(name, op, shape);
  const bool area = op.mode == Mode::Area;
  const bool factor_sets_step = !op.scale_factor.empty() && !op.recompute_scale_factor;
  Geometry geometry{area ? Reduction::Average : Reduction::Resize, sizes.size(), {}, {}};
  if (!area) geometry.axes.fill(resize_axis(op, 1, 1, 0, precise));
  for (int at = 0; at < geometry.rank; ++at) {
    const double factor =
        factor_sets_step ? op.scale_factor[std::min(at, op.scale_factor.size() - 1)] : 0;
    geometry.axes[3 - geometry.rank + at] =
        area ? adaptive_axis(name, shape[2 + at], sizes[at])
             : resize_axis(op, shape[2 + at], sizes[at], factor, precise);
  }
  finish(name, geometry, shape);
  return geometry;
}

}  // namespace core
}  // namespace transom
