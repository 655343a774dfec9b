// From work items to positions, and from positions to addresses. `Config` is the struct of
// constants that a planner writes into a kernel's stub.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace transom::cuda {

using core::Range;
using core::Sampling;
using core::Window;

inline constexpr int kDepth = 0;
inline constexpr int kHeight = 1;
inline constexpr int kWidth = 2;

TRANSOM_INLINE bool within(int position, int size) {
  return static_cast<unsigned>(position) < static_cast<unsigned>(size);
}

/// `axis` with what the kernel knows about it as constants, so that other cases compile away.
template <class Config, class Index>
TRANSOM_INLINE BasicAxis<Index> specialised(BasicAxis<Index> axis) {
  if constexpr (Config::kSampling != Sampling::Adaptive) {
    axis.sampling = Config::kSampling;
  } else {
    axis.sampling = axis.sampling == Sampling::Sliding ? Sampling::Sliding : Sampling::Adaptive;
  }
  if constexpr (!Config::kDilated) axis.dilation = 1;
  if constexpr (Config::kPreciseAxes == 0) axis.precise = 0;
  if constexpr (Config::kPreciseAxes == 0b111) axis.precise = 1;
  return axis;
}

template <class Config, class Index>
TRANSOM_INLINE Index result_size(const BasicAxis<Index>& axis) {
  return Config::kBackward ? axis.in : axis.out;
}

/// The source positions that result position `at` depends on.
template <class Config>
TRANSOM_INLINE Range<int> source_range(const BasicAxis<int>& any_axis, int at) {
  const BasicAxis<int> axis = specialised<Config>(any_axis);
  if constexpr (Config::kBackward) {
    return core::readers(axis, at);
  } else {
    const Window<int> taps = core::window(axis, at);
    return {taps.start, taps.start + taps.count};
  }
}

/// One plane of a tensor, from some channel on.
template <class Config, class T>
class Plane {
 public:
  TRANSOM_INLINE Plane(const void* buffer, const Shape& shape, const View& view, int plane,
                       int channel)
      : view_(view), origin_(static_cast<T*>(const_cast<void*>(buffer))) {
    if constexpr (Config::kBatched) {
      int item = plane;
      plane = shape.planes_per_item.take(item);
      origin_ += item * view.batch;
    }
    origin_ += plane * view.plane + channel * channel_stride();
  }

  TRANSOM_INLINE int channel_stride() const { return Config::kDense ? 1 : view_.inner; }
  TRANSOM_INLINE int column_stride() const {
    return Config::kColumnStride != 0 ? Config::kColumnStride : view_.axis[kWidth];
  }
  TRANSOM_INLINE int row_stride() const { return view_.axis[kHeight]; }

  /// The address a small constant number of slices, rows and columns away.
  template <class Element>
  TRANSOM_INLINE Element* beside(Element* address, int slices, int rows, int columns) const {
    if (slices != 0) address = advanced(address, view_.axis[kDepth], slices);
    if (rows != 0) address = advanced(address, row_stride(), rows);
    const bool known = Config::kColumnStride != 0 || columns == 0;
    return known ? address + columns * Config::kColumnStride
                 : advanced(address, column_stride(), columns);
  }

  TRANSOM_INLINE T* at(int z, int y, int x) const {
    const int slice = Config::kHasDepth ? z * view_.axis[kDepth] : 0;
    return advanced(origin_, slice + y * row_stride() + x * column_stride());
  }

 private:
  const View& view_;
  T* origin_;
};

template <class Config>
TRANSOM_INLINE auto source_plane(const Pointers& pointers, const Shape& shape, int plane,
                                 int channel) {
  return Plane<Config, const typename Config::Element>(pointers.source, shape, shape.source, plane,
                                                       channel);
}

template <class Config>
TRANSOM_INLINE auto result_plane(const Pointers& pointers, const Shape& shape, int plane,
                                 int channel) {
  return Plane<Config, typename Config::Element>(pointers.result, shape, shape.result, plane,
                                                 channel);
}

