// Weighted windows of many taps: antialiased shrinking, the gradient of enlarging, adaptive
// averages. Depth and height go first, straight from global memory, where all lanes share a weight
// and loads are wide. The lines that this leaves in shared memory are then filtered across.
#pragma once

#include "cuda/kernels/sums.cuh"
#include "cuda/kernels/weights.cuh"

namespace transom::cuda {

template <class Config>
class Separable {
  using T = typename Config::Element;
  using Sum = WeightOf<Config>;
  using Blocked = BlockedSum<Sum, Config::kLongSums>;

  static constexpr bool kDivides = Config::kReduction == Reduction::Average && !Config::kBackward;
  static constexpr int kLoad = Config::kLoad;
  // Where rows have no packs, a thread takes several elements, spaced to alternate with others'.
  static constexpr int kPlaces = Config::kPlaces;
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kInFlight = Config::kInFlight;
  static constexpr int kLinesAtOnce = Config::kLinesAtOnce;
  static constexpr int kTermsPerBlock = 64;  // Of a long sum, at most.

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const SeparableArguments& arguments) {
    const Shape& shape = arguments.shape;
    const Tile tile = block_tile<Config>(shape, arguments.tiling);
    const Tables<Config> tables(arguments.tiling, arguments.tables);
    tables.fill(shape.axes, tile.z, tile.top, tile.left, shape.divisor_override);
    __syncthreads();
    wait_for_earlier_kernels();

    // A line holds these elements of a row of width x chunk, starting on a whole load.
    const Range<int> columns = tables.of(kWidth).reach(tile.columns);
    const int chunk = chunk_size<Config>(arguments.tiling);
    const Range<int> elements{columns.first * chunk / kLoad * kLoad, columns.last * chunk};
    filter_down(pointers, arguments, tables, tile, elements);
    __syncthreads();
    filter_across(pointers, arguments, tables, tile, elements.first);
  }

