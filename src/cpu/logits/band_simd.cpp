// The routines of `logit_tiles`. They resize across with classes in the lanes, transpose, and then
// go down the rows and through the classes with neighbouring outputs in the lanes.
#include "cpu/logits/band_simd.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cpu/simd/highway.hpp"
#include "cpu/simd/move.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/logits/band_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/lanes-inl.hpp"

// Highway's own order: this needs highway.h first.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Exponentials are summed in blocks of this many, so that thousands of classes stay accurate.
constexpr int64_t kClassesPerSum = 64;

template <class Use>
HWY_INLINE void with_taps(int taps, const Use& use) {
  with_constants<3>([&](auto power) TRANSOM_INLINED {
    if (taps == 1 << power) use(std::integral_constant<int, 1 << power>());
  });
}

/// Highway's functions lose a NaN.
template <class V>
HWY_INLINE V exponential(V x) {
  return hn::IfThenElse(hn::Eq(x, x), hn::Exp(hn::DFromV<V>(), x), x);
}

template <class V>
HWY_INLINE V logarithm(V x) {
  return hn::IfThenElse(hn::Eq(x, x), hn::Log(hn::DFromV<V>(), x), x);
}

/// A vector's width of a band. A line holds a vector for each class.
template <class Real>
class Strip {
 public:
  static constexpr int64_t kWidth = kLanes<Real>;

  HWY_INLINE explicit Strip(const LogitBand<Real>& job)
      : job_(job), padded_(core::round_up(job.classes, kLogitPadding)) {
    for (int64_t lane = 0; lane < kWidth; ++lane) pixel_offsets_[lane] = lane * padded_;
  }

  [[nodiscard]] HWY_INLINE Real* line(int tap) const { return job_.lines + tap * line_size(); }
  /// The gradients of the lines. A loss keeps a row's logits in the first.
  [[nodiscard]] HWY_INLINE Real* line_gradient(int tap) const { return line(job_.row_taps + tap); }
  [[nodiscard]] HWY_INLINE int64_t line_size() const { return padded_ * kWidth; }

  /// Fills the lines, for the columns from `left` on. Lanes past the end repeat the last column.
  HWY_NOINLINE void fold_across(int64_t left) const {
    const Tag<Real> d;
    const int64_t classes = job_.classes;
    for (int tap = 0; tap < job_.row_taps; ++tap) {
      const Real* const row = job_.logits + job_.rows[0].pixels[tap] * classes;
      with_taps(job_.column_taps, [&](auto taps) HWY_ATTR {
        for (int64_t lane = 0; lane < kWidth; ++lane) {
          const auto column =
              job_.columns[std::min<int64_t>(left + lane, std::ssize(job_.columns) - 1)];
          Real* const pixel = pixels() + lane * padded_;
          for (int64_t c = 0; c < classes; c += kWidth) {
            Vector<Real> sum = hn::Zero(d);
            unrolled<taps>([&](int at) HWY_ATTR {
              const Vector<Real> logits = load(row + column.pixels[at] * classes + c);
              sum = hn::MulAdd(hn::Set(d, column.weights[at]), logits, sum);
            });
            store(sum, pixel + c);
          }
        }
      });
      transpose_line(tap, Transposition::Direction::ToColumns);
    }
  }

  /// The transpose of that: adds the gradients of the lines to those of the logits.
  HWY_NOINLINE void spread_across(int64_t left) const {
    const auto columns =
        job_.columns.subspan(left, std::min<int64_t>(kWidth, std::ssize(job_.columns) - left));
    for (int tap = 0; tap < job_.row_taps; ++tap) {
      transpose_line(job_.row_taps + tap, Transposition::Direction::ToRows);
      double* const row = job_.gradient + job_.rows[0].pixels[tap] * padded_;
      with_taps(job_.column_taps, [&](auto taps) HWY_ATTR {
        for (int64_t first = 0, last = 0; first < std::ssize(columns); first = last) {
          while (last < std::ssize(columns) && columns[last].cell == columns[first].cell) ++last;
          spread_cell<taps>(columns.subspan(first, last - first), pixels() + first * padded_, row);
        }
      });
    }
  }

 private:
  /// A line before it is transposed: the padded classes of each lane.
  [[nodiscard]] HWY_INLINE Real* pixels() const { return line(2 * job_.row_taps); }

