// The gradient of max pooling at a cost that does not grow with the window. Outputs of one column
// whose winners lie in one row share that winner, since it is the best of the same row of taps. So
// a thread per output column sums its gradients by winning row, and then a thread per row sums
// those by winning column. Each sum in shared memory has one owner, and so a fixed order.
#pragma once

#include "cuda/kernels/pooling.cuh"
#include "cuda/kernels/sums.cuh"

namespace transom::cuda {

template <class Config>
class Scatter {
  using T = typename Config::Element;
  using Index = typename Config::Index;
  using Sum = SumOf<Config>;
  using ShareSum = Either<Config::kLongShares, LongSum<T>, Real<T>>;

  struct alignas(lesser<int>(2 * sizeof(ShareSum), 16)) Share {
    ShareSum sum;
    int column;  // In the tile.
  };

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const ScatterArguments& arguments) {
    const Shape& shape = arguments.shape;
    const Tile tile = block_tile<Config>(shape, arguments.tiling);
    const int lines = tile.planes * arguments.tiling.rows.value;
    Share* const shares = reinterpret_cast<Share*>(shared_memory());
    Sum* const sums = reinterpret_cast<Sum*>(shares + lines * arguments.winner_pitch);
    const int bytes =
        lines * (arguments.winner_pitch * sizeof(Share) + arguments.result_pitch * sizeof(Sum));
    for (int at = threadIdx.x * 16; at < bytes; at += Config::kThreads * 16) {
      store<true>(reinterpret_cast<unsigned*>(shared_memory() + at), Pack<unsigned, 4>{});
    }
    const Range<int> columns = readers_of(shape.axes[kWidth], tile.left, tile.columns);
    __syncthreads();
    wait_for_earlier_kernels();
    sum_by_row(pointers, arguments, tile, columns, shares);
    __syncthreads();
    sum_by_column(arguments, lines, columns.last - columns.first, shares, sums);
    __syncthreads();
    write(pointers, arguments, tile, sums);
  }

 private:
  TRANSOM_INLINE static Range<int> readers_of(const BasicAxis<int>& axis, int first, int count) {
    return {source_range<Config>(axis, first).first,
            source_range<Config>(axis, first + count - 1).last};
  }

  /// Turns an index into an input position; false if it names no winner.
  TRANSOM_INLINE static bool find_winner(const ScatterArguments& arguments, Index index,
                                         const int (&origins)[3], int (&winner)[3]) {
    constexpr bool kFlat = Config::kIndexForm == IndexForm::Flat;
    int rest = static_cast<int>(index) & 0x7fffffff;
    winner[kWidth] = (kFlat ? arguments.input_columns : arguments.taps_across).take(rest);
    winner[kHeight] =
        Config::kHasDepth ? (kFlat ? arguments.input_rows : arguments.taps_down).take(rest) : rest;
    winner[kDepth] = Config::kHasDepth ? rest : 0;
    if constexpr (kFlat) {
      // The planes of a 1d problem are its rows, which its indices do not count.
      if (arguments.shape.flat_step[kHeight] == 0) winner[kHeight] += origins[kHeight];
    } else {
      TRANSOM_UNROLL for (int a = 0; a < 3; ++a) {
        winner[a] = origins[a] + winner[a] * specialised<Config>(arguments.shape.axes[a]).dilation;
      }
    }
    return index != static_cast<Index>(-1);
  }

