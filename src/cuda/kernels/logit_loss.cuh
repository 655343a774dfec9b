// Cross-entropy of resized logits. Each warp leaves its sums in the workspace, and one block adds
// them in a fixed order.
#pragma once

#include "cuda/kernels/logit_column.cuh"

namespace transom::cuda {

struct LossSums {
  double losses;
  double weights;

  TRANSOM_INLINE void add(const LossSums& other) {
    losses += other.losses;
    weights += other.weights;
  }

  TRANSOM_INLINE void add_across_warp() {
    TRANSOM_UNROLL for (int distance = kWarpColumns / 2; distance > 0; distance /= 2) {
      add(from_lane_across(*this, distance));
    }
  }
};

template <class R>
TRANSOM_INLINE R class_weight(const Pointers& pointers, const LogitArguments& arguments, int c) {
  return arguments.has_weight ? static_cast<const R*>(pointers.weight)[c] : R(1);
}

/// An output's entry of the target.
template <class Config>
struct TargetLabel {
  using R = Real<typename Config::Element>;

  int value;  // Always a class, so that it can index.
  bool is_ignored;
  R weight;  // NaN if the entry is no class, and is not ignored.

  TRANSOM_INLINE TargetLabel(const Pointers& pointers, const LogitArguments& arguments, Long at) {
    const Long entry = static_cast<const typename Config::Label*>(pointers.target)[at];
    const bool is_class = entry >= 0 && entry < arguments.classes;
    value = is_class ? static_cast<int>(entry) : 0;
    is_ignored = entry == arguments.ignore_index;
    weight = is_class ? class_weight<R>(pointers, arguments, value) : bit_cast<float>(0x7fc00000U);
    if (is_ignored) weight = 0;
  }
};

template <class Config>
class LogitLoss {
  using R = Real<typename Config::Element>;
  static constexpr int kRows = Config::kRows;
  /// Exponentials are summed in blocks, so that thousands of classes stay accurate.
  static constexpr int kClassesPerSum = 64;

  /// Of logits less their maximum.
  struct ClassSums {
    R exponentials[kRows] = {};
    R weighted[kRows] = {};  // This and the next only if the labels are smoothed.
    R weights = 0;
  };

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LogitArguments& arguments) {
    const LogitColumn<Config> column(pointers, arguments);
    wait_for_earlier_kernels();
    if (column.warp >= arguments.warps) return;
    LossSums sums = column.rows == 0 ? LossSums{} : losses_of(column, pointers, arguments);
    if (arguments.is_per_pixel) return;
    sums.add_across_warp();
    if (column.lane == 0) static_cast<LossSums*>(pointers.workspace)[column.warp] = sums;
  }

 private:
  TRANSOM_INLINE static LossSums losses_of(const LogitColumn<Config>& column,
                                           const Pointers& pointers,
                                           const LogitArguments& arguments) {
    R maxima[kRows];
    TRANSOM_UNROLL for (R& maximum : maxima) maximum = lowest<R>();
    column.for_each_class(0, arguments.classes, [&](int /*c*/, const auto& lines) {
      TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
        maxima[row] = larger_logit(maxima[row], column.logit(lines, row));
      }
    });
    const ClassSums classes = sums_of(column, maxima, pointers, arguments);

    // Every load comes before the first store, which might alias it.
    const R kept = static_cast<R>(arguments.kept);
    const R spread = static_cast<R>(arguments.spread);
    R losses[kRows];
    R factors[kRows];
    LossSums sums{};
    TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
      const TargetLabel<Config> label(pointers, arguments, column.offset(arguments.labels, row));
      const R logarithm = natural_log(classes.exponentials[row]);
      const R hit = column.logit(column.lines(label.value), row) - maxima[row];
      R loss = kept * label.weight * (logarithm - hit);
      if constexpr (Config::kSmooths) {
        loss += spread * (classes.weights * logarithm - classes.weighted[row]);
      }
      losses[row] = label.is_ignored ? 0 : loss;
      factors[row] = (kept * label.weight + spread * classes.weights) / classes.exponentials[row];
      if (column.owns(row)) sums.add({losses[row], label.weight});
    }
    TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
      if (!column.owns(row)) continue;
      if (arguments.is_per_pixel) {
        static_cast<R*>(pointers.result)[column.offset(arguments.losses, row)] = losses[row];
      }
      if (!arguments.keeps_statistics) continue;
      R* const own = static_cast<R*>(pointers.statistics) + column.offset(arguments.dense, row);
      own[0] = maxima[row];
      own[arguments.pixels] = factors[row];
    }
    return sums;
  }

  TRANSOM_INLINE static ClassSums sums_of(const LogitColumn<Config>& column,
                                          const R (&maxima)[kRows], const Pointers& pointers,
                                          const LogitArguments& arguments) {
    ClassSums total;
    _Pragma("unroll 1") for (int first = 0; first < arguments.classes; first += kClassesPerSum) {
      ClassSums block;
      const int last = lesser(first + kClassesPerSum, arguments.classes);
      column.for_each_class(first, last, [&](int c, const auto& lines) {
        const R weight = Config::kSmooths ? class_weight<R>(pointers, arguments, c) : 0;
        if constexpr (Config::kSmooths) block.weights += weight;
        TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
          const R logit = column.logit(lines, row) - maxima[row];
          block.exponentials[row] += natural_exp(logit);
          if constexpr (Config::kSmooths) {
            block.weighted[row] = fused(weight, logit, block.weighted[row]);
          }
        }
      });
      total.weights += block.weights;
      TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
        total.exponentials[row] += block.exponentials[row];
        total.weighted[row] += block.weighted[row];
      }
    }
    return total;
  }
};

template <class Config>
class LossTotal {
  using R = Real<typename Config::Element>;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LogitArguments& arguments) {
    wait_for_earlier_kernels();
    LossSums sums{};
    _Pragma("unroll 8") for (int at = threadIdx.x; at < arguments.warps; at += Config::kThreads) {
      sums.add(static_cast<const LossSums*>(pointers.workspace)[at]);
    }
    sums.add_across_warp();
    auto* const warps = reinterpret_cast<LossSums*>(shared_memory());
    if (threadIdx.x % kWarpColumns == 0) warps[threadIdx.x / kWarpColumns] = sums;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int at = 1; at < Config::kThreads / kWarpColumns; ++at) sums.add(warps[at]);
    *static_cast<R*>(pointers.result) =
        static_cast<R>(arguments.is_mean ? sums.losses / sums.weights : sums.losses);
    if (arguments.is_mean && arguments.keeps_statistics) {
      static_cast<R*>(pointers.statistics)[2 * arguments.pixels] = static_cast<R>(sums.weights);
    }
  }
};

}  // namespace transom::cuda
