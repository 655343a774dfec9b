// Weighted windows of a few taps: plain resizing, and averages and gradients like it. A thread
// keeps the weights of a run of result elements in registers, and marches down the rows of one
// plane after another.
#pragma once

#include "cuda/kernels/stencil.cuh"

namespace transom::cuda {

template <class Config>
class Direct {
  using T = typename Config::Element;
  using Weight = WeightOf<Config>;

  static constexpr bool kPicks = Config::kPicks;
  static constexpr bool kFixed = Config::kFixedPoint;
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
  static constexpr bool kMayPrefetch = Config::kSharesLines && !Config::kHasDepth;
  static constexpr int kStores = kSpaced ? kPlaces : 1;

  using Taps = Stencil<Config, greater(kSlices, greater(kRows, kTaps))>;
  using Value = Either<kPicks, T, Weight>;
  struct Line {
    Value at[kRun];
  };

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const DirectArguments& arguments) {
    const Shape& shape = arguments.shape;
    const Tile tile = block_tile<Config>(shape, arguments.tiling);
    fill_table(arguments, tile);
    __syncthreads();

    // The planner gives a block no more runs than it has threads.
    int plane = threadIdx.x;
    const int run = arguments.runs_per_row.take(plane);
    const int top = arguments.marches.take(plane) * arguments.rows_per_march;
    if (plane >= lesser(arguments.planes_abreast, tile.planes) || top >= tile.rows) return;
    Direct thread(arguments, tile, run);
    if (!thread.exists_[0]) return;
    const int first = 1 + top;
    const int end = 1 + lesser(top + arguments.rows_per_march, tile.rows);
    thread.enter(pointers, tile, plane, top);
    if (kMayPrefetch && arguments.prefetches)
      thread.prefetch_rows(arguments, tile, run, first, end);
    wait_for_earlier_kernels();
    _Pragma("unroll 1") while (true) {
      if constexpr (Config::kSharesLines) {
        thread.march_by_source(first, end);
      } else {
        thread.march_by_result(first, end);
      }
      plane += arguments.planes_abreast;
      if (plane >= tile.planes) return;
      thread.enter(pointers, tile, plane, top);
      if (kMayPrefetch && arguments.prefetches)
        thread.prefetch_rows(arguments, tile, run, first, end);
    }
  }

 private:
  /// The tile's depth, then its rows, then its columns.
  TRANSOM_INLINE static Taps* table() { return reinterpret_cast<Taps*>(shared_memory()); }

  /// Entries past the result's edge repeat the last real one.
  TRANSOM_INLINE static void fill_table(const DirectArguments& arguments, const Tile& tile) {
    const int first_column = 1 + arguments.tiling.rows.value;
    const int entries = first_column + arguments.tiling.columns.value;
    _Pragma("unroll 1") for (int entry = threadIdx.x + (Config::kHasDepth ? 0 : 1); entry < entries;
                             entry += Config::kThreads) {
      const int a = entry >= first_column ? kWidth : entry > 0 ? kHeight : kDepth;
      const int at = a == kWidth    ? tile.left + entry - first_column
                     : a == kHeight ? tile.top + entry - 1
                                    : tile.z;
      const BasicAxis<int> axis = specialised<Config>(arguments.shape.axes[a]);
      const int position = lesser(at, result_size<Config>(axis) - 1);
      Taps taps = Taps::at(axis, position, a == kWidth ? arguments.shape.divisor_override : 1);
      if (Config::kLoadsAllTaps && a == kWidth) taps.keep_within(axis.in, kTaps);
      table()[entry] = taps;
    }
  }