 private:
  TRANSOM_INLINE static void filter_down(const Pointers& pointers,
                                         const SeparableArguments& arguments,
                                         const Tables<Config>& tables, const Tile& tile,
                                         Range<int> elements) {
    const Table<Sum> slices = tables.of(kDepth);
    const Table<Sum> rows = tables.of(kHeight);
    const int spacing = arguments.loads_per_line.value;
    for (int item = threadIdx.x; item < tile.planes * rows.size * spacing;
         item += Config::kThreads) {
      int line = item;
      const int element = arguments.loads_per_line.take(line) * kLoad;
      int plane = line;
      const int row = arguments.tiling.rows.take(plane);
      if (row >= tile.rows) continue;
      const auto source =
          source_plane<Config>(pointers, arguments.shape, tile.plane + plane, tile.channel);
      bool exists[kPlaces];
      const T* tops[kPlaces];
      TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
        int column = elements.first + element + place * spacing;
        exists[place] = column < elements.last;
        const int channel = take_channel<Config>(arguments.tiling, column);
        exists[place] &= channel < tile.channels;
        tops[place] = source.at(0, 0, column) + channel * source.channel_stride();
      }
      if (kPlaces == 1 && !exists[0]) continue;

      const Entry entry = rows.entries[row];
      Blocked sums[kPlaces * kLoad];
      // Adding to -0 changes nothing, not even -0.
      TRANSOM_UNROLL for (Blocked& sum : sums) sum.start_at(-0.0);
      int batches = 0;
      for (int slice = 0; slice < (Config::kHasDepth ? slices.entries[0].count : 1); ++slice) {
        const int z = Config::kHasDepth ? slices.entries[0].start + slice : 0;
        const Sum slice_weight = Config::kHasDepth ? slices.weight(0, slice) : 1;
        _Pragma("unroll 1") for (int first = 0; first < entry.count; first += kInFlight) {
          const int top =
              z * arguments.shape.source.axis[kDepth] + (entry.start + first) * source.row_stride();
          Pack<T, kLoad> packs[kInFlight][kPlaces];
          TRANSOM_UNROLL for (int at = 0; at < kInFlight * kPlaces; ++at) {
            const int i = at / kPlaces;
            packs[i][at % kPlaces] =
                load_if<kLoad>(first + i < entry.count && exists[at % kPlaces],
                               advanced(tops[at % kPlaces], top + i * source.row_stride()));
          }
          TRANSOM_UNROLL for (int i = 0; i < kInFlight; ++i) {
            if (first + i >= entry.count) break;
            const Sum weight = slice_weight * rows.weight(row, first + i);
            TRANSOM_UNROLL for (int at = 0; at < kPlaces * kLoad; ++at) {
              Sum& sum = sums[at].block;
              sum = fused(weight, static_cast<Sum>(widen(packs[i][at / kLoad][at % kLoad])), sum);
            }
          }
          if (Config::kLongSums && ++batches % (kTermsPerBlock / kInFlight) == 0) {
            TRANSOM_UNROLL for (Blocked& sum : sums) sum.end_block();
          }
        }
      }
      TRANSOM_UNROLL for (int place = 0; place < kPlaces; ++place) {
        store<true>(
            tables.template scratch<Sum>() + line * arguments.pitch + element + place * spacing,
            Pack<Sum, kLoad>::of([&](int at) { return sums[place * kLoad + at].total(); }));
      }
    }
  }

  TRANSOM_INLINE static void filter_across(const Pointers& pointers,
                                           const SeparableArguments& arguments,
                                           const Tables<Config>& tables, const Tile& tile,
                                           int first_element) {
    const Shape& shape = arguments.shape;
    const Table<Sum> columns = tables.of(kWidth);
    const int chunk = chunk_size<Config>(arguments.tiling);
    const int lines = tile.planes * arguments.tiling.rows.value;
    const int items = ceil_div(lines, kLinesAtOnce) * arguments.stores_per_line.value;
    for (int item = threadIdx.x; item < items; item += Config::kThreads) {
      int group = item;
      int column = arguments.stores_per_line.take(group) * kLanes;
      const int channel = take_channel<Config>(arguments.tiling, column);
      if (column >= tile.columns || channel >= tile.channels) continue;
      const Entry entry = columns.entries[column];
      // The scratch space holds a whole number of groups; lines that were not filled are not
      // stored.
      const Sum* const first = tables.template scratch<Sum>() +
                               group * kLinesAtOnce * arguments.pitch + entry.start * chunk +
                               channel - first_element;
      Blocked sums[kLinesAtOnce][kLanes];
      TRANSOM_UNROLL for (int i = 0; i < kLinesAtOnce * kLanes; ++i) {
        sums[i / kLanes][i % kLanes].start_at(Config::kBackward ? 0.0 : -0.0);
      }
      _Pragma("unroll 2") for (int tap = 0; tap < entry.count; ++tap) {
        const Sum weight = columns.weight(column, tap);
        TRANSOM_UNROLL for (int i = 0; i < kLinesAtOnce; ++i) {
          const auto pack = load<kLanes, true>(first + i * arguments.pitch + tap * chunk);
          TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
            sums[i][lane].block = fused(weight, pack[lane], sums[i][lane].block);
          }
        }
        if (Config::kLongSums && (tap + 1) % kTermsPerBlock == 0) {
          TRANSOM_UNROLL for (int i = 0; i < kLinesAtOnce * kLanes; ++i) {
            sums[i / kLanes][i % kLanes].end_block();
          }
        }
      }
      TRANSOM_UNROLL for (int i = 0; i < kLinesAtOnce; ++i) {
        int plane = group * kLinesAtOnce + i;
        const int row = arguments.tiling.rows.take(plane);
        if (plane >= tile.planes || row >= tile.rows) continue;
        Sum results[kLanes];
        TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
          results[lane] = sums[i][lane].total();
        }
        if constexpr (kDivides) {
          const Mean<T> mean = mean_over<Config>(
              shape,
              Sum(divisor_of(shape.axes[kDepth], tile.z, tables.of(kDepth).entries[0].count)) *
                  divisor_of(shape.axes[kHeight], tile.top + row,
                             tables.of(kHeight).entries[row].count) *
                  divisor_of(shape.axes[kWidth], tile.left + column, entry.count));
          TRANSOM_UNROLL for (Sum& sum : results) sum = mean.of(sum);
        }
        store(result_plane<Config>(pointers, shape, tile.plane + plane, tile.channel + channel)
                  .at(tile.z, tile.top + row, tile.left + column),
              Pack<T, kLanes>::of([&](int lane) { return results[lane]; }));
      }
    }
  }
};

}  // namespace transom::cuda