template <class Config>
TRANSOM_INLINE auto indices_plane(const Pointers& pointers, const Shape& shape, int plane,
                                  int channel) {
  return Plane<Config, typename Config::Index>(pointers.indices, shape, shape.indices, plane,
                                               channel);
}

struct Item {
  int plane;
  int at[3];
  int pack;
};

template <class Config>
TRANSOM_INLINE Item locate(const Items& items, int number) {
  Item item{};
  if constexpr (!Config::kPlanar) item.pack = items.packs.take(number);
  item.at[kWidth] = items.along[kWidth].take(number);
  item.at[kHeight] = items.along[kHeight].take(number);
  if constexpr (Config::kHasDepth) item.at[kDepth] = items.along[kDepth].take(number);
  item.plane = number;
  return item;
}

/// With several turns, a block's threads take one run of numbers after another.
template <class Config, int kTurns = 1>
TRANSOM_INLINE int thread_number(int turn = 0) {
  return static_cast<int>((blockIdx.x * kTurns + turn) * Config::kThreads + threadIdx.x);
}

/// The calling block's share of the result, cut short at the edges.
struct Tile {
  int plane;
  int planes;
  int z;
  int top;
  int rows;
  int left;
  int columns;
  int channel;
  int channels;
};

TRANSOM_INLINE Tile block_tile(const Shape& shape, const Tiling& tiling, int height, int width,
                               int number = static_cast<int>(blockIdx.x)) {
  Tile tile;
  tile.channel = tiling.chunks.take(number) * tiling.chunk.value;
  tile.left = tiling.tiles_across.take(number) * tiling.columns.value;
  tile.top = tiling.tiles_down.take(number) * tiling.rows.value;
  tile.z = tiling.depths.take(number);
  tile.plane = number * tiling.planes;
  tile.planes = lesser(tiling.planes, shape.planes - tile.plane);
  tile.rows = lesser<int>(tiling.rows.value, height - tile.top);
  tile.columns = lesser<int>(tiling.columns.value, width - tile.left);
  tile.channels = lesser<int>(tiling.chunk.value, shape.inner - tile.channel);
  return tile;
}

template <class Config>
TRANSOM_INLINE Tile block_tile(const Shape& shape, const Tiling& tiling,
                               int number = static_cast<int>(blockIdx.x)) {
  return block_tile(shape, tiling, result_size<Config>(shape.axes[kHeight]),
                    result_size<Config>(shape.axes[kWidth]), number);
}

/// Takes an element's channel within the tile's chunk off its number.
template <class Config>
TRANSOM_INLINE int take_channel(const Tiling& tiling, int& number) {
  return Config::kPlanar ? 0 : tiling.chunk.take(number);
}

template <class Config>
TRANSOM_INLINE int chunk_size(const Tiling& tiling) {
  return Config::kPlanar ? 1 : tiling.chunk.value;
}

/// An axis's factor of the divisor of output o's average, whose window holds `count` inputs.
template <class Index>
TRANSOM_INLINE Index divisor_of(const BasicAxis<Index>& axis, Index o, Index count) {
  return axis.count_include_pad ? core::divisor(axis, o) : count;
}

/// As core::window() for pooling, but dividing by the number of `outputs` by multiplication.
TRANSOM_INLINE Window<int> pooling_window(const BasicAxis<int>& axis, int o,
                                          const Divisor& outputs) {
  if (axis.sampling == Sampling::Sliding) return core::window(axis, o);
  const int start = outputs.divide(o * axis.in);
  return {start, outputs.divide((o + 1) * axis.in - 1) + 1 - start, 0};
}

/// An average's divisor, given the product of its axes' factors. Where all windows have one
/// divisor, the planner passes it as the override, and the work on `count` compiles away.
template <class Config, class Index>
TRANSOM_INLINE auto mean_over(const BasicShape<Index>& shape,
                              Real<typename Config::Element> count) {
  using T = typename Config::Element;
  return Mean<T>(Config::kOneDivisor ? static_cast<Real<T>>(shape.divisor_override) : count);
}

}  // namespace transom::cuda