  TRANSOM_INLINE static void sum_by_row(const Pointers& pointers, const ScatterArguments& arguments,
                                        const Tile& tile, Range<int> columns, Share* shares) {
    constexpr int kInFlight = 8;
    const Shape& shape = arguments.shape;
    const int chunk = chunk_size<Config>(arguments.tiling);
    const Range<int> rows = readers_of(shape.axes[kHeight], tile.top, tile.rows);
    const Range<int> slices =
        Config::kHasDepth ? readers_of(shape.axes[kDepth], tile.z, 1) : Range<int>{0, 1};
    for (int item = threadIdx.x; item < tile.planes * arguments.span.value * chunk;
         item += Config::kThreads) {
      int plane = item;
      const int channel = take_channel<Config>(arguments.tiling, plane);
      const int x = arguments.span.take(plane);
      const int ox = columns.first + x;
      if (ox >= columns.last || channel >= tile.channels) continue;
      const auto source =
          source_plane<Config>(pointers, shape, tile.plane + plane, tile.channel + channel);
      const auto indices =
          indices_plane<Config>(pointers, shape, tile.plane + plane, tile.channel + channel);
      Share* const column = shares + plane * arguments.tiling.rows.value * arguments.winner_pitch +
                            x * chunk + channel;
      int origins[3] = {0, 0, window_origin<Config>(shape.axes[kWidth], ox)};
      for (int oz = slices.first; oz < slices.last; ++oz) {
        if constexpr (Config::kHasDepth)
          origins[kDepth] = window_origin<Config>(shape.axes[kDepth], oz);
        _Pragma("unroll 1") for (int first = rows.first; first < rows.last; first += kInFlight) {
          T gradients[kInFlight];
          Index winners[kInFlight];
          TRANSOM_UNROLL for (int i = 0; i < kInFlight; ++i) {
            const int oy = lesser(first + i, rows.last - 1);
            gradients[i] = *source.at(oz, oy, ox);
            winners[i] = *indices.at(oz, oy, ox);
          }
          TRANSOM_UNROLL for (int i = 0; i < kInFlight; ++i) {
            if (first + i >= rows.last) break;
            origins[kHeight] = window_origin<Config>(shape.axes[kHeight], first + i);
            int winner[3];
            const bool found = find_winner(arguments, winners[i], origins, winner);
            const int y = winner[kHeight] - tile.top;
            const int at = winner[kWidth] - tile.left;
            if (found && (!Config::kHasDepth || winner[kDepth] == tile.z) && within(y, tile.rows) &&
                within(at, tile.columns)) {
              Share& share = column[y * arguments.winner_pitch];
              ShareSum sum = share.sum;
              sum += widen(gradients[i]);
              share = {sum, at};
            }
          }
        }
      }
    }
  }

  TRANSOM_INLINE static void sum_by_column(const ScatterArguments& arguments, int lines, int span,
                                           const Share* shares, Sum* sums) {
    const int chunk = chunk_size<Config>(arguments.tiling);
    for (int item = threadIdx.x; item < lines * chunk; item += Config::kThreads) {
      int line = item;
      const int channel = take_channel<Config>(arguments.tiling, line);
      _Pragma("unroll 4") for (int x = 0; x < span; ++x) {
        const Share share = shares[line * arguments.winner_pitch + x * chunk + channel];
        if (share.sum != 0) {
          sums[line * arguments.result_pitch + share.column * chunk + channel] += share.sum;
        }
      }
    }
  }

  TRANSOM_INLINE static void write(const Pointers& pointers, const ScatterArguments& arguments,
                                   const Tile& tile, const Sum* sums) {
    const int chunk = chunk_size<Config>(arguments.tiling);
    const int items = tile.planes * arguments.tiling.columns.value * chunk;
    for (int item = threadIdx.x; item < items; item += Config::kThreads) {
      int plane = item;
      const int channel = take_channel<Config>(arguments.tiling, plane);
      const int x = arguments.tiling.columns.take(plane);
      if (x >= tile.columns || channel >= tile.channels) continue;
      const auto result = result_plane<Config>(pointers, arguments.shape, tile.plane + plane,
                                               tile.channel + channel);
      const Sum* const column =
          sums + plane * arguments.tiling.rows.value * arguments.result_pitch + x * chunk + channel;
      _Pragma("unroll 4") for (int y = 0; y < tile.rows; ++y) {
        *result.at(tile.z, tile.top + y, tile.left + x) =
            narrow<T>(static_cast<Real<T>>(column[y * arguments.result_pitch]));
      }
    }
  }
};

}  // namespace transom::cuda