  HWY_INLINE void transpose_line(int at, Transposition::Direction direction) const {
    const int64_t classes = core::round_up(job_.classes, std::min<int64_t>(kWidth, 4));
    simd::transpose({direction, sizeof(Real), pixels(), pixel_offsets_, classes, line(at), kWidth,
                     *job_.lookahead});
  }

  template <int kTaps>
  HWY_INLINE void spread_cell(std::span<const LogitTaps<Real>> columns, const Real* from,
                              double* row) const {
    const Tag<double> wide;
    const hn::Rebind<Real, Tag<double>> d;
    for (int64_t c = 0; c < job_.classes; c += kLanes<double>) {
      std::array<hn::Vec<decltype(d)>, kTaps> sums;
      unrolled<kTaps>([&](int at) HWY_ATTR { sums[at] = hn::Zero(d); });
      for (int64_t lane = 0; lane < std::ssize(columns); ++lane) {
        const auto shares = hn::LoadU(d, from + lane * padded_ + c);
        unrolled<kTaps>([&](int at) HWY_ATTR {
          sums[at] = hn::MulAdd(hn::Set(d, columns[lane].weights[at]), shares, sums[at]);
        });
      }
      unrolled<kTaps>([&](int at) HWY_ATTR {
        double* const total = row + columns[0].pixels[at] * padded_ + c;
        if constexpr (std::is_same_v<Real, double>) {
          store(hn::Add(load(total), sums[at]), total);
        } else {
          store(hn::Add(load(total), hn::PromoteTo(wide, sums[at])), total);
        }
      });
    }
  }

  const LogitBand<Real>& job_;
  int64_t padded_;
  std::array<int64_t, kWidth> pixel_offsets_{};
};

/// One row of a strip. A loss and its gradient get the same bits from it, so that no logit passes
/// its pixel's maximum.
template <class Real, int kTaps>
class Row {
 public:
  HWY_INLINE Row(const Strip<Real>& strip, const LogitTaps<Real>& taps)
      : lines_(strip.line(0)), gradients_(strip.line_gradient(0)), line_size_(strip.line_size()) {
    unrolled<kTaps>([&](int at)
                        HWY_ATTR { weights_[at] = hn::Set(Tag<Real>(), taps.weights[at]); });
  }

  [[nodiscard]] HWY_INLINE Vector<Real> logits(int64_t c) const {
    Vector<Real> sum = hn::Zero(Tag<Real>());
    unrolled<kTaps>([&](int at) HWY_ATTR {
      sum = hn::MulAdd(weights_[at], load(lines_ + at * line_size_ + c * kLanes<Real>), sum);
    });
    return sum;
  }

  HWY_INLINE void add_gradient(int64_t c, Vector<Real> share) const {
    unrolled<kTaps>([&](int at) HWY_ATTR {
      Real* const sum = gradients_ + at * line_size_ + c * kLanes<Real>;
      store(hn::MulAdd(weights_[at], share, load(sum)), sum);
    });
  }

 private:
  const Real* lines_;
  Real* gradients_;
  int64_t line_size_;
  std::array<Vector<Real>, kTaps> weights_;
};

/// Calls `use(row, at)` for the rows of the strip from column `left` on. `at` is its first output.
template <class Real, class Use>
HWY_INLINE void for_each_row(const LogitBand<Real>& job, const Strip<Real>& strip, int64_t left,
                             const Use& use) {
  strip.fold_across(left);
  with_taps(job.row_taps, [&](auto taps) TRANSOM_INLINED {
    for (int64_t y = 0; y < std::ssize(job.rows); ++y) {
      use(Row<Real, taps>(strip, job.rows[y]), y * job.pitch + left);
    }
  });
}

template <class Real>
void argmax_of(const LogitBand<Real> job) {
  using Label = typename LogitBand<Real>::Label;
  const Tag<Label> labels;
  const Strip<Real> strip(job);
  for (int64_t left = 0; left < std::ssize(job.columns); left += kLanes<Real>) {
    for_each_row(job, strip, left, [&](const auto& row, int64_t at) TRANSOM_INLINED {
      Vector<Real> best = row.logits(0);
      Vector<Label> winners = hn::Zero(labels);
      for (int64_t c = 1; c < job.classes; ++c) {
        const Vector<Real> logits = row.logits(c);
        const auto wins = hn::AndNot(hn::Le(logits, best), hn::Eq(best, best));
        best = hn::IfThenElse(wins, logits, best);
        winners = hn::IfThenElse(hn::RebindMask(labels, wins),
                                 hn::Set(labels, static_cast<Label>(c)), winners);
      }
      store(winners, job.labels + at);
    });
  }
}

