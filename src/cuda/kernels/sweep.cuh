// Pooling with large windows that overlap: down the columns from global memory, then across the
// lines in shared memory. Along a sliding axis a thread folds a run of windows at once.
#pragma once

#include "cuda/kernels/phases.cuh"
#include "cuda/kernels/pooling.cuh"
#include "cuda/kernels/runs.cuh"

namespace transom::cuda {

template <class Config>
class Sweep {
  using T = typename Config::Element;
  using Index = typename Config::Index;

  static constexpr bool kMax = Config::kReduction == Reduction::Max;
  // Going down first meets ties out of row-major order. Places settle them; float maxima without
  // indices do without, since the only ties that differ are zeros, which first_zero() settles.
  static constexpr bool kPlaced =
      kMax && (Config::kIndexForm != IndexForm::None || kSame<T, double>);
  static constexpr int kChunk = Config::kChunk;
  static constexpr int kRunDown = Config::Down::kLength;
  static constexpr int kRunAcross = Config::Across::kLength;

  using Value = Either<kMax, Wide<T>, Real<T>>;
  // A place is (z * height + y) * 2^kColumnBits + x, where x counts from the tile's first column.
  using Cell = Either<kPlaced, Winner<Value>, Value>;
  static constexpr int kColumnBits = 13;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const SweepArguments& arguments) {
    int block = static_cast<int>(blockIdx.x);
    if constexpr (Config::kPhased) {
      Pointers moved = pointers;
      SweepArguments phase = arguments;
      const int first_index = enter_phase<Config>(moved, phase.shape, arguments.phases, block);
      run_tile(moved, phase, block, first_index);
    } else {
      run_tile(pointers, arguments, block, 0);
    }
  }

 private:
  TRANSOM_INLINE static void run_tile(const Pointers& pointers, const SweepArguments& arguments,
                                      int block, int first_index) {
    const Shape& shape = arguments.shape;
    const Tile tile = block_tile<Config>(shape, arguments.tiling, block);
    // The tiles are those of the largest phase.
    if (Config::kPhased &&
        (tile.rows <= 0 || tile.columns <= 0 || tile.z >= shape.axes[kDepth].out)) {
      return wait_for_earlier_kernels();
    }
    const Range<int> columns{
        source_range<Config>(shape.axes[kWidth], tile.left).first,
        source_range<Config>(shape.axes[kWidth], tile.left + tile.columns - 1).last};
    wait_for_earlier_kernels();
    fold_down(pointers, arguments, tile, columns);
    __syncthreads();
    fold_across(arguments, tile, columns);
    __syncthreads();
    write(pointers, arguments, tile, columns.first, first_index);
  }

  TRANSOM_INLINE static Cell* line_at(const SweepArguments& arguments, int line, int channel) {
    return reinterpret_cast<Cell*>(shared_memory()) + line * arguments.pitch + channel;
  }

  /// Where column `x` lies in a line.
  TRANSOM_INLINE static int slot_of(int x) { return Config::kSkewed ? x + (x >> 5) : x * kChunk; }

  TRANSOM_INLINE static Cell cell_of(Value value, int place) {
    if constexpr (kPlaced) {
      return {value, place};
    } else {
      return value;
    }
  }

  TRANSOM_INLINE static T padding() { return kMax ? lowest<T>() : T{}; }

  template <bool kInOrder>
  TRANSOM_INLINE static Cell fold(Cell a, Cell b) {
    if constexpr (!kMax) {
      return a + b;
    } else if constexpr (kPlaced) {
      return kInOrder ? max_in_order(a, b) : max_by_place(a, b);
    } else if constexpr (kSame<Value, float>) {
      return max_or_nan(a, b);
    } else {
      return greater(a, b);
    }
  }

