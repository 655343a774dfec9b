// Weighted windows of a few taps: plain resizing, and averages and gradients like it. A thread
// keeps the weights of a run of result elements in registers, and marches down the rows.
#pragma once

#include "cuda/kernels/weights.cuh"

namespace transom::cuda {

template <class Config>
class Direct {
  using T = typename Config::Element;
  using Weight = WeightOf<Config>;

  static constexpr bool kPicks = Config::kReduction == Reduction::Pick;
  static constexpr bool kFixed = Config::kReduction == Reduction::FixedPoint;
  static constexpr bool kDivides = Config::kReduction == Reduction::Average && !Config::kBackward;
  static constexpr int kSlices = Config::kSliceTaps;
  static constexpr int kRows = Config::kRowTaps;
  static constexpr int kTaps = Config::kColumnTaps;
  static constexpr int kAtOnce = Config::kAtOnce;
  // A run is kPlaces x kLanes elements. Lanes are channels of one pixel, which load together.
  // Places are neighbours, which store together, or else spaced out to alternate with those of
  // other threads, which needs no alignment and keeps a warp's loads close.
  static constexpr int kRun = Config::kRun;
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kPlaces = kRun / kLanes;
  static constexpr bool kSpaced = Config::kSpaced;

  using Value = Either<kPicks, T, Weight>;
  struct Line {
    Value at[kRun];
  };

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const DirectArguments& arguments) {
    const Shape& shape = arguments.shape;
    const Tile tile = block_tile<Config>(shape, arguments.tiling);
    const Tables<Config> tables(arguments.tiling, arguments.tables);
    tables.fill(shape.axes, tile.z, tile.top, tile.left, shape.divisor_override);
    __syncthreads();

    // The planner gives a block no more runs than it has threads.
    int plane = threadIdx.x;
    const int run = arguments.runs_per_row.take(plane);
    const int top = arguments.marches.take(plane) * arguments.rows_per_march;
    if (plane >= tile.planes || top >= tile.rows) return;
    const Direct thread(pointers, arguments, tables, tile, plane, run);
    if (!thread.exists_[0]) return;
    wait_for_earlier_kernels();
    const int bottom = lesser(top + arguments.rows_per_march, tile.rows);
    if constexpr (Config::kSharesLines) {
      thread.march_by_source(top, bottom);
    } else {
      thread.march_by_result(top, bottom);
    }
  }

