// The formulas of cross-entropy for one pixel, and the check of the labels.
#include "cpu/logits/pixels.hpp"

#include <algorithm>
#include <numeric>

#include "core/check.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

int64_t offset_of(const core::Strides& strides, Corner corner) {
  return std::inner_product(corner.at.begin(), corner.at.end(), strides.axis.begin(),
                            corner.item * strides.batch);
}

template <class Use>
void with_target(const core::ResizedLogits& problem, const Buffers& buffers, const Use& use) {
  if (problem.label_dtype == DType::UInt8) {
    use(static_cast<const std::uint8_t*>(buffers.target));
  } else if (problem.label_dtype == DType::Int32) {
    use(static_cast<const int32_t*>(buffers.target));
  } else {
    use(static_cast<const int64_t*>(buffers.target));
  }
}

}  // namespace

void check_labels(const core::ResizedLogits& problem, const Buffers& buffers,
                  const Context& context) {
  const int64_t height = problem.axes[kHeight].out;
  const int64_t depth = problem.axes[kDepth].out;
  const auto check_rows = [&](int64_t first, int64_t last) {
    with_target(problem, buffers, [&](const auto* target) {
      for (int64_t row = first; row < last; ++row) {
        const Corner corner{row / height / depth, {row / height % depth, row % height, 0}};
        const auto* const labels = target + offset_of(problem.labels, corner);
        for (int64_t x = 0; x < problem.axes[kWidth].out; ++x) {
          const int64_t label = labels[x * problem.labels.axis[kWidth]];
          if ((label >= 0 && label < problem.classes) || label == problem.ignore_index) continue;
          core::refuse("interpolate_cross_entropy", "target must hold classes from 0 to ",
                       problem.classes - 1, " or ignore_index, ", problem.ignore_index, "; got ",
                       label);
        }
      }
    });
  };
  share(context, problem.batch * depth * height, 4 * problem.pixels(), check_rows);
}

template <class Real>
Pixels<Real>::Pixels(const core::ResizedLogits& problem, const Buffers& buffers)
    : problem_(problem), buffers_(buffers) {
  if (problem.task == core::ResizedLogits::Task::Argmax) return;
  weights_.assign(problem.classes, 1);
  if (problem.has_weight != 0) {
    std::copy_n(static_cast<const Real*>(buffers.weight), problem.classes, weights_.begin());
  }
  total_weight_ = static_cast<Real>(std::accumulate(weights_.begin(), weights_.end(), 0.0));
}

template <class Real>
template <class Use>
void Pixels<Real>::for_each(const Band& band, Corner corner, const Use& use) const {
  const auto& [depth, height, width] = problem_.axes;
  const core::Strides dense{.batch = depth.out * height.out * width.out,
                            .axis = {height.out * width.out, width.out, 1}};
  const int64_t label_step = problem_.labels.axis[kWidth];
  const int64_t loss_step = problem_.losses.axis[kWidth];
  const int64_t classes = problem_.classes;
  const int64_t ignored = problem_.ignore_index;
  with_target(problem_, buffers_, [&](const auto* target) {
    for (int64_t y = 0; y < std::ssize(band.rows); ++y, ++corner.at[kHeight]) {
      const auto* const labels = target + offset_of(problem_.labels, corner);
      const int64_t loss = offset_of(problem_.losses, corner);
      const int64_t pixel = offset_of(dense, corner);
      for (int64_t x = 0; x < std::ssize(band.columns); ++x) {
        const int64_t label = labels[x * label_step];
        const bool counts = label >= 0 && label < classes && label != ignored;
        use(y * band.pitch + x, counts ? label : -1, loss + x * loss_step, pixel + x);
      }
    }
  });
}

template <class Real>
void Pixels<Real>::take_argmax(const Band& band, Corner corner, Scratch& scratch) const {
  simd::band_argmax(band);
  const auto [slice, row, column] = problem_.labels.axis;
  Box result = view_of(buffers_.result, problem_.label_dtype, {0, 0, row, column, 0});
  result.data += offset_of(problem_.labels, corner) * size_of(result.dtype);
  const DType lanes = sizeof(Real) == 4 ? DType::Int32 : DType::Int64;
  copy_box(view_of(band.labels, lanes, {0, 0, band.pitch, 1, 0}), result,
           {1, 1, std::ssize(band.rows), std::ssize(band.columns), 1}, scratch);
}

template <class Real>
LossSums Pixels<Real>::take_loss(const Band& band, Corner corner) const {
  std::fill_n(band.labels, std::ssize(band.rows) * band.pitch, 0);
  for_each(band, corner, [&](int64_t at, int64_t label, int64_t /*loss*/, int64_t /*pixel*/) {
    band.labels[at] = static_cast<typename Band::Label>(std::max<int64_t>(label, 0));
  });
  simd::band_loss(band);

  auto* const losses =
      problem_.reduction == LossReduction::None ? static_cast<Real*>(buffers_.result) : nullptr;
  auto* const maxima =
      problem_.keeps_statistics != 0 ? static_cast<Real*>(buffers_.statistics) : nullptr;
  const int64_t pixels = problem_.pixels();
  LossSums sums;
  for_each(band, corner, [&](int64_t at, int64_t label, int64_t place, int64_t pixel) {
    const Real weight = label < 0 ? 0 : weights_[label];
    Real loss = kept_ * weight * (band.logs[at] - band.hits[at]);
    if (spread_ > 0) loss += spread_ * (total_weight_ * band.logs[at] - band.spreads[at]);
    if (label < 0) loss = 0;
    sums += {loss, weight};
    if (losses != nullptr) losses[place] = loss;
    if (maxima == nullptr) return;
    maxima[pixel] = band.maxima[at];
    maxima[pixels + pixel] = (kept_ * weight + spread_ * total_weight_) / band.sums[at];
  });
  return sums;
}

template <class Real>
void Pixels<Real>::take_gradient(const Band& band, Corner corner) const {
  const auto* const maxima = static_cast<const Real*>(buffers_.statistics);
  const auto* const incoming = static_cast<const Real*>(buffers_.grad_output);
  const int64_t pixels = problem_.pixels();
  const Real reciprocal = problem_.reduction == LossReduction::Mean ? 1 / maxima[2 * pixels] : 1;
  for_each(band, corner, [&](int64_t at, int64_t label, int64_t place, int64_t pixel) {
    const Real gradient = label < 0 ? 0 : incoming[place] * reciprocal;
    band.labels[at] = static_cast<typename Band::Label>(std::max<int64_t>(label, 0));
    band.maxima[at] = maxima[pixel];
    band.sums[at] = gradient * maxima[pixels + pixel];
    band.hits[at] = gradient * kept_ * weights_[band.labels[at]];
    band.spreads[at] = gradient * spread_;
  });
  simd::band_gradient(band);
}

template <class Real>
void Pixels<Real>::write_total(LossSums total) const {
  if (problem_.reduction == LossReduction::None) return;
  const bool is_mean = problem_.reduction == LossReduction::Mean;
  *static_cast<Real*>(buffers_.result) =
      static_cast<Real>(is_mean ? total.losses / total.weights : total.losses);
  if (is_mean && problem_.keeps_statistics != 0) {
    static_cast<Real*>(buffers_.statistics)[2 * problem_.pixels()] =
        static_cast<Real>(total.weights);
  }
}

template class Pixels<float>;
template class Pixels<double>;

}  // namespace transom::cpu