  /// A run of one may be any window.
  template <class Run, bool kInOrder, class Fetch>
  TRANSOM_INLINE static void fold_run(const BasicAxis<int>& axis, int o,
                                      Cell (&cells)[Run::kLength], Fetch fetch) {
    const auto combine = [](Cell a, Cell b) { return fold<kInOrder>(a, b); };
    if constexpr (Run::kLength == 1) {
      cells[0] = fold_range<Run::kLongSum>(source_range<Config>(axis, o), fetch, combine);
    } else {
      Run::fold_windows(axis, o, cells, fetch, combine);
    }
  }

  TRANSOM_INLINE static void fold_down(const Pointers& pointers, const SweepArguments& arguments,
                                       const Tile& tile, Range<int> columns) {
    const Shape& shape = arguments.shape;
    const int height = shape.axes[kHeight].in;
    const Range<int> slices =
        Config::kHasDepth ? source_range<Config>(shape.axes[kDepth], tile.z) : Range<int>{0, 1};
    const int items = tile.planes * arguments.runs_down.value * arguments.span.value * kChunk;
    for (int item = threadIdx.x; item < items; item += Config::kThreads) {
      int plane = item;
      const int channel = take_channel<Config>(arguments.tiling, plane);
      const int x = arguments.span.take(plane);
      const int top = arguments.runs_down.take(plane) * kRunDown;
      if (columns.first + x >= columns.last || top >= tile.rows || channel >= tile.channels)
        continue;
      const auto source =
          source_plane<Config>(pointers, shape, tile.plane + plane, tile.channel + channel);
      Cell* const lines =
          line_at(arguments, plane * arguments.tiling.rows.value + top, slot_of(x) + channel);
      for (int z = slices.first; z < slices.last; ++z) {
        const T* const column = settled(source.at(z, 0, columns.first + x));
        Cell cells[kRunDown];
        fold_run<typename Config::Down, true>(
            shape.axes[kHeight], tile.top + top, cells, [&](int from, int steps, bool wanted) {
              const int y = kMax ? nearest_inside(from + steps, height) : from + steps;
              const T* const address =
                  kMax ? stepped(column, y, arguments.row_bytes)
                       : source.beside(source.at(z, from, columns.first + x), 0, steps, 0);
              const auto pack =
                  load_if<1>(wanted && (kMax || within(y, height)), address, padding());
              return cell_of(widen(pack[0]), (z * height + y) * (1 << kColumnBits) + x);
            });
        TRANSOM_UNROLL for (int i = 0; i < kRunDown; ++i) {
          Cell& cell = lines[i * arguments.pitch];
          cell = z == slices.first ? cells[i] : fold<true>(cell, cells[i]);
        }
      }
    }
  }

  /// Each thread has at most one run, so the results can replace the lines that they came from.
  TRANSOM_INLINE static void fold_across(const SweepArguments& arguments, const Tile& tile,
                                         Range<int> columns) {
    int run = threadIdx.x;
    const int channel = take_channel<Config>(arguments.tiling, run);
    Cell* const line = line_at(arguments, arguments.lines.take(run), channel);
    const int left = run * kRunAcross;
    Cell cells[kRunAcross];
    if (left < tile.columns) {
      fold_run<typename Config::Across, false>(
          arguments.shape.axes[kWidth], tile.left + left, cells,
          [&](int from, int steps, bool wanted) {
            const int width = columns.last - columns.first;
            int x = from - columns.first + steps;
            if constexpr (kMax) x = nearest_inside(x, width);
            const bool inside = wanted && (kMax || within(x, width));
            return inside ? line[slot_of(x)] : cell_of(widen(padding()), 0);
          });
    }
    __syncthreads();
    if (left >= tile.columns) return;
    TRANSOM_UNROLL for (int i = 0; i < kRunAcross; ++i) line[slot_of(left + i)] = cells[i];
  }

  /// The max instruction prefers +0, so a -0 is right already.
  TRANSOM_INLINE static bool is_doubtful(Value maximum) {
    return kIsFloat<T> && bit_cast<Bits<sizeof maximum>>(maximum) == 0;
  }

