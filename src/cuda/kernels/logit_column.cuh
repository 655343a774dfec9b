// Resizes logits in registers for the fused kernels, and holds the argmax's kernel. A thread takes
// a few outputs down one column, which read the same inputs. A warp takes neighbouring columns.
#pragma once

#include "core/cells.hpp"
#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

/// An axis's cells, with what the stub knows of it as constants.
template <class Config>
TRANSOM_INLINE core::Cells<int> cells_along(const LogitArguments& arguments, int which) {
  BasicAxis<int> axis = arguments.axes[which];
  axis.sampling = which == kDepth    ? Config::kDepthSampling
                  : which == kHeight ? Config::kHeightSampling
                                     : Config::kWidthSampling;
  if constexpr (!Config::kPrecise) axis.precise = 0;
  return core::Cells<int>(axis);
}

TRANSOM_INLINE Long offset_in(const BasicView<Long>& view, int item, int z, int y, int x) {
  return item * view.batch + z * view.axis[kDepth] + y * view.axis[kHeight] + x * view.axis[kWidth];
}

template <class R, int kTaps, class Value>
TRANSOM_INLINE R weighted(const R (&weights)[kTaps], Value value) {
  if constexpr (kTaps == 1) return value(0);
  R sum = weights[0] * value(0);
  TRANSOM_UNROLL for (int at = 1; at < kTaps; ++at) sum = fused(weights[at], value(at), sum);
  return sum;
}

template <class Config>
class LogitColumn {
  using T = typename Config::Element;
  using R = Real<T>;
  static constexpr int kRows = Config::kRows;
  static constexpr int kSlices = Config::kDepthTaps;
  static constexpr int kLines = Config::kHeightTaps;
  static constexpr int kAcross = Config::kWidthTaps;

 public:
  /// One class's rows of inputs, resized along the other axes.
  struct Lines {
    R at[kLines];
  };

  int lane = static_cast<int>(threadIdx.x % kWarpColumns);
  int warp =
      static_cast<int>(blockIdx.x * (Config::kThreads / kWarpColumns) + threadIdx.x / kWarpColumns);
  int band = warp;  // The number of the warp's rows, among those of the whole batch.
  int strip;        // And of its columns, along the width.
  int rows = 0;     // Of the warp. Rows and lanes past the end repeat the last.
  int columns;
  int cell;  // Of the thread's column.
  R across[kAcross];
  R down[kRows][kLines];