template <class Real>
void loss_of(const LogitBand<Real> job) {
  constexpr int64_t kWidth = kLanes<Real>;
  const Tag<Real> d;
  const Strip<Real> strip(job);
  Real* const kept = strip.line_gradient(0);
  for (int64_t left = 0; left < std::ssize(job.columns); left += kWidth) {
    for_each_row(job, strip, left, [&](const auto& row, int64_t at) TRANSOM_INLINED {
      Vector<Real> maxima = hn::Set(d, lowest<Real>());
      for (int64_t c = 0; c < job.classes; ++c) {
        const Vector<Real> logits = row.logits(c);
        store(logits, kept + c * kWidth);
        maxima = hn::Max(maxima, logits);
      }
      Vector<Real> sums = hn::Zero(d);
      Vector<Real> spreads = hn::Zero(d);
      for (int64_t first = 0; first < job.classes; first += kClassesPerSum) {
        Vector<Real> sum = hn::Zero(d);
        Vector<Real> spread = hn::Zero(d);
        for (int64_t c = first; c < std::min(first + kClassesPerSum, job.classes); ++c) {
          const Vector<Real> logits = hn::Sub(load(kept + c * kWidth), maxima);
          sum = hn::Add(sum, exponential(logits));
          if (job.class_weights == nullptr) continue;
          spread = hn::MulAdd(hn::Set(d, job.class_weights[c]), logits, spread);
        }
        sums = hn::Add(sums, sum);
        spreads = hn::Add(spreads, spread);
      }
      store(maxima, job.maxima + at);
      store(sums, job.sums + at);
      store(logarithm(sums), job.logs + at);
      store(spreads, job.spreads + at);
      for (int64_t lane = 0; lane < kWidth; ++lane) {
        job.hits[at + lane] = kept[job.labels[at + lane] * kWidth + lane] - job.maxima[at + lane];
      }
    });
  }
}

template <class Real>
void gradient_of(const LogitBand<Real> job) {
  using Label = typename LogitBand<Real>::Label;
  const Tag<Real> d;
  const Strip<Real> strip(job);
  for (int64_t left = 0; left < std::ssize(job.columns); left += kLanes<Real>) {
    std::fill_n(strip.line_gradient(0), job.row_taps * strip.line_size(), Real{0});
    for_each_row(job, strip, left, [&](const auto& row, int64_t at) TRANSOM_INLINED {
      const Vector<Label> labels = load(job.labels + at);
      const Vector<Real> maxima = load(job.maxima + at);
      const Vector<Real> factors = load(job.sums + at);
      const Vector<Real> hits = load(job.hits + at);
      const Vector<Real> spreads = load(job.spreads + at);
      for (int64_t c = 0; c < job.classes; ++c) {
        const auto is_label = hn::Eq(labels, hn::Set(Tag<Label>(), static_cast<Label>(c)));
        Vector<Real> share = hn::MulSub(exponential(hn::Sub(row.logits(c), maxima)), factors,
                                        hn::IfThenElseZero(hn::RebindMask(d, is_label), hits));
        if (job.class_weights != nullptr) {
          share = hn::NegMulAdd(hn::Set(d, job.class_weights[c]), spreads, share);
        }
        row.add_gradient(c, share);
      }
    });
    strip.spread_across(left);
  }
}

}  // namespace
}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

template <class Real>
void band_argmax(const LogitBand<Real>& job) {
  TRANSOM_DISPATCH(argmax_of<Real>)(job);
}

template <class Real>
void band_loss(const LogitBand<Real>& job) {
  TRANSOM_DISPATCH(loss_of<Real>)(job);
}

template <class Real>
void band_gradient(const LogitBand<Real>& job) {
  TRANSOM_DISPATCH(gradient_of<Real>)(job);
}

template void band_argmax(const LogitBand<float>&);
template void band_argmax(const LogitBand<double>&);
template void band_loss(const LogitBand<float>&);
template void band_loss(const LogitBand<double>&);
template void band_gradient(const LogitBand<float>&);
template void band_gradient(const LogitBand<double>&);

}  // namespace transom::cpu::simd
#endif