  /// The first zero in a window whose maximum is zero.
  TRANSOM_INLINE static Value first_zero(const Plane<Config, const T>& source,
                                         const Box<int>& box) {
    const auto& [slices, rows, columns] = box.along;
    for (int z = slices.start; z < slices.start + slices.count; ++z) {
      for (int y = rows.start; y < rows.start + rows.count; ++y) {
        _Pragma("unroll 1") for (int x = columns.start; x < columns.start + columns.count; ++x) {
          const Value value = widen(*source.at(z, y, x));
          if (value == 0) return value;
        }
      }
    }
    return 0;
  }

  TRANSOM_INLINE static void write(const Pointers& pointers, const SweepArguments& arguments,
                                   const Tile& tile, int first_column, int first_index) {
    const Shape& shape = arguments.shape;
    // A thread stores a column of one run, to share the work of addressing it.
    const int items =
        tile.planes * arguments.runs_down.value * arguments.tiling.columns.value * kChunk;
    for (int item = threadIdx.x; item < items; item += Config::kThreads) {
      int plane = item;
      const int channel = take_channel<Config>(arguments.tiling, plane);
      const int column = arguments.tiling.columns.take(plane);
      const int top = arguments.runs_down.take(plane) * kRunDown;
      if (column >= tile.columns || channel >= tile.channels) continue;
      const Cell* const lines =
          line_at(arguments, plane * arguments.tiling.rows.value + top, slot_of(column) + channel);
      const int rows = lesser(kRunDown, tile.rows - top);
      int at[3] = {tile.z, tile.top + top, tile.left + column};
      plane += tile.plane;
      T* const result = result_plane<Config>(pointers, shape, plane, tile.channel + channel)
                            .at(at[0], at[1], at[2]);
      auto* index = indices_plane<Config>(pointers, shape, plane, tile.channel + channel)
                        .at(at[0], at[1], at[2]);
      Box<int> box = box_of<Config>(shape, at);
      const auto move_to = [&](int i) {
        at[kHeight] = tile.top + top + i;
        box.along[kHeight] = core::window(specialised<Config>(shape.axes[kHeight]), at[kHeight]);
      };
      T* next = result;
      int zeros = 0;
      _Pragma("unroll 4") for (int i = 0; i < rows; ++i) {
        const Cell cell = lines[i * arguments.pitch];
        move_to(i);
        Value value;
        if constexpr (kPlaced) {
          value = cell.value;
        } else if constexpr (!kMax) {
          value = mean_of<Config>(shape, at, box).of(cell);
        } else {
          value = cell;
          zeros += is_doubtful(cell);
        }
        *settled(next) = narrow<T>(value);
        next += shape.result.axis[kHeight];
        if constexpr (Config::kIndexForm != IndexForm::None) {
          *settled(index) = first_index + index_of_winner(shape, box, cell, first_column);
          index += shape.indices.axis[kHeight];
        }
      }
      if constexpr (kMax && !kPlaced) {
        const auto source = source_plane<Config>(pointers, shape, plane, tile.channel + channel);
        _Pragma("unroll 1") for (int i = 0; zeros > 0 && i < rows; ++i) {
          if (!is_doubtful(lines[i * arguments.pitch])) continue;
          move_to(i);
          result[i * shape.result.axis[kHeight]] = narrow<T>(first_zero(source, box));
        }
      }
    }
  }

  TRANSOM_INLINE static Index index_of_winner(const Shape& shape, const Box<int>& box, Cell cell,
                                              int first_column) {
    int taps[3] = {};
    if (cell.value != widen(lowest<T>())) {  // Otherwise the padding may have won.
      const int row = cell.place >> kColumnBits;
      const int z = Config::kHasDepth ? row / shape.axes[kHeight].in : 0;
      taps[kDepth] = z - box.along[kDepth].start;
      taps[kHeight] = row - z * shape.axes[kHeight].in - box.along[kHeight].start;
      taps[kWidth] =
          first_column + (cell.place & ((1 << kColumnBits) - 1)) - box.along[kWidth].start;
    }
    return static_cast<Index>(index_of<Config>(shape, box, taps));
  }
};

}  // namespace transom::cuda
