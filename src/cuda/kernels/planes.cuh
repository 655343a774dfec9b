// Works on whole small planes, or on bands of a larger one, in shared memory, one axis after
// another. Only the copies in and out touch global memory, so they are wide however short or odd
// the rows are. A method, from one of the planes_*.cuh files, does the passes.
#pragma once

#include "cuda/kernels/staging.cuh"

namespace transom::cuda {

/// Data that a stub spells out word by word.
template <int... kWords>
struct Constant {
  static constexpr int kAll[] = {kWords...};
};

/// The tile's tensors in shared memory.
template <class Config>
struct Operands {
  const typename Config::Element* source;
  typename Config::Element* result;
  typename Config::Index* indices;
};

template <class Cell>
TRANSOM_INLINE Cell* cells_at(int byte) {
  return reinterpret_cast<Cell*>(shared_memory() + byte);
}

/// Where position 0 of a line is, or would be, on the two sides of a pass.
struct Line {
  int from;
  int to;
};

template <class Config>
TRANSOM_INLINE Line line_of(const PlanePass& pass, int number) {
  const int adjacent = take_digit<Config>(pass.adjacent, number);
  const int row = take_digit<Config>(pass.rows, number);
  const auto offset = [&](const LineStrides& strides, Range<int> held) {
    return adjacent + row * strides.row + number * strides.outer - held.first * strides.step;
  };
  return {offset(pass.from, pass.sources), offset(pass.to, pass.results)};
}

/// Calls `work(group of lines, piece of them)` for the calling thread's items.
template <class Config, class Work>
TRANSOM_INLINE void for_each_item(const PlanePass& pass, Work work) {
  const int items = static_cast<int>(pass.groups.value) * pass.pieces;
  _Pragma("unroll 1") for (int item = threadIdx.x; item < items; item += block_threads<Config>()) {
    int piece = pass.pieces == 1 ? 0 : item;
    const int group = pass.pieces == 1 ? item : take_digit<Config>(pass.groups, piece);
    work(group, piece);
  }
}

/// Runs a pass whose results are made one by one. `make(lines, position, cells)` makes those at one
/// position of several lines, and `write(line, position, cell)` stores one.
template <class Config, class Work, class Cell, class Make, class Write>
TRANSOM_INLINE void for_each_result(const PlanePass& pass, Make make, Write write) {
  constexpr int kLines = Work::kCount;
  // No load can move above a store, so several results are made before the first is stored.
  constexpr int kBatch = Work::kWhole > 0 ? 8 : kLines == 1 ? 2 : 1;
  const int end = pass.results.last;
  const int groups = static_cast<int>(pass.groups.value);
  for_each_item<Config>(pass, [&](int group, int piece) {
    Line lines[kLines];
    bool exists[kLines];
    TRANSOM_UNROLL for (int at = 0; at < kLines; ++at) {
      exists[at] = (at + 1) * groups <= pass.lines || group + at * groups < pass.lines;
      lines[at] = line_of<Config>(pass, exists[at] ? group + at * groups : pass.lines - 1);
    }
    const auto run_batch = [&](int first) {
      Cell cells[kBatch][kLines];
      TRANSOM_UNROLL for (int i = 0; i < kBatch; ++i) {
        make(lines, i == 0 ? first : lesser(first + i * pass.pieces, end - 1), cells[i]);
      }
      TRANSOM_UNROLL for (int at = 0; at < kBatch * kLines; ++at) {
        const int position = first + at / kLines * pass.pieces;
        if (exists[at % kLines] && (at < kLines || position < end)) {
          write(lines[at % kLines], position, cells[at / kLines][at % kLines]);
        }
      }
    };
    if constexpr (Work::kWhole > 0) {
      TRANSOM_UNROLL for (int first = 0; first < Work::kWhole; first += kBatch) run_batch(first);
    } else {
      _Pragma("unroll 1") for (int first = pass.results.first + piece; first < end;
                               first += kBatch * pass.pieces) {
        run_batch(first);
      }
    }
  });
}

template <class Config, class Method>
class Planes {
  using T = typename Config::Element;
  static constexpr bool kIndexed = Config::kIndexForm != IndexForm::None;
  static constexpr bool kIndicesAligned = Config::kBackward ? kLoadsAligned : kStoresAligned;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const PlaneArguments& arguments) {
    const Shape& shape = arguments.shape;
    PlaneLayout layout = layout_of(arguments);
    int block = static_cast<int>(blockIdx.x);
    const Band band = enter_band(layout, shape, take_digit<Config>(layout.bands, block));
    const int first = block * arguments.turns;
    const int end = lesser(first + arguments.turns, arguments.tiles);
    wait_for_earlier_kernels();
    _Pragma("unroll 1") for (int number = first; number < end; ++number) {
      int group = number;
      const int channel = take_digit<Config>(layout.chunks, group) * layout.chunk.value;
      const int plane = group * layout.planes;
      const PlaneTile tile{plane, lesser(layout.planes, shape.planes - plane), channel};
      const Staged<Config, T, Config::kSourcePack, kLoadsAligned> source(
          pointers.source, shape, shape.source, layout, layout.source, tile, band.sources);
      const Staged<Config, T, Config::kResultPack, kStoresAligned> result(
          pointers.result, shape, shape.result, layout, layout.result, tile, band.results);
      const Staged<Config, typename Config::Index, Config::kIndexPack, kIndicesAligned> indices(
          pointers.indices, shape, shape.indices, layout, layout.indices, tile,
          Config::kBackward ? band.sources : band.results);

      if (number > first) __syncthreads();
      source.start_loading();
      if constexpr (kIndexed && Config::kBackward) indices.start_loading();
      if (number == first) Method::prepare(layout, shape);
      wait_for_copies();
      __syncthreads();
      passes_from<0>(layout, shape, {source.shared(), result.shared(), indices.shared()});
      result.write_back();
      if constexpr (kIndexed && !Config::kBackward) indices.write_back();
    }
  }

