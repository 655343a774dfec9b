// Folds a run of neighbouring windows along one axis. They share a core, and each adds a suffix of
// the taps before it and a prefix of those after, so a window costs three folds plus its share of
// the core. Nothing is ever subtracted.
//
// `fetch(from, steps, wanted)` gives the cell at position from + steps, or padding.
// `fold(earlier, later)` combines two cells.
#pragma once

#include "cuda/kernels/addressing.cuh"
#include "cuda/kernels/sums.cuh"

namespace transom::cuda {

inline constexpr int kInFlight = 8;

/// One instruction, where a stride in elements takes three.
template <class T>
TRANSOM_INLINE T* stepped(T* line, int position, int step_bytes) {
  return (T*)((const char*)line + static_cast<Long>(position) * step_bytes);
}

/// A window with padding also holds the edge, so a maximum may take that in its place.
TRANSOM_INLINE int nearest_inside(int position, int size) {
  return greater(lesser(position, size - 1), 0);
}

/// Folds `cell_at(0)` to `cell_at(kInFlight - 1)` into `folded`, with all their loads first.
template <class Cell, class Fold, class CellAt>
TRANSOM_INLINE Cell fold_batch(Cell folded, Fold fold, CellAt cell_at) {
  Cell batch[kInFlight];
  TRANSOM_UNROLL for (int i = 0; i < kInFlight; ++i) batch[i] = cell_at(i);
  TRANSOM_UNROLL for (const Cell& cell : batch) folded = fold(folded, cell);
  return folded;
}

/// Folds the batches that start in `taps` into `folded`. `cell_at(from, i)` gives their cells.
template <bool kLongSum, class Cell, class Fold, class CellAt>
TRANSOM_INLINE Cell fold_batches(Cell folded, Range<int> taps, Fold fold, CellAt cell_at) {
  BlockedSum<Cell, kLongSum> all;
  all.start_at(folded);
  _Pragma("unroll 1") for (int from = taps.first; from < taps.last; from += kInFlight) {
    all.end_block();
    all.block = fold_batch(all.block, fold, [&](int i) { return cell_at(from, i); });
  }
  return all.total();
}

template <bool kLongSum, class Fetch, class Fold>
TRANSOM_INLINE auto fold_range(Range<int> taps, Fetch fetch, Fold fold) {
  return fold_batches<kLongSum>(
      fetch(taps.first, 0, true), {taps.first + 1, taps.last}, fold,
      [&](int from, int i) { return fetch(from, i, from + i < taps.last); });
}

/// `Length` windows. If they are too short to share a core, each is folded alone.
template <int Length, int Taps, int Stride, bool IsLongSum>
struct Run {
  static constexpr int kLength = Length;
  static constexpr int kTaps = Taps;
  static constexpr int kStride = Stride;
  static constexpr bool kLongSum = IsLongSum;

  /// The windows of the outputs from o on.
  template <class Cell, class Fetch, class Fold>
  TRANSOM_INLINE static void fold_windows(const BasicAxis<int>& axis, int o, Cell (&cells)[Length],
                                          Fetch fetch, Fold fold) {
    static_assert(Length > 1);
    constexpr int kLast = Length - 1;
    constexpr int kCore = Taps - kLast * Stride;
    const int origin = o * Stride - axis.pad_before;
    const auto fold_taps = [&](int first, int count) {
      Cell cell = fetch(origin, first, true);
      TRANSOM_UNROLL for (int i = 1; i < count; ++i) {
        cell = fold(cell, fetch(origin, first + i, true));
      }
      return cell;
    };
    if constexpr (kCore <= 0) {
      TRANSOM_UNROLL for (int i = 0; i <= kLast; ++i) cells[i] = fold_taps(i * Stride, Taps);
    } else {
      TRANSOM_UNROLL for (int i = 0; i < kLast; ++i) cells[i] = fold_taps(i * Stride, Stride);
      // A long core is a loop, so that the code does not grow with the window.
      constexpr int kUnrolled = kCore <= kLongestUnrolledCore ? kCore : (kCore - 1) % kInFlight + 1;
      cells[kLast] = fold_taps(kLast * Stride, kUnrolled);
      cells[kLast] =
          fold_batches<kLongSum>(cells[kLast], {kLast * Stride + kUnrolled, Taps}, fold,
                                 [&](int tap, int i) { return fetch(origin + tap, i, true); });
      TRANSOM_UNROLL for (int i = kLast - 1; i >= 0; --i) cells[i] = fold(cells[i], cells[i + 1]);
      // The taps after the core load last, so that they need few registers.
      Cell after{};
      TRANSOM_UNROLL for (int i = 0; i < kLast; ++i) {
        const Cell next = fold_taps(Taps + i * Stride, Stride);
        after = i == 0 ? next : fold(after, next);
        cells[i + 1] = fold(cells[i + 1], after);
      }
    }
  }
};

}  // namespace transom::cuda
