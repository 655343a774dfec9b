// A window problem's 32-bit limits, vector widths, kernel arguments and common stub constants.
#include "cuda/planners/arrangement.hpp"

#include <bit>
#include <cstdlib>
#include <utility>

#include "core/reciprocal.hpp"

namespace transom::cuda {
namespace {

constexpr Size kInt32Limit = Size{1} << 31;
/// More results than any GPU holds. Planning their slices would delay the error for long.
constexpr Size kMostSliced = Size{1} << 39;

/// Kernels work out addresses a little beyond the padding before they test them.
bool offsets_fit(const WindowProblem& problem, const core::Strides& strides, bool input_sized) {
  Size reach = core::saturating_product(problem.inner, std::abs(strides.inner));
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    const Size size = input_sized ? axis.in : axis.out;
    const Size margin = a == kWidth ? axis.span() + 16 : 0;
    reach += core::saturating_product(size - 1 + margin, std::abs(strides.axis[a]));
  }
  return reach < kInt32Limit;
}

/// The largest power of two, up to 16 bytes of elements, that divides all of `values`.
int common_pack(DType dtype, std::initializer_list<Size> values) {
  std::uint64_t bits = 16 / size_of(dtype);
  for (const Size value : values) bits |= static_cast<std::uint64_t>(value);
  return 1 << std::countr_zero(bits);
}

/// Whether each result is a copy of the bits of one input.
bool picks(const WindowProblem& problem) {
  return problem.axes[kWidth].picks() && !problem.is_backward();
}

/// Copying needs only an element's size, so all dtypes of one size share a kernel.
DType element_of(const WindowProblem& problem) {
  if (!picks(problem)) return problem.dtype;
  constexpr std::array kBySize{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
  return kBySize[std::countr_zero(static_cast<unsigned>(size_of(problem.dtype)))];
}

}  // namespace

Divisor divisor_by(Size value) {
  const auto [magic, shift] = core::reciprocal_of(value);
  return {static_cast<unsigned>(value), magic, shift};
}

bool is_pooling(const WindowProblem& problem) { return problem.reduction != Reduction::Resize; }

bool is_sliding(const WindowProblem& problem) {
  return is_pooling(problem) && std::ranges::all_of(problem.axes, [](const Axis& axis) {
           return axis.sampling == Sampling::Sliding;
         });
}

bool is_dilated(const WindowProblem& problem) {
  return std::ranges::any_of(problem.axes, [](const Axis& axis) { return axis.dilation > 1; });
}

bool is_tiled(const WindowProblem& problem) {
  return std::ranges::all_of(problem.axes, [](const Axis& axis) {
    return axis.pad_before == 0 && axis.taps == axis.stride && axis.out * axis.taps == axis.in;
  });
}

bool has_depth(const WindowProblem& problem) { return !is_unit(problem.axes[kDepth]); }

bool has_flat_result(const WindowProblem& problem) {
  const core::Strides& strides = problem.result;
  Size run = problem.inner;
  for (const int a : {kWidth, kHeight, kDepth}) {
    if (strides.axis[a] != run && problem.axes[a].out > 1) return false;
    run *= problem.axes[a].out;
  }
  return strides.inner == 1 && (problem.planes == 1 || strides.plane == run) &&
         (problem.batch == 1 || strides.batch == run * problem.planes);
}

bool fits_32_bits(const WindowProblem& problem) {
  Size positions = 1;
  for (const Axis& axis : problem.axes) {
    const Size longest = std::max({axis.in, axis.out, axis.span()});
    if (longest >= kInt32Limit / 4 || axis.stride >= kInt32Limit / 4) return false;
    if (axis.sampling == Sampling::Adaptive && (axis.in + 1) * axis.out >= kInt32Limit)
      return false;
    positions = core::saturating_product(positions, axis.in);
  }
  const Size slices = problem.batch > 1 ? problem.batch : problem.planes;
  return positions < kInt32Limit && problem.window_taps() < kInt32Limit / 2 &&
         problem.result_elements() <= kMostSliced &&
         problem.result_elements() / slices <= kMostResults &&
         offsets_fit(problem, problem.input(), true) &&
         offsets_fit(problem, problem.output(), false) &&
         offsets_fit(problem, problem.indices, false);
}

double overlap(const Axis& axis) {
  const double step = axis.sampling == Sampling::Sliding
                          ? static_cast<double>(axis.stride)
                          : static_cast<double>(axis.in) / static_cast<double>(axis.out);
  return std::max(static_cast<double>(axis.taps) / step, 1.0);
}

double overlap(const WindowProblem& problem) {
  return overlap(problem.axes[kDepth]) * overlap(problem.axes[kHeight]) *
         overlap(problem.axes[kWidth]);
}

bool has_few_outputs(const WindowProblem& problem, const Hardware& hardware) {
  const Size per_thread = problem.inner % 4 == 0 ? 4 : 1;
  return problem.result_elements() / per_thread < Size{hardware.multiprocessors} * 256;
}

int sum_bytes(DType dtype) { return std::max(size_of(dtype), 4); }

Arrangement::Arrangement(const WindowProblem& problem)
    : WindowProblem(with_one_divisor(problem)),
      flat_step_{axes[kHeight].in * axes[kWidth].in, axes[kWidth].in, 1} {}

Arrangement& Arrangement::with_planes_as_rows() {
  if (has_depth(*this) || !is_unit(axes[kHeight])) return *this;
  Arrangement rows = *this;
  rows.axes[kHeight].in = rows.axes[kHeight].out = planes;
  rows.planes = batch;
  rows.batch = 1;
  rows.flat_step_[kHeight] = 0;
  for (core::Strides* strides : rows.operands()) {
    strides->axis[kHeight] = strides->plane;
    if (batch > 1) strides->plane = std::exchange(strides->batch, 0);
  }
  if (fits_32_bits(rows)) *this = rows;
  return *this;
}

Arrangement& Arrangement::with_global_axes_joined() {
  WindowProblem::operator=(core::with_global_axes_joined(*this));
  return *this;
}

Arrangement& Arrangement::with_planes_as_windows() {
  const WindowProblem row = core::with_planes_as_windows(*this);
  if (fits_32_bits(row)) WindowProblem::operator=(row);
  return *this;
}

int Arrangement::lanes(const core::Strides& strides) const {
  if (strides.inner != 1) return 1;
  return common_pack(dtype, {inner, strides.batch, strides.plane, strides.axis[kDepth],
                             strides.axis[kHeight], strides.axis[kWidth]});
}

int Arrangement::lanes() const {
  return std::min({lanes(source), lanes(result), lanes(has_indices() ? indices : result)});
}

int Arrangement::row_pack(const core::Strides& strides, Size width) const {
  if (!has_dense_rows(strides)) return 1;
  return common_pack(dtype, {width * inner, strides.batch, strides.plane, strides.axis[kDepth],
                             strides.axis[kHeight]});
}

int Arrangement::source_row_pack() const {
  const bool with_indices = has_indices() && is_backward();
  return std::min(row_pack(source, source_size(kWidth)),
                  row_pack(with_indices ? indices : source, source_size(kWidth)));
}

int Arrangement::result_row_pack() const {
  const bool with_indices = has_indices() && !is_backward();
  return std::min(row_pack(result, result_size(kWidth)),
                  row_pack(with_indices ? indices : result, result_size(kWidth)));
}

template <class Index>
BasicShape<Index> Arrangement::shape() const {
  const auto to = [](Size value) { return static_cast<Index>(value); };
  const auto view = [&](const core::Strides& strides) {
    return BasicView<Index>{strides.batch,
                            strides.plane,
                            {to(strides.axis[0]), to(strides.axis[1]), to(strides.axis[2])},
                            to(strides.inner)};
  };
  return {{converted<Index>(axes[0]), converted<Index>(axes[1]), converted<Index>(axes[2])},
          view(source),
          view(result),
          view(indices),
          {to(flat_step_[0]), to(flat_step_[1]), to(flat_step_[2])},
          to(all_planes()),
          to(inner),
          divisor_by(std::min(planes, kMostResults)),
          static_cast<double>(divisor_override)};
}

template BasicShape<int> Arrangement::shape() const;
template BasicShape<Long> Arrangement::shape() const;

Items Arrangement::items(const std::array<Size, 3>& along, int lanes) const {
  const Size packs = inner / lanes;
  return {static_cast<int>(all_planes() * along[0] * along[1] * along[2] * packs),
          divisor_by(packs),
          {divisor_by(along[0]), divisor_by(along[1]), divisor_by(along[2])}};
}

Stub Arrangement::stub(const char* file, const char* kernel, const char* arguments,
                       int threads) const {
  // Adaptive pooling may have sliding axes too.
  const Sampling kind = is_pooling(*this) && !is_sliding(*this) ? Sampling::Adaptive : sampling();
  Stub made(file, kernel, arguments, threads);
  made.alias("Element", element_of(*this))
      .alias("Index", index_dtype)
      .constant("kReduction", "Reduction", static_cast<int>(reduction))
      .constant("kIndexForm", "IndexForm", static_cast<int>(index_form))
      .constant("kSampling", "Sampling", static_cast<int>(kind))
      .constant("kPreciseAxes", axes[0].precise + 2 * axes[1].precise + 4 * axes[2].precise)
      .constant("kColumnStride", has_dense_rows() && (resizes == 0 || inner <= 4) ? inner : 0)
      .flag("kPicks", picks(*this))
      .flag("kFixedPoint", is_fixed_point())
      .flag("kBackward", is_backward())
      .flag("kBatched", batch > 1)
      .flag("kDilated", is_dilated(*this))
      .flag("kOneDivisor", divisor_override != 0)
      .flag("kDense", has_dense_rows())
      .flag("kPlanar", inner == 1)
      .flag("kHasDepth", has_depth(*this));
  return made;
}

}  // namespace transom::cuda