  TRANSOM_INLINE Direct(const DirectArguments& arguments, const Tile& tile, int run)
      : shape_(arguments.shape) {
    const auto source = source_plane<Config>({}, shape_, 0, 0);
    const auto result = result_plane<Config>({}, shape_, 0, 0);
    if constexpr (Config::kHasDepth) depth_ = *table();
    TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
      int column = kSpaced ? run + place * arguments.runs_per_row.value : run * kRun + place;
      int channel = take_channel<Config>(arguments.tiling, column);
      exists_[place] = column < tile.columns && channel < tile.channels;
      if (kSpaced && !exists_[place]) column = channel = 0;
      columns_[place] = table()[1 + arguments.tiling.rows.value + column];
      sources_[place] =
          columns_[place].start * source.column_stride() + channel * source.channel_stride();
      results_[place] = column * result.column_stride() + channel * result.channel_stride();
    }
  }

  TRANSOM_INLINE void enter(const Pointers& pointers, const Tile& tile, int plane, int top) {
    plane += tile.plane;
    source_ = settled(
        source_plane<Config>(pointers, shape_, plane, tile.channel).at(depth_.position(0), 0, 0));
    result_ = settled(result_plane<Config>(pointers, shape_, plane, tile.channel)
                          .at(tile.z, tile.top + top, tile.left) +
                      results_[0]);
  }

  /// Asks the L2 for a whole march at once. The threads that march abreast take a row each.
  TRANSOM_INLINE void prefetch_rows(const DirectArguments& arguments, const Tile& tile, int run,
                                    int first, int end) const {
    constexpr int kLine = 128 / sizeof(T);
    const int stride = source_plane<Config>({}, shape_, 0, 0).column_stride();
    const Taps* const columns = table() + 1 + arguments.tiling.rows.value;
    const int left = columns[0].position(0) * stride;
    const int right = columns[tile.columns - 1].position(kTaps - 1) * stride + tile.channels - 1;
    const int last = table()[end - 1].position(kRows - 1);
    _Pragma("unroll 1") for (int y = table()[first].start + run; y <= last;
                             y += arguments.runs_per_row.value) {
      _Pragma("unroll 1") for (int x = left; x < right + kLine; x += kLine) {
        prefetch_line(source_ + (y * shape_.source.axis[kHeight] + lesser(x, right)));
      }
    }
  }

  /// Taps of zero weight are left out, so that an infinity beside a window stays out of it.
  TRANSOM_INLINE static Weight add(Weight sum, Weight weight, Weight value, int tap) {
    if constexpr (kFixed) {
      return sum + weight * value;
    } else if (tap == 0 && !Config::kBackward) {
      return weight * value;
    } else {
      return weight != 0 ? fused(weight, value, sum) : sum;
    }
  }

  TRANSOM_INLINE Weight start_sum(int axis) const {
    return kFixed ? (1 << shape_.axes[axis].shift) / 2 : 0;
  }

  TRANSOM_INLINE Weight across(Weight sum) const {
    if constexpr (kFixed) {
      sum >>= shape_.axes[kWidth].shift;
      // A triangle's weights are positive, and so cannot overshoot.
      if (specialised<Config>(shape_.axes[kWidth]).radius() > 1) sum = clamped(sum, 0, 255);
    }
    return sum;
  }

  /// One place's taps along the width.
  TRANSOM_INLINE void filter_across(const T* first, int place, Value (&sums)[kLanes]) const {
    const auto source = source_plane<Config>({}, shape_, 0, 0);
    TRANSOM_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      if constexpr (kPicks) {
        const Pack<T, kLanes> pack = load<kLanes>(first);
        TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) sums[lane] = pack[lane];
      } else {
        const Weight weight = columns_[place].weights[tap];
        const bool wanted =
            Config::kLoadsAllTaps || (tap == 0 && !Config::kBackward) || weight != 0;
        // Zero times this changes no sum, not even -0.
        const T unread = tap == 0 ? T{} : negative_zero<T>();
        const auto pack = load_if<kLanes>(wanted, source.beside(first, 0, 0, tap), unread);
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
      const int slices = slice > 0 ? depth_.position(slice) - depth_.position(0) : 0;
      const T* const row = settled(
          source_ + (slices * shape_.source.axis[kDepth] + y * shape_.source.axis[kHeight]));
      TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
        Value sums[kLanes];
        filter_across(row + sources_[place], place, sums);
        TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
          Value& value = filtered.at[place + lane];
          if constexpr (kPicks) {
            value = sums[lane];
          } else if constexpr (Config::kHasDepth) {
            value = add(value, depth_.weights[slice], sums[lane], slice);
          } else {
            value = across(sums[lane]);
          }
        }
      }
    }
    return filtered;
  }

  /// A result row from its kRows lines. Pixels are yet to be clamped.
  TRANSOM_INLINE Line blend(const Line* lines, const Taps& row) const {
    if constexpr (kPicks) {
      return lines[0];
    } else {
      Line blended;
      TRANSOM_UNROLL for (int at = 0; at < kRun; ++at) {
        Weight sum = start_sum(kHeight);
        TRANSOM_UNROLL for (int tap = 0; tap < kRows; ++tap) {
          sum = add(sum, row.weights[tap], lines[tap].at[at], tap);
        }
        if constexpr (kFixed) sum >>= shape_.axes[kHeight].shift;
        if constexpr (kDivides) {
          const float across =
              (Config::kHasDepth ? depth_.divisor() : 1) * columns_[at / kLanes].divisor();
          sum = mean_over<Config>(shape_, row.divisor() * across).of(sum);
        }
        blended.at[at] = sum;
      }
      return blended;
    }
  }

  /// Writes the next result row.
  TRANSOM_INLINE void write(const Line& line) {
    constexpr int kEach = kRun / kStores;
    T* const row = settled(result_);
    TRANSOM_UNROLL for (int place = 0; place < kStores; ++place) {
      const auto value = [&](int at) { return line.at[place + at]; };
      Pack<T, kEach> pack;
      if constexpr (kFixed) {
        pack = saturated<kEach>(value);
      } else {
        pack = Pack<T, kEach>::of(value);
      }
      if (place == 0 || exists_[place])
        store(place == 0 ? row : row + (results_[place] - results_[0]), pack);
    }
    result_ = row + shape_.result.axis[kHeight];
  }

  /// Where neighbouring results share source rows: filters each of those once, kAtOnce at a time
  /// so that their loads overlap, and writes the results that they complete.
  TRANSOM_INLINE void march_by_source(int row, int end) {
    Line lines[kRows - 1 + kAtOnce] = {};
    const int last_line = table()[end - 1].position(kRows - 1);
    Taps taps = table()[row];
    _Pragma("unroll 1") for (int next = taps.start; row < end; next += kAtOnce) {
      TRANSOM_UNROLL for (int i = 0; i < kRows - 1 + kAtOnce; ++i) {
        lines[i] =
            i < kRows - 1 ? lines[i + kAtOnce] : line(lesser(next + i - (kRows - 1), last_line));
      }
      TRANSOM_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        _Pragma("unroll 1") while (row < end && taps.start == next + i - (kRows - 1)) {
          write(blend(&lines[i], taps));
          taps = table()[++row];  // The columns' entries follow the last row's.
        }
      }
    }
  }

  /// Otherwise: makes kAtOnce results before it stores the first, so that their loads overlap.
  TRANSOM_INLINE void march_by_result(int row, int end) {
    _Pragma("unroll 1") for (; row < end; row += kAtOnce) {
      Line results[kAtOnce];
      TRANSOM_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        const Taps taps = table()[lesser(row + i, end - 1)];
        Line lines[kRows];
        TRANSOM_UNROLL for (int tap = 0; tap < kRows; ++tap) {
          lines[tap] = line(tap == 0 && !Config::kBackward ? taps.start : taps.position(tap));
        }
        results[i] = blend(lines, taps);
      }
      TRANSOM_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        if (i == 0 || row + i < end) write(results[i]);
      }
    }
  }

  const Shape& shape_;
  const T* source_;  // The plane's first slice that counts.
  T* result_;        // The first place of the next row.
  Taps depth_{};
  Taps columns_[kPlaces];
  bool exists_[kPlaces];
  int sources_[kPlaces];
  int results_[kPlaces];
};

}  // namespace transom::cuda
