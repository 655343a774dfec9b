// The part of `logit_tiles` that is done once for each pixel, rather than for each class: it moves
// labels, losses and statistics between their tensors and a band.
#pragma once

#include <vector>

#include "core/resized_logits.hpp"
#include "cpu/box.hpp"
#include "cpu/logits/band_simd.hpp"

namespace transom::cpu {

/// A band's first output.
struct Corner {
  int64_t item = 0;
  std::array<int64_t, 3> at{};
};

struct LossSums {
  double losses = 0;
  double weights = 0;

  void operator+=(const LossSums& other) {
    losses += other.losses;
    weights += other.weights;
  }
};

/// Throws ArgumentError for a label that is neither a class nor ignored.
void check_labels(const core::ResizedLogits& problem, const Buffers& buffers,
                  const Context& context);

/// Is made for one run. Each method runs a routine on a band, whose taps and memory are set.
template <class Real>
class Pixels {
 public:
  using Band = simd::LogitBand<Real>;

  Pixels(const core::ResizedLogits& problem, const Buffers& buffers);

  /// For LogitBand::class_weights.
  [[nodiscard]] const Real* smoothed_weights() const {
    return problem_.label_smoothing > 0 ? weights_.data() : nullptr;
  }

  void take_argmax(const Band& band, Corner corner, Scratch& scratch) const;
  [[nodiscard]] LossSums take_loss(const Band& band, Corner corner) const;
  void take_gradient(const Band& band, Corner corner) const;

  /// Writes a loss that is one number.
  void write_total(LossSums total) const;

 private:
  /// Calls `use(place in the band, label or -1, offset of the loss, number of the pixel)`.
  template <class Use>
  void for_each(const Band& band, Corner corner, const Use& use) const;

  const core::ResizedLogits& problem_;
  const Buffers& buffers_;
  std::vector<Real> weights_;
  Real kept_ = static_cast<Real>(1 - problem_.label_smoothing);
  Real spread_ = static_cast<Real>(problem_.label_smoothing / real(problem_.classes));
  Real total_weight_ = 0;
};

}  // namespace transom::cpu