 private:
  struct Band {
    Range<int> sources;
    Range<int> results;
  };

  /// Narrows the pass along the bands' axis to one of them.
  TRANSOM_INLINE static Band enter_band(PlaneLayout& layout, const Shape& shape, int number) {
    const bool is_cut = layout.bands.value > 1;
    Band band{};
    if (is_cut) {
      const BasicAxis<int>& axis = shape.axes[layout.band_axis];
      band.results = {number * layout.band,
                      lesser((number + 1) * layout.band, result_size<Config>(axis))};
      band.sources = {source_range<Config>(axis, band.results.first).first,
                      source_range<Config>(axis, band.results.last - 1).last};
    }
    TRANSOM_UNROLL for (int at = 0; at < Config::kPasses; ++at) {
      PlanePass& pass = layout.passes[at];
      const Band whole{pass.sources, pass.results};
      const Band held = is_cut && at == layout.band_pass ? Band(band) : Band(whole);
      pass.sources = held.sources, pass.results = held.results;
    }
    return band;
  }

  TRANSOM_INLINE static PlaneLayout layout_of(const PlaneArguments& arguments) {
    if constexpr (Config::kFitted) {
      return bit_cast<PlaneLayout>(Config::Layout::kAll);
    } else {
      return arguments.layout;
    }
  }

  template <int kPass>
  TRANSOM_INLINE static void passes_from(const PlaneLayout& layout, const Shape& shape,
                                         const Operands<Config>& operands) {
    Method::template run_pass<kPass>(layout, shape, operands);
    __syncthreads();
    if constexpr (kPass + 1 < Config::kPasses) passes_from<kPass + 1>(layout, shape, operands);
  }
};

/// A pass's constants. A thread takes `Count` lines or, with `Length` above zero, that many runs of
/// `Length` windows on one line. If it makes all of a line's results, `Whole` is the number of
/// its windows, which the compiler then knows. `Table` may then hold each one's start and `Taps`
/// weights.
template <int Count, int Length, int Taps, int Stride, int Whole, int... Table>
struct Along {
  static constexpr int kCount = Count;
  static constexpr int kLength = Length;
  static constexpr int kTaps = Taps;
  static constexpr int kStride = Stride;
  static constexpr int kWhole = Whole;
  static constexpr int kTable[] = {Table..., 0};
};

template <class Config, int kPass>
using AlongOf = Either<kPass == 0, typename Config::First,
                       Either<kPass == 1, typename Config::Second, typename Config::Third>>;

}  // namespace transom::cuda