 private:
  TRANSOM_INLINE Direct(const Pointers& pointers, const DirectArguments& arguments,
                        const Tables<Config>& tables, const Tile& tile, int plane, int run)
      : shape_(arguments.shape),
        source_(source_plane<Config>(pointers, shape_, tile.plane + plane, tile.channel)),
        rows_(tables.of(kHeight)),
        top_(tile.top) {
    const auto result = result_plane<Config>(pointers, shape_, tile.plane + plane, tile.channel);

    const Table<Weight> slices = tables.of(kDepth);
    const Entry depth = Config::kHasDepth ? slices.entries[0] : Entry{0, 1};
    TRANSOM_UNROLL for (int tap = 0; tap < kSlices; ++tap) {
      slice_offsets_[tap] =
          (position(depth, tap) - position(depth, 0)) * shape_.source.axis[kDepth];
      if constexpr (!kPicks) slice_weights_[tap] = slices.weight(0, tap);
    }
    const Table<Weight> columns = tables.of(kWidth);
    TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
      int column = kSpaced ? run + place * arguments.runs_per_row.value : run * kRun + place;
      int channel = take_channel<Config>(arguments.tiling, column);
      exists_[place] = column < tile.columns && channel < tile.channels;
      if (kSpaced && !exists_[place]) column = channel = 0;
      const Entry entry = columns.entries[column];
      sources_[place] =
          source_.at(position(depth, 0), 0, entry.start) + channel * source_.channel_stride();
      results_[place] =
          result.at(tile.z, tile.top, tile.left + column) + channel * result.channel_stride();
      TRANSOM_UNROLL for (int tap = 0; tap < (kPicks ? 0 : kTaps); ++tap) {
        weights_[place][tap] = columns.weight(column, tap);
      }
      if constexpr (kDivides) {
        counts_[place] = divisor_of(shape_.axes[kDepth], tile.z, depth) *
                         divisor_of(shape_.axes[kWidth], tile.left + column, entry);
      }
    }
  }

  /// A valid position even for a tap beyond the entry's count, which in a gradient may be zero.
  TRANSOM_INLINE static int position(const Entry& entry, int tap) {
    if (!Config::kBackward && tap == 0) return entry.start;
    return greater(entry.start + lesser(tap, entry.count - 1), 0);
  }

  /// Taps of zero weight are left out, so that an infinity beside a window stays out of it.
  TRANSOM_INLINE static Weight add(Weight sum, Weight weight, Weight value, int tap) {
    if constexpr (kFixed) {
      return sum + weight * value;
    } else if (tap == 0) {
      return Config::kBackward && weight == 0 ? 0 : weight * value;
    } else {
      return weight != 0 ? fused(weight, value, sum) : sum;
    }
  }

  TRANSOM_INLINE Weight start_sum(int axis) const {
    return kFixed ? (1 << shape_.axes[axis].shift) / 2 : 0;
  }

  TRANSOM_INLINE Weight finish_sum(Weight sum, int axis) const {
    if constexpr (kFixed) {
      sum >>= shape_.axes[axis].shift;
      // A triangle's weights are positive, and so cannot overshoot.
      if (specialised<Config>(shape_.axes[axis]).radius() > 1) sum = clamped(sum, 0, 255);
    }
    return sum;
  }

  /// One place's taps along the width.
  TRANSOM_INLINE void filter_across(const T* first, int place, Value (&sums)[kLanes]) const {
    TRANSOM_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      if constexpr (kPicks) {
        const Pack<T, kLanes> pack = load<kLanes>(first);
        TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) sums[lane] = pack[lane];
      } else {
        const Weight weight = weights_[place][tap];
        const bool wanted = (tap == 0 && !Config::kBackward) || weight != 0;
        // Zero times this changes no sum, not even -0.
        const T unread = tap == 0 ? T{} : negative_zero<T>();
        const auto pack = load_if<kLanes>(wanted, source_.beside(first, 0, 0, tap), unread);
        TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
          const Weight value = widen(pack[lane]);
          if constexpr (kFixed) {
            sums[lane] = (tap == 0 ? start_sum(kWidth) : sums[lane]) + weight * value;
          } else {
            sums[lane] = tap == 0 ? weight * value : fused(weight, value, sums[lane]);
          }
        }
      }
    }
  }

  /// Source row y, filtered along its width and depth.
  TRANSOM_INLINE Line line(int y) const {
    Line filtered{};
    TRANSOM_UNROLL for (int slice = 0; slice < kSlices; ++slice) {
      const int row = slice_offsets_[slice] + y * shape_.source.axis[kHeight];
      TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
        Value sums[kLanes];
        filter_across(advanced(sources_[place], row), place, sums);
        TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
          Value& value = filtered.at[place + lane];
          if constexpr (kPicks) {
            value = sums[lane];
          } else if constexpr (Config::kHasDepth) {
            value = add(value, slice_weights_[slice], sums[lane], slice);
          } else {
            value = finish_sum(sums[lane], kWidth);
          }
        }
      }
    }
    return filtered;
  }

  /// Result row `row` from its kRows lines.
  TRANSOM_INLINE Line blend(const Line* lines, int row) const {
    if constexpr (kPicks) {
      return lines[0];
    } else {
      Line blended;
      TRANSOM_UNROLL for (int at = 0; at < kRun; ++at) {
        Weight sum = start_sum(kHeight);
        TRANSOM_UNROLL for (int tap = 0; tap < kRows; ++tap) {
          sum = add(sum, rows_.weight(row, tap), lines[tap].at[at], tap);
        }
        if constexpr (kDivides) {
          const float rows = divisor_of(shape_.axes[kHeight], top_ + row, rows_.entries[row]);
          sum = mean_over<Config>(shape_, rows * counts_[at / kLanes]).of(sum);
        }
        blended.at[at] = finish_sum(sum, kHeight);
      }
      return blended;
    }
  }

  TRANSOM_INLINE void write(const Line& line, int row) const {
    const int offset = row * shape_.result.axis[kHeight];
    if constexpr (kSpaced) {
      TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
        if (exists_[place]) *advanced(results_[place], offset) = narrow<T>(line.at[place]);
      }
    } else {
      store(advanced(results_[0], offset), Pack<T, kRun>::of([&](int at) { return line.at[at]; }));
    }
  }

  /// Where neighbouring results share source rows: filters each of those once, kAtOnce at a time
  /// so that their loads overlap, and writes the results that they complete.
  TRANSOM_INLINE void march_by_source(int row, int bottom) const {
    Line lines[kRows - 1 + kAtOnce] = {};
    const int last_line = position(rows_.entries[bottom - 1], kRows - 1);
    int start = rows_.entries[row].start;
    _Pragma("unroll 1") for (int next = start; row < bottom; next += kAtOnce) {
      TRANSOM_UNROLL for (int i = 0; i < kRows - 1 + kAtOnce; ++i) {
        lines[i] =
            i < kRows - 1 ? lines[i + kAtOnce] : line(lesser(next + i - (kRows - 1), last_line));
      }
      TRANSOM_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        _Pragma("unroll 1") while (row < bottom && start == next + i - (kRows - 1)) {
          write(blend(&lines[i], row), row);
          start = rows_.entries[++row].start;  // The columns' entries follow the last row's.
        }
      }
    }
  }

  /// Otherwise: makes kAtOnce results before it stores the first, so that their loads overlap.
  TRANSOM_INLINE void march_by_result(int top, int bottom) const {
    _Pragma("unroll 1") for (; top < bottom; top += kAtOnce) {
      Line results[kAtOnce];
      TRANSOM_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        const int row = lesser(top + i, bottom - 1);
        Line lines[kRows];
        TRANSOM_UNROLL for (int tap = 0; tap < kRows; ++tap) {
          lines[tap] = line(position(rows_.entries[row], tap));
        }
        results[i] = blend(lines, row);
      }
      TRANSOM_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        if (top + i < bottom) write(results[i], top + i);
      }
    }
  }

  const Shape& shape_;
  const Plane<Config, const T> source_;
  const Table<Weight> rows_;
  const int top_;

  int slice_offsets_[kSlices];
  Weight slice_weights_[kSlices];
  bool exists_[kPlaces];
  const T* sources_[kPlaces];
  T* results_[kPlaces];
  Weight weights_[kPlaces][kTaps];
  float counts_[kPlaces];
};

}  // namespace transom::cuda
