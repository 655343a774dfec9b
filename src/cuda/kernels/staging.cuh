// Copies a tile of whole planes, or a band of one, between global and shared memory, in the widest
// pieces that its layout allows.
#pragma once

#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

/// Takes the lowest digit off `number`. The compiler does that best if it knows the base.
template <class Config>
TRANSOM_INLINE int take_digit(const Divisor& base, int& number) {
  if constexpr (Config::kFitted) {
    const auto whole = static_cast<unsigned>(number);
    number = static_cast<int>(whole / base.value);
    return static_cast<int>(whole % base.value);
  } else {
    return base.take(number);
  }
}

/// A flexible stub only bounds their number, which follows the size of the tile.
template <class Config>
TRANSOM_INLINE int block_threads() {
  return Config::kFitted ? Config::kThreads : static_cast<int>(blockDim.x);
}

struct PlaneTile {
  int plane;
  int planes;
  int channel;
};

/// Unless the tile is flat, `kPack` elements move at once.
template <class Config, class T, int kPack, bool kAligned>
class Staged {
  static constexpr int kWidest = 16 / sizeof(T);

 public:
  TRANSOM_INLINE Staged(const void* buffer, const Shape& shape, const View& view,
                        const PlaneLayout& layout, const Staging& staging, const PlaneTile& tile,
                        Range<int> band)
      : buffer_(buffer),
        shape_(shape),
        view_(view),
        layout_(layout),
        staging_(staging),
        tile_(tile),
        count_(tile.planes * staging.depth.value * staging.height.value * staging.row.value),
        first_(plane_at(0, 0).at(0, 0, 0)) {
    if (layout.bands.value > 1) {
      const bool is_of_slices = layout.band_axis == kDepth;
      count_ =
          (band.last - band.first) * (is_of_slices ? staging.height.value : 1) * staging.row.value;
      band_offset_ = band.first * (is_of_slices ? view.axis[kDepth] : view.axis[kHeight]);
      first_ += band_offset_;
    }
    // A flat tile keeps its misalignment, so that it moves in whole pieces at any address.
    if (staging.form == TileForm::Flat) lead_ = (reinterpret_cast<Long>(first_) & 15) / sizeof(T);
  }

  TRANSOM_INLINE T* shared() const {
    return reinterpret_cast<T*>(shared_memory() + staging_.at) + lead_;
  }

  /// The caller then waits for the copies, and synchronises.
  TRANSOM_INLINE void start_loading() const { move_tile<true>(); }
  TRANSOM_INLINE void write_back() const { move_tile<false>(); }

 private:
  template <bool kInwards, int N, bool kWhole>
  TRANSOM_INLINE static void move(T* shared, T* global) {
    if constexpr (!kInwards) {
      store<kWhole>(global, load<N, true>(shared));
    } else if constexpr (kWhole && N * sizeof(T) >= 4) {
      start_copy<N * sizeof(T)>(shared, global);
    } else {
      store<true>(shared, load<N, kWhole>(global));
    }
  }

  TRANSOM_INLINE Plane<Config, T> plane_at(int plane, int channel) const {
    return {buffer_, shape_, view_, tile_.plane + plane, tile_.channel + channel};
  }

  template <bool kInwards>
  TRANSOM_INLINE void move_tile() const {
    const int thread = static_cast<int>(threadIdx.x);
    if (staging_.form != TileForm::Flat) {
      _Pragma("unroll 8") for (int at = thread * kPack; at < count_;
                               at += block_threads<Config>() * kPack) {
        int row = at;
        const int along = take_digit<Config>(staging_.row, row);
        move<kInwards, kPack, kAligned>(shared() + row * staging_.pitch + along,
                                        global(at, row, along));
      }
      return;
    }
    const int head = lesser(-lead_ & (kWidest - 1), count_);
    const int tail = count_ - ((count_ - head) & (kWidest - 1));
    _Pragma("unroll 2") for (int at = head + thread * kWidest; at < tail;
                             at += block_threads<Config>() * kWidest) {
      move<kInwards, kWidest, true>(shared() + at, first_ + at);
    }
    const int rim = thread < head ? thread : tail + thread - head;
    if (rim < count_) move<kInwards, 1, true>(shared() + rim, first_ + rim);
  }

  /// Of the tile's element `at`, which lies `along` its `row`.
  TRANSOM_INLINE T* global(int at, int row, int along) const {
    if (staging_.form == TileForm::Even) {
      const int channel = take_digit<Config>(layout_.chunk, at);
      return advanced(first_, at * layout_.inner + channel);
    }
    const int channel = take_digit<Config>(layout_.chunk, along);
    const int y = take_digit<Config>(staging_.height, row);
    const int z = take_digit<Config>(staging_.depth, row);
    return plane_at(row, channel).at(z, y, along) + band_offset_;
  }

  const void* buffer_;
  const Shape& shape_;
  const View& view_;
  const PlaneLayout& layout_;
  const Staging& staging_;
  const PlaneTile& tile_;
  int count_;
  T* first_;
  int band_offset_ = 0;
  int lead_ = 0;
};

}  // namespace transom::cuda