  TRANSOM_INLINE LogitColumn(const Pointers& pointers, const LogitArguments& arguments)
      : arguments_(arguments) {
    if (warp >= arguments.warps) return;
    strip = arguments.strips.take(band);
    item_ = band;
    const int piece = arguments.pieces.take(item_);
    const int row_cell = arguments.row_cells.take(item_);
    z_ = arguments.slices.take(item_);
    const auto depth = cells_along<Config>(arguments, kDepth);
    const auto height = cells_along<Config>(arguments, kHeight);
    const auto width = cells_along<Config>(arguments, kWidth);
    const Range<int> run = height.outputs_of({row_cell, row_cell + 1});
    top_ = run.first + piece * kRows;
    rows = clamped(run.last - top_, 0, kRows);
    if (rows == 0) return;
    columns = lesser(arguments.axes[kWidth].out - strip * kWarpColumns, kWarpColumns);
    x_ = strip * kWarpColumns + lesser(lane, columns - 1);
    cell = width.cell_of(x_);

    const int slice_cell = depth.cell_of(z_);
    TRANSOM_UNROLL for (int k = 0; k < kSlices; ++k) deep_[k] = depth.template weight<R>(z_, k);
    TRANSOM_UNROLL for (int i = 0; i < kAcross; ++i) across[i] = width.template weight<R>(x_, i);
    TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) {
      TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
        down[row][j] = height.template weight<R>(y_of(row), j);
      }
      TRANSOM_UNROLL for (int k = 0; k < kSlices; ++k) {
        TRANSOM_UNROLL for (int i = 0; i < kAcross; ++i) {
          const Long offset = offset_in(arguments.logits, item_, depth.input_at(slice_cell + k),
                                        height.input_at(row_cell + j), width.input_at(cell + i));
          taps_[j][k][i] = settled(static_cast<const T*>(pointers.source) + offset);
        }
      }
    }
  }

  /// Of one of the thread's outputs, in a tensor with the shape of the labels.
  TRANSOM_INLINE Long offset(const BasicView<Long>& view, int row) const {
    return offset_in(view, item_, z_, y_of(row), x_);
  }

  TRANSOM_INLINE bool owns(int row) const { return row < rows && lane < columns; }

  TRANSOM_INLINE Lines lines(int c) const {
    const int stride = static_cast<int>(arguments_.logits.plane);
    Lines folded;
    TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) {
      folded.at[j] = weighted(deep_, [&](int k) {
        return weighted(across, [&](int i) { return widen(*advanced(taps_[j][k][i], stride, c)); });
      });
    }
    return folded;
  }

  /// A loss and its gradient get the same bits, so that no logit passes its pixel's maximum. The
  /// sum starts from +0, so that no logit is -0.
  TRANSOM_INLINE R logit(const Lines& folded, int row) const {
    R sum = 0;
    TRANSOM_UNROLL for (int j = 0; j < kLines; ++j) sum = fused(down[row][j], folded.at[j], sum);
    return sum;
  }

  /// Calls `use(c, lines(c))` in order, with the loads of several classes in flight.
  template <class Use>
  TRANSOM_INLINE void for_each_class(int first, int last, Use use) const {
    constexpr int kAbreast = Config::kClassesAbreast;
    int c = first;
    _Pragma("unroll 1") for (; c + kAbreast <= last; c += kAbreast) {
      Lines folded[kAbreast];
      TRANSOM_UNROLL for (int at = 0; at < kAbreast; ++at) folded[at] = lines(c + at);
      TRANSOM_UNROLL for (int at = 0; at < kAbreast; ++at) use(c + at, folded[at]);
    }
    if constexpr (kAbreast > 1) {
      _Pragma("unroll 1") for (; c < last; ++c) use(c, lines(c));
    }
  }

 private:
  TRANSOM_INLINE int y_of(int row) const { return top_ + lesser(row, rows - 1); }

  const LogitArguments& arguments_;
  int item_;
  int z_;
  int top_;
  int x_;
  R deep_[kSlices];
  const T* taps_[kLines][kSlices][kAcross];
};

/// NaN if either is, and always the same one.
TRANSOM_INLINE float larger_logit(float a, float b) { return max_or_nan(a, b); }
TRANSOM_INLINE double larger_logit(double a, double b) { return b <= a || a != a ? a : b; }

/// The class of each output with the largest logit.
template <class Config>
class LogitArgmax {
  using R = Real<typename Config::Element>;
  using Label = typename Config::Label;
  static constexpr int kRows = Config::kRows;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LogitArguments& arguments) {
    const LogitColumn<Config> column(pointers, arguments);
    wait_for_earlier_kernels();
    if (column.rows == 0) return;
    R best[kRows];
    int winners[kRows] = {};
    TRANSOM_UNROLL for (R& logit : best) logit = lowest<R>();
    column.for_each_class(0, arguments.classes, [&](int c, const auto& lines) {
      TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
        const R next = larger_logit(best[row], column.logit(lines, row));
        if (bit_cast<Bits<sizeof(R)>>(next) != bit_cast<Bits<sizeof(R)>>(best[row]))
          winners[row] = c;
        best[row] = next;
      }
    });
    TRANSOM_UNROLL for (int row = 0; row < kRows; ++row) {
      if (!column.owns(row)) continue;
      static_cast<Label*>(pointers.result)[column.offset(arguments.labels, row)] =
          static_cast<Label>(winners[row]);
    }
  }
};

}  // namespace transom::cuda
